"""Amazon's binary event stream, in which Bedrock streams a reply."""

import struct
import zlib
from collections.abc import Iterator, Mapping

_PRELUDE = struct.Struct(">III")  # the lengths of the message and of its headers, and their checksum
_CHECKSUM_BYTES = 4
# The size of a header's value, by its type. Those that are not here, bytes and text, state their own.
_HEADER_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}
_TEXT = 7


def take_events(pending: bytearray) -> Iterator[tuple[dict[str, str], bytes]]:
    """The headers and payload of each whole event, which is taken off the front of `pending`."""
    while len(pending) >= _PRELUDE.size:
        length, headers_length, _ = _PRELUDE.unpack_from(pending)
        payload_start = _PRELUDE.size + headers_length
        if length < payload_start + _CHECKSUM_BYTES:
            raise ValueError("the event stream is damaged")
        if len(pending) < length:
            return
        message = bytes(pending[:length])
        del pending[:length]
        yield _headers(message[_PRELUDE.size : payload_start]), message[payload_start:-_CHECKSUM_BYTES]


def event_bytes(headers: Mapping[str, str], payload: bytes) -> bytes:
    pairs = ((name.encode(), value.encode()) for name, value in headers.items())
    packed = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", _TEXT, len(value)) + value for name, value in pairs
    )
    lengths = _PRELUDE.size + len(packed) + len(payload) + _CHECKSUM_BYTES, len(packed)
    message = _PRELUDE.pack(*lengths, zlib.crc32(struct.pack(">II", *lengths))) + packed + payload
    return message + zlib.crc32(message).to_bytes(_CHECKSUM_BYTES)


def _headers(data: bytes) -> dict[str, str]:
    headers, at = {}, 0
    while at < len(data):
        name, at = data[at + 1 : at + 1 + data[at]], at + 1 + data[at]
        size, at = _HEADER_SIZES.get(data[at]), at + 1
        if size is None:
            size, at = int.from_bytes(data[at : at + 2]), at + 2
        headers[name.decode()], at = data[at : at + size].decode(errors="replace"), at + size
    return headers
