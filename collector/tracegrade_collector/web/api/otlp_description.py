"""Puts the OTLP routes into the OpenAPI description. The receiver's own routes come first, and bypass FastAPI."""

from fastapi import APIRouter, HTTPException, Response

from tracegrade._shared.collector_address import PROTOBUF

router = APIRouter(tags=["otlp"])

_SIGNALS = {"traces": "Trace", "logs": "Logs"}
_REFUSALS = {
    400: "Malformed; the body is a `google.rpc.Status` with the cause",
    401: "The ingest token is missing or wrong",
    413: "Too large",
    415: "Neither protobuf nor JSON, or an unknown `Content-Encoding`",
    503: "The store is slow or away; send it again after `Retry-After`",
}


def not_received() -> None:
    raise HTTPException(404, "this collector does not have the receiver role")


def _message(name: str) -> dict[str, object]:
    return {
        PROTOBUF: {"schema": {"title": name, "type": "string", "format": "binary"}},
        "application/json": {"schema": {"title": name, "type": "object"}},
    }


for _signal, _noun in _SIGNALS.items():
    router.add_api_route(
        f"/v1/{_signal}",
        not_received,
        methods=["POST"],
        name=f"export_{_signal}",
        description="OTLP/HTTP as OpenTelemetry specifies it, plain or packed with gzip, deflate or zstd.",
        response_class=Response,
        responses={
            200: {"description": "It is on disk", "content": _message(f"Export{_noun}ServiceResponse")},
            **{status: {"description": meaning} for status, meaning in _REFUSALS.items()},
        },
        openapi_extra={"requestBody": {"required": True, "content": _message(f"Export{_noun}ServiceRequest")}},
    )
