"""Inspect's `.eval` files: a zip archive with the log's header, and each sample, as a JSON file."""

import copy
import io
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

import zstandard

from tracegrade_scorers.reading.files.documents import UnknownFormat
from tracegrade_scorers.reading.files.json_stream import MAX_VALUE_CHARS, JsonStream

ZIP_MAGIC = b"PK\x03\x04"
_HEADERS = ("header.json", "_journal/start.json")  # a log that was never finished has only the second
_ZSTANDARD = 93


class InspectArchive:
    """Raises ValueError; `place` is then the place."""

    def __init__(self, source: BinaryIO) -> None:
        self.place = "the archive"
        self._source = source

    def documents(self) -> Iterator[dict[str, Any]]:
        """Logs as in a `.json` file, each with one sample."""
        with tempfile.TemporaryFile() as seekable:
            shutil.copyfileobj(self._source, seekable)
            try:
                yield from self._logs(zipfile.ZipFile(seekable))
            except (zipfile.BadZipFile, NotImplementedError, RuntimeError) as error:
                raise ValueError(f"the zip archive is damaged, cut short or encrypted ({error})") from error

    def _logs(self, archive: zipfile.ZipFile) -> Iterator[dict[str, Any]]:
        members = {member.filename: member for member in archive.infolist()}  # a later one replaces an earlier
        header = next((members[name] for name in _HEADERS if name in members), None)
        if header is None:
            raise UnknownFormat("a zip archive that is no Inspect log. Unpack it, and give the folder")
        log = {"eval": self._read(archive, header)["eval"]}
        samples = [member for name, member in members.items() if name.startswith("samples/") and name.endswith(".json")]
        if not samples:
            yield log
        for member in samples:
            yield log | {"samples": [self._read(archive, member)]}

    def _read(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Any:
        self.place = member.filename
        if member.file_size > MAX_VALUE_CHARS:
            raise ValueError(f"larger than the limit of {MAX_VALUE_CHARS // 2**20} MiB")
        data = _unzstd(archive, member) if member.compress_type == _ZSTANDARD else archive.read(member)
        return next(JsonStream(io.StringIO(data.decode())).documents(), {})


def _unzstd(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """`zipfile` reads zstd only from Python 3.14, so it is asked for the bytes as they are stored."""
    stored = copy.copy(member)
    stored.compress_type, stored.file_size = zipfile.ZIP_STORED, member.compress_size
    del stored.CRC  # it is that of the unpacked bytes
    with archive.open(stored) as packed:
        data = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True).read(member.file_size)
    if zlib.crc32(data) != member.CRC:
        raise zipfile.BadZipFile("wrong checksum")
    return data
