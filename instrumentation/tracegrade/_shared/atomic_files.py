"""Writes a file whole or not at all."""

import os
import threading
from contextlib import suppress
from pathlib import Path

from tracegrade._shared.errors import TracegradeError


def write_atomically(path: Path, contents: bytes) -> None:
    """Its folder is made if necessary."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(contents)
        draft.replace(path)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise TracegradeError(f"{path}: cannot be written ({error.strerror})") from None
