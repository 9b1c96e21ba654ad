"""A loopback server that sends exactly the bytes it is given, and keeps exactly the bytes it got."""

import json
import struct
import threading
import zlib
from dataclasses import dataclass, field

from tests.support.loopback import LoopbackServer, QuietHandler


@dataclass
class Canned:
    body: object  # a document, bytes, or a list of the chunks of a stream
    content_type: str = "application/json"
    status: int = 200
    headers: dict = field(default_factory=dict)
    breaks: bool = False  # the connection is dropped after the last chunk
    chunked: bool = True  # otherwise a stream ends with its connection


@dataclass
class Received:
    path: str
    headers: object
    body: bytes
    port: int


class CannedServer(LoopbackServer):
    """Among a stream's chunks, a `threading.Event` holds back the rest until it is set."""

    def __init__(self):
        super().__init__(_Handler)
        self.play()

    def play(self, *replies):
        self.replies, self.received = [each if isinstance(each, Canned) else Canned(each) for each in replies], []


class _Handler(QuietHandler):
    def do_POST(self):
        canned = self.server.owner
        canned.received.append(Received(self.path, self.headers, self._body(), self.client_address[1]))
        reply = canned.replies.pop(0) if canned.replies else Canned({"error": "the script has ended"}, status=400)
        self.send_response(reply.status)
        for name, value in {"content-type": reply.content_type, "retry-after-ms": "1", **reply.headers}.items():
            self.send_header(name, value)
        if isinstance(reply.body, list):
            return self._stream(reply)
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_header("content-length", str(len(body) + reply.breaks))
        self.end_headers()
        self.wfile.write(body)
        self.close_connection |= reply.breaks

    do_GET = do_POST

    def _body(self):
        if self.headers.get("transfer-encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def _stream(self, reply):
        self.send_header(*(("transfer-encoding", "chunked") if reply.chunked else ("connection", "close")))
        self.end_headers()
        for chunk in reply.body:
            if isinstance(chunk, threading.Event):
                if not chunk.wait(10):
                    raise ConnectionError("the chunks before were never read")
            else:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk) if reply.chunked else chunk)
        if reply.breaks or not reply.chunked:
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")


def events(*documents, **options):
    """Server-sent events."""
    chunks = []
    for document in documents:
        name = f"event: {document['type']}\n" if isinstance(document, dict) and "type" in document else ""
        chunks.append(f"{name}data: {document if isinstance(document, str) else json.dumps(document)}\n\n".encode())
    return Canned(chunks, "text/event-stream", **options)


def lines(*documents, content_type="application/x-ndjson"):
    return Canned([json.dumps(document).encode() + b"\n" for document in documents], content_type)


def amazon_events(*named_payloads):
    """A name that ends in `Exception` makes an exception."""
    chunks = []
    for name, payload in named_payloads:
        kind = "exception" if name.endswith("Exception") else "event"
        named = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
        headers = b"".join(
            bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
            for key, value in named.items()
        )
        body = json.dumps(payload).encode()
        prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
        message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
        chunks.append(message + struct.pack(">I", zlib.crc32(message)))
    return Canned(chunks, "application/vnd.amazon.eventstream")
