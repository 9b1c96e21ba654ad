"""A streamed chat completion has token counts only if its request asks for them, so we ask, where that is safe."""

import dataclasses
import os
from urllib.parse import urlsplit

import orjson

from tracegrade._adapters.wire.formats.base import Json
from tracegrade._shared.model_requests import ModelRequest

# They take `stream_options`, as the common local servers and gateways do.
_USAGE_HOSTS = ("api.openai.com", "openai.azure.com", "api.deepseek.com", "localhost", "127.0.0.1", "::1")

_refusing_urls: set[str] = set()


def asking_for_usage(request: ModelRequest, document: Json) -> ModelRequest | None:
    """The request with our addition, or None if it is to go as it is."""
    chosen = document.get("stream_options") or {}
    if request.is_fixed or not document.get("stream") or "include_usage" in chosen or request.url in _refusing_urls:
        return None
    host = urlsplit(request.url).hostname or ""
    hosts = (*_USAGE_HOSTS, *os.environ.get("TRACEGRADE_STREAM_USAGE_HOSTS", "").lower().replace(",", " ").split())
    if not any(host == known or host.endswith(f".{known}") for known in hosts):
        return None
    body = orjson.dumps({**document, "stream_options": {**chosen, "include_usage": True}})
    return dataclasses.replace(request, body=body)


def may_be_refusal(url: str, status: int, complaint: bytes) -> bool:
    """Whether our addition may be why the request failed. A gateway may check a signature that we do not know of."""
    if urlsplit(url).hostname == "api.openai.com":
        return status == 400 and b"stream_options" in complaint
    return status in (400, 401, 403, 422)


def remember_refusal(url: str) -> None:
    _refusing_urls.add(url)


def is_only_usage(document: object) -> bool:
    """The chunk that our addition brings. The caller did not ask for it, and may not expect it."""
    return isinstance(document, dict) and bool(document.get("usage")) and not document.get("choices")
