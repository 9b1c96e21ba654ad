"""Compressed bodies, unpacked a piece at a time so that a limit can stop a decompression bomb."""

import zlib
from collections.abc import Iterator

import zstandard

from tracegrade_collector.ingest.refusals import Refusal, Unsupported

_PIECE = 2**20
_ZSTD_STEP = 512  # zstd cannot cap its output, but this much input yields 16 MiB at most


def unpack(body: bytes, encoding: str) -> Iterator[bytes]:
    if encoding not in ("gzip", "x-gzip", "deflate", "zstd"):
        raise Unsupported(f"Content-Encoding {encoding[:40]!r} is not supported; use gzip, deflate or zstd")
    try:
        yield from _zstd(body) if encoding == "zstd" else _zlib(body, encoding)
    except (zlib.error, zstandard.ZstdError, EOFError) as error:
        raise Refusal(f"the body is not valid {encoding}: {error}") from error


def _zlib(body: bytes, encoding: str) -> Iterator[bytes]:
    framed = encoding != "deflate" or (body[:1] and body[0] & 0x0F == 8 and int.from_bytes(body[:2]) % 31 == 0)
    stream = None
    for start in range(0, len(body), 2**16):
        rest = body[start : start + 2**16]
        while rest:
            if stream is None or stream.eof:  # gzip members may follow each other
                stream = zlib.decompressobj(zlib.MAX_WBITS | 32 if framed else -zlib.MAX_WBITS)
            yield stream.decompress(rest, _PIECE)
            rest = stream.unused_data if stream.eof else stream.unconsumed_tail
    if stream and not stream.eof:
        yield stream.flush()
        if not stream.eof:
            raise EOFError("it is cut short")


def _zstd(body: bytes) -> Iterator[bytes]:
    decompressor = zstandard.ZstdDecompressor(max_window_size=2**27)
    stream = None
    for start in range(0, len(body), _ZSTD_STEP):
        rest = body[start : start + _ZSTD_STEP]
        while rest:
            if stream is None or stream.eof:
                stream = decompressor.decompressobj()
            if piece := stream.decompress(rest):
                yield piece
            rest = stream.unused_data if stream.eof else b""
    if stream and not stream.eof:
        raise EOFError("it is cut short")
