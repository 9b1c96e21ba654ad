"""Undoes an HTTP content encoding, piece by piece."""

import zlib
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec

Decompress = Callable[[bytes], bytes]


def decompressor(content_encoding: str) -> Decompress:
    """Raises LookupError for an encoding that cannot be undone here."""
    names = [name for name in content_encoding.lower().replace(",", " ").split() if name != "identity"]
    steps = [_DECOMPRESSORS[name]() for name in reversed(names)]

    def decompress(data: bytes) -> bytes:
        for step in steps:
            data = step(data) if data else data
        return data

    return decompress


class _Frames:
    """A gzip or zstd body may be several frames, one after another."""

    def __init__(self, new_frame: Callable[[], "zlib._Decompress"]) -> None:
        self._new_frame = new_frame
        self._frame = new_frame()

    def __call__(self, data: bytes) -> bytes:
        plain = b""
        while data:
            if self._frame.eof:
                self._frame = self._new_frame()
            plain += self._frame.decompress(data)
            data = self._frame.unused_data if self._frame.eof else b""
        return plain


class _Deflate:
    """Servers send it with zlib's header and without."""

    def __init__(self) -> None:
        self._stream: zlib._Decompress | None = None

    def __call__(self, data: bytes) -> bytes:
        if self._stream is None:
            has_header = data[0] & 0x0F == zlib.DEFLATED
            self._stream = zlib.decompressobj(zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)
        return self._stream.decompress(data)


def _gzip() -> Decompress:
    return _Frames(lambda: zlib.decompressobj(zlib.MAX_WBITS | 16))


def _zstd() -> Decompress:
    return _Frames(import_module("zstandard").ZstdDecompressor().decompressobj)


def _brotli() -> Decompress:
    """A client asks for it only if one of these is installed."""
    for name in ("brotli", "brotlicffi"):
        if find_spec(name):
            process: Decompress = import_module(name).Decompressor().process
            return process
    raise LookupError("br")


_DECOMPRESSORS: dict[str, Callable[[], Decompress]] = {
    "gzip": _gzip,
    "x-gzip": _gzip,
    "deflate": _Deflate,
    "zstd": _zstd,
    "br": _brotli,
}
