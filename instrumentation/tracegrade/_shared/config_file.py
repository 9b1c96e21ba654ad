"""Where `tracegrade.toml` is and how its keys may be spelled. The instrumentation reads a few of them too."""

import os
import re
from pathlib import Path
from typing import Any

_DEFAULT_PATH = Path("tracegrade.toml")


def config_path() -> Path | None:
    """`TRACEGRADE_CONFIG`, else `./tracegrade.toml` if it exists."""
    if named := os.environ.get("TRACEGRADE_CONFIG"):
        return Path(named)
    return _DEFAULT_PATH if _DEFAULT_PATH.exists() else None


def plain_key(key: object) -> str:
    """Keys of the config and of a suite are read in any letter case and with any separator."""
    return re.sub(r"[\s_-]", "", str(key)).lower()


def plain_table(table: dict[str, Any]) -> dict[str, Any]:
    return {plain_key(key): value for key, value in table.items()}


def read_tables(path: Path) -> dict[str, Any]:
    """The config without any check of its keys, for the instrumentation, which needs only a few of them."""
    import tomllib

    from tracegrade._shared.text_files import read_text

    return plain_table(tomllib.loads(read_text(path)))


def function_spec(spec: str, folder: Path) -> str:
    """A function that the config names as `module:name` or `file.py:name`, with the file found from `folder`."""
    source, _, name = spec.strip().rpartition(":")
    if not (source and name):
        raise ValueError("should be module:name or file.py:name")
    return f"{folder / source}:{name}" if source.endswith(".py") else spec.strip()
