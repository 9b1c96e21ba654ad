"""OTLP over HTTP."""

import asyncio
from collections.abc import Awaitable, Callable

from fastapi import APIRouter, Request, Response
from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from google.rpc import status_pb2
from starlette.requests import ClientDisconnect

from tracegrade._shared.collector_address import DROPPED_HEADER, PROTOBUF, Signal
from tracegrade_collector.ingest.decompression import unpack
from tracegrade_collector.ingest.intake import Intake
from tracegrade_collector.ingest.refusals import RETRY_SECONDS, Refusal, TooLarge, TooSlow, Unavailable, Unsupported

_JSON = "application/json"
_PREFIXES = ("", "/api/public/otel", "/otel", "/api/v1/otel")  # ours, Langfuse's and LangSmith's two
_SIGNALS: tuple[Signal, ...] = ("traces", "logs", "metrics")
INGEST_PATHS: dict[str, Signal] = {f"{prefix}/v1/{signal}": signal for prefix in _PREFIXES for signal in _SIGNALS}


def otlp_router(intake: Intake) -> APIRouter:
    router = APIRouter()
    for path, signal in INGEST_PATHS.items():
        router.add_route(path, _endpoint(intake, signal), methods=["POST"], include_in_schema=False)
    return router


def is_misdirected(request: Request) -> bool:
    """Whether a request that no route takes looks like an exporter's."""
    is_protobuf = request.headers.get("content-type", "").startswith(PROTOBUF)
    return request.method == "POST" and (is_protobuf or request.scope["path"].endswith("/v1/traces"))


def _endpoint(intake: Intake, signal: Signal) -> Callable[[Request], Awaitable[Response]]:
    async def export(request: Request) -> Response:
        content_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        is_json = content_type == _JSON
        try:
            with intake.admit() as hold:
                if content_type not in (PROTOBUF, _JSON, "application/protobuf"):
                    raise Unsupported(f"Content-Type must be {PROTOBUF} or {_JSON}")
                body = await _body(request, intake, hold)
                dropped = request.headers.get(DROPPED_HEADER, "")
                narrowing = request.user.narrowing
                return _response(await intake.export(signal, body, narrowing, is_json, dropped), is_json)
        except Refusal as refusal:
            return refusal_response(refusal, content_type)

    return export


def refusal_response(refusal: Refusal, content_type: str) -> Response:
    is_json = content_type.lower().startswith(_JSON)
    response = _response(status_pb2.Status(message=str(refusal)), is_json, refusal.http_status)
    if isinstance(refusal, Unavailable):
        response.headers["Retry-After"] = str(RETRY_SECONDS)
    if isinstance(refusal, TooSlow):
        response.headers["Connection"] = "close"
    return response


async def _body(request: Request, intake: Intake, hold: Callable[[int], None]) -> bytes:
    limits = intake.limits
    if int(request.headers.get("content-length", 0)) > limits.request_bytes:
        raise TooLarge(f"the request is larger than {limits.request_bytes:,} bytes")
    pieces = []
    try:
        async with asyncio.timeout(limits.read_seconds):
            async for piece in request.stream():
                hold(len(piece))
                pieces.append(piece)
    except TimeoutError:
        raise TooSlow(f"the body did not arrive within {limits.read_seconds:g} s") from None
    except ClientDisconnect:
        raise Refusal("the sender hung up") from None
    body = b"".join(pieces)
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if encoding in ("", "identity"):
        return body
    hold(-len(body))
    pieces.clear()
    for piece in unpack(body, encoding):
        hold(len(piece))
        pieces.append(piece)
        await asyncio.sleep(0)
    return b"".join(pieces)


def _response(message: Message, is_json: bool, status: int = 200) -> Response:
    if is_json:
        return Response(MessageToJson(message, indent=None), status, media_type=_JSON)
    return Response(message.SerializeToString(), status, media_type=PROTOBUF)
