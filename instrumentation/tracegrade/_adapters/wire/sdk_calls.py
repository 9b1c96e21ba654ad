"""The method of each provider's SDK that holds its retry loop. All attempts within it are one model call."""

import functools
import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from types import ModuleType, TracebackType
from typing import Any, NoReturn
from urllib.parse import urlsplit

from tracegrade._adapters.wire.call import WireCall
from tracegrade._shared.model_requests import ModelRequest
from tracegrade._tracing.error_guard import suppress_internal_errors

# From the SDK's object: its provider and the address of its API. None if it is no model client.
Describe = Callable[[Any], tuple[str, object] | None]


class _Escape(BaseException):
    """Carries a refusal past an SDK that would take any `Exception` for a broken connection, and try again."""


class SdkCall:
    """One SDK may call another, as LiteLLM calls OpenAI's. The outermost call then stands for both."""

    def __init__(self) -> None:
        self.clients: dict[Describe, object] = {}
        self._failed: tuple[WireCall, BaseException | None] | None = None
        self.is_open = True

    def __enter__(self) -> None:
        self._token = _current.set(self)

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        self.is_open = False
        _current.reset(self._token)
        if isinstance(error, _Escape):
            self._end_failed()
            raise error.args[0] from None
        self._end_failed(error)

    def provider_at(self, host: str) -> str | None:
        """None for another host, such as the one that the SDK fetches a token from."""
        with suppress_internal_errors:
            for describe, client in list(self.clients.items()):
                if (known := describe(client)) and urlsplit(str(known[1])).hostname == host:
                    return known[0]
        return None

    def attempt_failed(self, call: WireCall, error: BaseException | None) -> None:
        """The call stays open until the SDK has tried again or given up."""
        self._failed = call, error

    def retried_call(self, request: ModelRequest) -> WireCall | None:
        if self._failed and self._failed[0].request == request:
            (call, _), self._failed = self._failed, None
            return call
        self._end_failed()
        return None

    def _end_failed(self, raised: BaseException | None = None) -> None:
        if self._failed:
            (call, error), self._failed = self._failed, None
            call.end(raised or error)


_current: ContextVar[SdkCall | None] = ContextVar("tracegrade.sdk_call", default=None)


def current_sdk_call() -> SdkCall | None:
    found = _current.get()
    return found if found and found.is_open else None


def raise_past_sdk(error: Exception) -> NoReturn:
    raise _Escape(error) if current_sdk_call() else error


def _mark(owner: object, name: str, describe: Describe | None = None) -> None:
    original = getattr(owner, name)

    def entered(args: tuple[Any, ...]) -> AbstractContextManager[None]:
        outer = current_sdk_call()
        sdk_call = outer or SdkCall()
        if describe and args:
            sdk_call.clients[describe] = args[0]
        return nullcontext() if outer else sdk_call

    def call(*args: Any, **kwargs: Any) -> Any:
        with entered(args):
            return original(*args, **kwargs)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        with entered(args):
            return await original(*args, **kwargs)

    is_async = inspect.iscoroutinefunction(inspect.unwrap(original))
    setattr(owner, name, functools.wraps(original)(call_async if is_async else call))


def stainless(module: ModuleType) -> None:
    """OpenAI's SDK and the many that the same generator made. Each is named after its provider."""
    provider = module.__name__.partition(".")[0]
    for client in (module.SyncAPIClient, module.AsyncAPIClient):
        _mark(client, "request", lambda client: (provider, client.base_url))


def anthropic(module: ModuleType) -> None:
    stainless(module)
    # The SDK's own span drops tool errors and would double ours in every other backend.
    if start_span := getattr(module, "start_api_call_span", None):

        def unless_a_model_call(*args: Any, **kwargs: Any) -> Any:
            paths = (str(getattr(value, "url", "")).partition("?")[0] for value in (*args, *kwargs.values()))
            return None if "/v1/messages" in paths else start_span(*args, **kwargs)

        vars(module)["start_api_call_span"] = unless_a_model_call


def google(module: ModuleType) -> None:
    def describe(client: Any) -> tuple[str, object]:
        return "gcp.vertex_ai" if client.vertexai else "gcp.gemini", client._http_options.base_url

    for method in ("_request", "_async_request"):
        _mark(module.BaseApiClient, method, describe)


def google_interactions(module: ModuleType) -> None:
    def describe(sdk: Any) -> tuple[str, object]:
        return "gcp.gemini", sdk.sdk_configuration.get_server_details()[0]

    _mark(module.BaseSDK, "do_request", describe)
    _mark(module.AsyncBaseSDK, "do_request_async", describe)


def mistral(module: ModuleType) -> None:
    for method in ("do_request", "do_request_async"):
        _mark(module.BaseSDK, method, lambda sdk: ("mistral_ai", sdk.sdk_configuration.get_server_details()[0]))


def cohere(module: ModuleType) -> None:
    for client in (module.HttpClient, module.AsyncHttpClient):
        _mark(client, "request", lambda client: ("cohere", client.get_base_url(None)))


def botocore(module: ModuleType) -> None:
    def describe(client: Any) -> tuple[str, object] | None:
        is_bedrock = client.meta.service_model.service_name in ("bedrock-runtime", "bedrock-agent-runtime")
        return ("aws.bedrock", client.meta.endpoint_url) if is_bedrock else None

    _mark(getattr(module, "AioBaseClient", None) or module.BaseClient, "_make_api_call", describe)


def dspy(module: ModuleType) -> None:
    for function in ("execute", "aexecute"):
        _mark(module, function)


def litellm(module: ModuleType) -> None:
    for function in ("completion", "embedding", "responses"):
        _mark(module, function)
        _mark(module, f"a{function}")
