"""A replay's part at the model door: another model in the request, and recordings in place of the provider."""

import dataclasses
import functools
import json
import time
from contextvars import ContextVar
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit, urlunsplit

from tracegrade._adapters.wire import endpoints
from tracegrade._shared.attribute_names import EMBEDDINGS, UNREAD_REQUEST
from tracegrade._shared.interception import Replay, ToolRefused, current_replay
from tracegrade._shared.model_requests import (
    ModelRequest,
    ModelResponse,
    Purpose,
    refusal_of,
    refuses_credentials,
)
from tracegrade._shared.values import as_dict
from tracegrade._tracing.content import policy
from tracegrade._tracing.error_guard import suppress_internal_errors

_signed: ContextVar[tuple[str, bytes | None] | None] = ContextVar("tracegrade.signed_request", default=None)


class ReplayInterceptor:
    """For one request. It keeps the replay, since a reply may end in another context than it began in.

    What `rewrite` and `answer` raise reaches the agent.
    """

    def __init__(self, replay: Replay, operation: str) -> None:
        self._replay, self._models = replay, replay.models
        self._purpose = _purpose_of(operation)
        self._plan = self._models.plan()
        self._started = time.perf_counter()

    def rewrite(self, request: ModelRequest) -> ModelRequest:
        if not self._plan.model or self._purpose != "chat":
            return request
        changed = with_model(request, self._plan.model)
        if request.body is None or (changed != request and request.is_fixed and not is_signed_as(changed)):
            reason = (
                f"the model cannot be changed to {self._plan.model}: the request to {urlsplit(request.url).hostname} "
                "is signed, compressed or streamed. Let the agent read its model from an environment variable."
            )
            self._replay.stop(reason)
            raise ToolRefused(reason)
        return changed

    def answer(self, request: ModelRequest) -> ModelResponse | None:
        if not self._plan.has_cassettes:
            return None
        found = self._models.answer(request, self._purpose, policy.masker.rules)
        self._started = time.perf_counter()
        return found

    def record(self, request: ModelRequest, response: ModelResponse) -> None:
        if response.status >= 400 and refuses_credentials(response.status, b"".join(response.chunks)):
            if self._purpose != "service":
                self._replay.stop(refusal_of(urlsplit(request.url).hostname, f"HTTP {response.status}"))
        elif self._plan.has_cassettes:
            timed = dataclasses.replace(response, duration_ms=(time.perf_counter() - self._started) * 1000)
            self._models.record(request, self._purpose, policy.masker.rules, timed)


def with_model(request: ModelRequest, model: str) -> ModelRequest:
    """Gemini and Bedrock name the model in the path, Azure there and in the body, and the others in the body."""
    address = urlsplit(request.url)
    path = endpoints.with_model(address.path, model)
    body, document = request.body, as_dict((request.body or b"").decode(errors="replace"))
    if document.get("model", model) != model:
        body = json.dumps({**document, "model": model}, separators=(",", ":")).encode()
    return dataclasses.replace(request, url=urlunsplit(address._replace(path=path)), body=body)


def is_signed_as(request: ModelRequest) -> bool:
    return _signed.get() == (urlsplit(request.url).path, request.body)


def sign_for_replayed_model(module: ModuleType) -> None:
    """Amazon's signature covers the model, so it is made for the request that the door will send.

    boto3, Anthropic's SDK and LiteLLM all sign with this class.
    """
    add_auth = module.SigV4Auth.add_auth

    @functools.wraps(add_auth)
    def add_auth_for_model(signer: Any, request: Any) -> Any:
        with suppress_internal_errors:
            _change_before_signing(request)
        return add_auth(signer, request)

    module.SigV4Auth.add_auth = add_auth_for_model


def _change_before_signing(request: Any) -> None:
    replay = current_replay()
    body = request.data.encode() if isinstance(request.data, str) else request.data
    if not (replay and isinstance(body, bytes) and endpoints.is_model_path(path := urlsplit(request.url).path)):
        return
    endpoint = endpoints.recognize(path, as_dict(body.decode(errors="replace")), "aws.bedrock")
    if endpoint and _purpose_of(endpoint.format.operation) == "chat" and (model := replay.models.plan().model):
        changed = with_model(ModelRequest(request.method, request.url, body), model)
        request.url, request.data = changed.url, changed.body
        if "content-length" in request.headers:
            request.headers.replace_header("content-length", str(len(changed.body or b"")))
        _signed.set((urlsplit(changed.url).path, changed.body))


def _purpose_of(operation: str) -> Purpose:
    if operation == EMBEDDINGS:
        return "embeddings"
    return "service" if operation == UNREAD_REQUEST else "chat"
