"""The OpenAI and Anthropic clients. Both send every call through one `request` method, whatever helper made it."""

import functools
import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import Any

from tracegrade._adapters.patching import argument
from tracegrade._adapters.wire import formats
from tracegrade._adapters.wire.call import Format, WireCall, current_call
from tracegrade._adapters.wire.response_tap import watch
from tracegrade._tracing.error_guard import suppress_internal_errors
from tracegrade._tracing.operations import Arguments, Keywords, traced

_OPENAI_PATHS: dict[str, type[Format]] = {
    "/chat/completions": formats.Chat,
    "/responses": formats.Responses,
    "/completions": formats.Completions,
    "/embeddings": formats.Embeddings,
}
_ANTHROPIC_PATHS: dict[str, type[Format]] = {"/v1/messages": formats.AnthropicMessages}
_PROVIDERS = {
    "openai.azure.com": "azure.ai.openai",
    "api.deepseek.com": "deepseek",
    "api.groq.com": "groq",
    "api.mistral.ai": "mistral_ai",
    "api.x.ai": "x_ai",
    "openrouter.ai": "openrouter",
    "generativelanguage.googleapis.com": "gcp.gemini",
    "amazonaws.com": "aws.bedrock",
    "aiplatform.googleapis.com": "gcp.vertex_ai",
}
# They take `stream_options`, as the common local servers and gateways do.
_USAGE_HOSTS = ("api.openai.com", "openai.azure.com", "api.deepseek.com", "localhost", "127.0.0.1", "::1")

_refused_usage: set[str] = set()


class _Call(WireCall):
    def __init__(self, api: Format, client: Any, options: Any, provider: str) -> None:
        host = client.base_url.host
        request = {**options.json_data, **(options.extra_json or {})}
        provider = next((name for ending, name in _PROVIDERS.items() if host.endswith(ending)), provider)
        self._options = options
        self._address = str(client.base_url)
        self._plain_body = options.json_data
        hosts = (*_USAGE_HOSTS, *os.environ.get("TRACEGRADE_STREAM_USAGE_HOSTS", "").lower().replace(",", " ").split())
        chosen = request.get("stream_options") or {}
        self.asked_for_usage = bool(
            isinstance(api, formats.Chat)
            and request.get("stream")
            and "include_usage" not in chosen
            and any(host == known or host.endswith(f".{known}") for known in hosts)
            and self._address not in _refused_usage
        )
        super().__init__(api, request, request.get("model"), provider, host)
        if self.asked_for_usage:
            options.json_data = {**options.json_data, "stream_options": {**chosen, "include_usage": True}}

    def withdraw_usage(self, error: Exception) -> bool:
        """True if our addition may be why the request was refused. It is then taken out."""
        if not self.asked_for_usage or getattr(error, "status_code", None) not in (400, 422):
            return False
        if "api.openai.com" in self._address and "stream_options" not in str(error):
            return False
        self.asked_for_usage = False
        self._options.json_data = self._plain_body
        return True

    def remember_refusal(self) -> None:
        _refused_usage.add(self._address)


def openai(module: ModuleType) -> None:
    _install(module, "openai", _OPENAI_PATHS)


def anthropic(module: ModuleType) -> None:
    _install(module, "anthropic", _ANTHROPIC_PATHS)
    # The SDK's own span drops tool errors and would double ours in every other backend.
    if start_span := getattr(module, "start_api_call_span", None):
        vars(module)["start_api_call_span"] = lambda *args, **kwargs: (
            None if current_call() else start_span(*args, **kwargs)
        )


def _install(module: ModuleType, provider: str, paths: Mapping[str, type[Format]]) -> None:
    def begin(args: Arguments, kwargs: Keywords) -> _Call | None:
        options = argument(args, kwargs, 2, "options")
        path = options.url.partition("?")[0]
        api = next((api for ending, api in paths.items() if path.endswith(ending)), None)
        if api is None or options.method.lower() != "post" or not isinstance(options.json_data, Mapping):
            return None
        # Reading a one-shot iterator here would leave the SDK nothing to send.
        once = {key: list(value) for key, value in options.json_data.items() if isinstance(value, Iterator)}
        options.json_data = {**options.json_data, **once}
        return _Call(api(), args[0], options, provider)

    for client in (module.SyncAPIClient, module.AsyncAPIClient):
        _observe(client, "_build_request", lambda call, kwargs: call.retried(kwargs.get("retries_taken", 0)))
        _observe(
            client, "_process_response", lambda call, kwargs: watch(call, kwargs["response"], call.asked_for_usage)
        )
        client.request = traced(_with_fallback(client.request), begin)


def _observe(client: type, method: str, observer: Callable[[_Call, Keywords], None]) -> None:
    original = getattr(client, method)

    @functools.wraps(original)
    def observed(*args: Any, **kwargs: Any) -> Any:
        if isinstance(call := current_call(), _Call):
            with suppress_internal_errors:
                observer(call, kwargs)
        return original(*args, **kwargs)

    setattr(client, method, observed)


def _with_fallback(request: Callable[..., Any]) -> Callable[..., Any]:
    """Send the request again as the caller wrote it, if a server refuses the one that asks for usage."""

    def refused(error: Exception) -> _Call | None:
        call = current_call()
        return call if isinstance(call, _Call) and call.withdraw_usage(error) else None

    def send(*args: Any, **kwargs: Any) -> Any:
        try:
            return request(*args, **kwargs)
        except Exception as error:
            if not (call := refused(error)):
                raise
        result = request(*args, **kwargs)
        call.remember_refusal()
        return result

    async def send_async(*args: Any, **kwargs: Any) -> Any:
        try:
            return await request(*args, **kwargs)
        except Exception as error:
            if not (call := refused(error)):
                raise
        result = await request(*args, **kwargs)
        call.remember_refusal()
        return result

    return functools.wraps(request)(send_async if inspect.iscoroutinefunction(inspect.unwrap(request)) else send)
