"""The senders of the fault benchmark."""

import asyncio
import gzip
import json
import logging
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import httpx
import uvloop
from ingest import EXPORT
from load import SPANS_PER_TRACE, Load
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

PROTOBUF, JSON = "application/x-protobuf", "application/json"
_PATIENCE_SECONDS = 120


class Ledger:
    """What was acknowledged."""

    def __init__(self) -> None:
        self.traces: set[str] = set()
        self.retries = 0

    @property
    def spans(self) -> int:
        return len(self.traces) * SPANS_PER_TRACE

    def add(self, body: bytes) -> None:
        spans = ExportTraceServiceRequest.FromString(body).resource_spans[0].scope_spans[0].spans
        self.traces.update([span.trace_id.hex() for span in spans[::SPANS_PER_TRACE]])


@contextmanager
def running(task: Callable, *arguments: object) -> Iterator[Future]:
    """In a thread. Its last argument is an event that is set when the block ends."""
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(task, *arguments, stop)
        try:
            yield future
        finally:
            stop.set()
    future.result()


def keep_retrying(served: Callable, protocol: str, load: Load, ledger: Ledger, pause: float, stop: threading.Event):
    """Sends each request until it is acknowledged, and never after."""

    def send(body: bytes) -> bool:
        try:
            if protocol == "http":
                return served().post(body).status_code == 200
            with grpc.insecure_channel(served().grpc_target) as channel:
                return channel.unary_unary(EXPORT)(body, timeout=30) == b""
        except (httpx.TransportError, grpc.RpcError):
            return False

    while not stop.wait(random.uniform(0, 2 * pause)):
        body, deadline = load.request(), time.monotonic() + _PATIENCE_SECONDS
        while not send(body):
            if time.monotonic() > deadline:
                raise TimeoutError(f"no acknowledgement over {protocol} in {_PATIENCE_SECONDS} s")
            ledger.retries += 1
            time.sleep(0.5)
        ledger.add(body)


def stock_exporter(url: str, stop: threading.Event) -> int:
    """OpenTelemetry's SDK with its defaults. Returns how many spans it was given."""
    logging.getLogger("opentelemetry").setLevel(logging.CRITICAL)
    provider = TracerProvider(resource=Resource.create({"service.name": "stock"}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces")))
    tracer, sent = provider.get_tracer("faults"), 0
    while not stop.wait(0.1):
        for _ in range(10):
            tracer.start_span("work").end()
            sent += 1
    provider.shutdown()
    return sent


def offer(url: str, load: Load, ledger: Ledger, seconds: float, connections: int, rate: float = 0) -> Counter:
    """The replies by status. With `rate`, that many requests per second; otherwise as fast as the replies come."""
    replies: Counter = Counter()
    refused: list[bytes] = []  # offered again, which is cheaper than making new ones
    started = due = time.monotonic()

    async def keep_sending() -> None:
        nonlocal due
        reader, writer = await asyncio.open_connection("127.0.0.1", httpx.URL(url).port)
        while (turn := max(due, time.monotonic())) < started + seconds:
            due += 1 / rate if rate else 0
            await asyncio.sleep(turn - time.monotonic())
            body = refused.pop() if refused else load.request()
            head = f"POST /v1/traces HTTP/1.1\r\nContent-Type: {PROTOBUF}\r\nContent-Length: {len(body)}\r\n\r\n"
            writer.writelines([head.encode(), body])
            await writer.drain()
            reply = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(reply.partition(b"content-length: ")[2].split()[0]))
            replies[status := int(reply[9:12])] += 1
            ledger.add(body) if status == 200 else refused.append(body)
        writer.close()

    async def all_senders() -> None:
        await asyncio.wait_for(asyncio.gather(*(keep_sending() for _ in range(connections))), seconds + 90)

    uvloop.run(all_senders())
    return replies


class Malformed:
    """Good requests, damaged at random."""

    def __init__(self, served, load: Load, seed: int) -> None:
        self._served, self._load, self._rng = served, load, random.Random(seed)
        self._channel = grpc.insecure_channel(served.grpc_target)

    def __enter__(self) -> "Malformed":
        return self

    def __exit__(self, *_: object) -> None:
        self._channel.close()

    def send_one(self) -> int | str:
        """The HTTP status, or the name of gRPC's."""
        rng, body = self._rng, self._load.request(SPANS_PER_TRACE)
        span = {"traceId": rng.randbytes(16).hex(), "spanId": "ab" * 8, "attributes": [{"key": "a", "value": {}}]}
        span[rng.choice(["kind", "events", "status", "endTimeUnixNano", "attributes"])] = rng.choice([[1], -1, "x", {}])
        document = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).encode()
        score = json.dumps({"trace_id": span["traceId"], "name": "thumb", "value": 1}).encode()
        forms = [
            ("grpc", self._damaged(body), PROTOBUF, ""),
            ("/v1/traces", self._damaged(body), PROTOBUF, ""),
            ("/v1/logs", self._damaged(body), PROTOBUF, ""),
            ("/v1/traces", document, JSON, ""),
            ("/v1/traces", self._damaged(document), JSON, ""),
            ("/v1/traces", b"[" * 5000, JSON, ""),
            ("/v1/traces", self._damaged(gzip.compress(body)), PROTOBUF, rng.choice(["gzip", "deflate", "zstd", "br"])),
            ("/v1/traces", body, rng.choice([JSON, "text/plain", ""]), ""),
            (rng.choice(["/api/scores", "/api/evals"]), self._damaged(score), JSON, ""),
            ("/sql", self._damaged(b"SELECT count() FROM runs WHERE ok"), "text/plain", ""),
        ]
        path, content, content_type, encoding = rng.choice(forms)
        if path != "grpc":
            headers = {"Content-Type": content_type, "Content-Encoding": encoding}
            return self._served.post(content, path, **headers).status_code
        try:
            self._channel.unary_unary(EXPORT)(content, timeout=60)
        except grpc.RpcError as error:
            return error.code().name
        return "OK"

    def _damaged(self, body: bytes) -> bytes:
        rng, start = self._rng, self._rng.randrange(1, len(body))
        noise = rng.randbytes(rng.randint(1, 8))
        return rng.choice(
            [body[:start], body[:start] + noise + body[start:], body[:start] + noise + body[start + len(noise) :]]
        )
