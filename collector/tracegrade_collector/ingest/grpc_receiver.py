"""OTLP over gRPC."""

import asyncio
from typing import Any
from urllib.parse import unquote

import grpc
from google.rpc import error_details_pb2, status_pb2

from tracegrade._shared.collector_address import DROPPED_HEADER, Signal
from tracegrade_collector.common.access import Access
from tracegrade_collector.common.monitoring import Metrics
from tracegrade_collector.common.principals import Denied
from tracegrade_collector.ingest.intake import Intake
from tracegrade_collector.ingest.refusals import (
    RETRY_SECONDS,
    NotAllowed,
    Refusal,
    TooLarge,
    TooSlow,
    Unauthenticated,
    Unavailable,
    refusal_of,
)

_SERVICES: dict[str, Signal] = {
    "opentelemetry.proto.collector.trace.v1.TraceService": "traces",
    "opentelemetry.proto.collector.logs.v1.LogsService": "logs",
    "opentelemetry.proto.collector.metrics.v1.MetricsService": "metrics",
}


def grpc_server(intake: Intake, access: Access, metrics: Metrics) -> grpc.aio.Server:
    """Call it on the event loop that will run the server."""
    limits = intake.limits
    server = grpc.aio.server(
        options=[
            ("grpc.max_receive_message_length", limits.request_bytes),
            ("grpc.max_allowed_incoming_connections", limits.connections),
            ("grpc.server_handshake_timeout_ms", int(limits.read_seconds * 1000)),
            # Left to grow, the window lets senders fill our memory with requests that were not yet admitted.
            ("grpc.http2.bdp_probe", 0),
            ("grpc.http2.lookahead_bytes", 2**19),
            ("grpc.http2.max_frame_size", 2**20),
            ("grpc.so_reuseport", 0),
        ]
    )
    server.add_generic_rpc_handlers(
        [
            grpc.method_handlers_generic_handler(service, {"Export": _handler(intake, access, metrics, signal)})
            for service, signal in _SERVICES.items()
        ]
    )
    return server


def _handler(intake: Intake, access: Access, metrics: Metrics, signal: Signal) -> Any:
    # Declared as a stream, which is the same on the wire, so that a request can be refused before it is read.
    async def export(_: object, context: Any) -> bytes:
        try:
            metadata = context.invocation_metadata() or ()
            address = unquote(context.peer()).partition(":")[2].rpartition(":")[0].strip("[]")
            narrowing = (await access.authorize("ingest", metadata, address)).narrowing
            with intake.admit() as hold:
                body = await _read(context, intake.limits.read_seconds)
                hold(len(body))
                dropped = next((value for key, value in metadata if key == DROPPED_HEADER), "")
                return (await intake.export(signal, body, narrowing, dropped=dropped)).SerializeToString()
        except Denied as denied:
            metrics.refused.labels(denied.reason).inc()
            intake.refusals.note(refusal_of(denied))
            code, message = _code(refusal_of(denied)), str(denied)
        except Refusal as refusal:
            code, message = _code(refusal), str(refusal)
        await context.abort(code, message, _retry_hints(message) if code is grpc.StatusCode.UNAVAILABLE else ())
        return b""

    return grpc.stream_unary_rpc_method_handler(export)


async def _read(context: Any, seconds: float) -> bytes:
    try:
        async with asyncio.timeout(seconds):
            body = await context.read()
    except TimeoutError:
        raise TooSlow(f"the request did not arrive within {seconds:g} s") from None
    if not isinstance(body, bytes):
        raise TooLarge("the message is missing, or larger than the limit")  # gRPC has told the sender which
    return body


def _code(refusal: Refusal) -> grpc.StatusCode:
    if isinstance(refusal, Unauthenticated):
        return grpc.StatusCode.UNAUTHENTICATED
    if isinstance(refusal, NotAllowed):
        return grpc.StatusCode.PERMISSION_DENIED
    if isinstance(refusal, Unavailable):
        return grpc.StatusCode.UNAVAILABLE
    return grpc.StatusCode.RESOURCE_EXHAUSTED if isinstance(refusal, TooLarge) else grpc.StatusCode.INVALID_ARGUMENT


def _retry_hints(message: str) -> tuple[tuple[str, bytes], ...]:
    """Python's exporter reads the first trailer, Go's the second."""
    hint = error_details_pb2.RetryInfo(retry_delay={"seconds": RETRY_SECONDS})
    status = status_pb2.Status(code=grpc.StatusCode.UNAVAILABLE.value[0], message=message)
    status.details.add().Pack(hint)
    return ("google.rpc.retryinfo-bin", hint.SerializeToString()), (
        "grpc-status-details-bin",
        status.SerializeToString(),
    )
