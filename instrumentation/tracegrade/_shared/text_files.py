"""Reads text files as people really save them."""

import codecs
import gzip
import zlib
from pathlib import Path

from tracegrade._shared.errors import TracegradeError

MAX_TEXT_BYTES = 64 * 2**20


def encoding_of(head: bytes) -> str | None:
    """The Unicode encoding that a file's first bytes give away, if they do."""
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if head.startswith(codecs.BOM_UTF8):
        return "utf-8-sig"
    if len(head) >= 4 and head[0] and head[2] and not head[1] and not head[3]:
        return "utf-16-le"
    if len(head) >= 4 and head[1] and head[3] and not head[0] and not head[2]:
        return "utf-16-be"
    return None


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
    return _decode(data, path).replace("\r\n", "\n").replace("\r", "\n")


def _decode(data: bytes, path: Path) -> str:
    declared = encoding_of(data)
    try:
        return data.decode(declared or "utf-8")
    except UnicodeDecodeError as error:
        # Only a file with no UTF-8 character at all can be taken for Windows-1252; a mix is damage.
        if declared is None and data.decode("utf-8", "ignore").isascii():
            try:
                return data.decode("cp1252")
            except UnicodeDecodeError:
                pass
        line = data.count(b"\n", 0, error.start) + 1
        raise TracegradeError(f"{path}, line {line}: not valid {error.encoding} text. Save it as UTF-8.") from error
