"""Reads text files as people really save them."""

import gzip
import zlib
from pathlib import Path

import chardet

from tracegrade._shared.errors import TracegradeError

MAX_TEXT_BYTES = 64 * 2**20
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def read_text(path: Path) -> str:
    """The file's text with plain line ends, from UTF-8, UTF-16, UTF-32 or Windows-1252, gzipped or not."""
    try:
        with path.open("rb") as file:
            data = (gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file).read(
                MAX_TEXT_BYTES + 1
            )
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise TracegradeError(f"{path}: a damaged gzip file ({error})") from error
    except OSError as error:
        raise TracegradeError(f"{path}: {error.strerror}") from error
    if len(data) > MAX_TEXT_BYTES:
        raise TracegradeError(f"{path}: larger than the limit of {MAX_TEXT_BYTES // 2**20} MiB")
    return decode_text(data, str(path)).replace("\r\n", "\n").replace("\r", "\n")


def decode_text(data: bytes, name: str) -> str:
    """`name` says where the bytes are from."""
    try:
        return data.decode(encoding_of(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise TracegradeError(f"{name}, line {line}: not valid {error.encoding} text. Save it as UTF-8.") from error


def encoding_of(data: bytes) -> str:
    """Damaged UTF-8 is named as UTF-8, so that decoding fails at the damage and does not garble the rest."""
    found = chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS, no_match_encoding="utf-8", compat_names=False
    )["encoding"]
    is_damaged = found == "cp1252" and not data.decode("utf-8", "ignore").isascii()
    return "utf-8" if found is None or found == "ascii" or is_damaged else found  # an ASCII start may go on in UTF-8
