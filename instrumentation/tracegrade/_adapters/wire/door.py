"""The model door: the one place that every model request passes, whichever HTTP client sends it.

A client's adapter asks `is_candidate` of each request and `admit` of the few that are. For a model call it gets an
`HttpExchange`, gives that a function which sends a request, and makes the client's own response from what comes back.
"""

import dataclasses
import inspect
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit, urlunsplit

from opentelemetry.context import attach, detach

from tracegrade._adapters.wire import endpoints, stream_usage
from tracegrade._adapters.wire.call import Fetch, Unbilled, WireCall, queued_call_at
from tracegrade._adapters.wire.compression import decompressor
from tracegrade._adapters.wire.formats.base import Json, Unread
from tracegrade._adapters.wire.formats.openai_chat import Chat, Completions
from tracegrade._adapters.wire.relay import Relay
from tracegrade._adapters.wire.replaying import ReplayInterceptor, is_signed_as
from tracegrade._adapters.wire.reply_reader import ReplyReader
from tracegrade._adapters.wire.sdk_calls import current_sdk_call, raise_past_sdk
from tracegrade._shared.attribute_names import SIDE_OPERATIONS, UNREAD_REQUEST
from tracegrade._shared.interception import current_replay, is_replaying
from tracegrade._shared.model_requests import ModelRequest, ModelResponse, is_own_traffic
from tracegrade._shared.providers import provider_at
from tracegrade._shared.values import as_dict
from tracegrade._tracing import model_guards
from tracegrade._tracing.error_guard import suppress_internal_errors
from tracegrade._tracing.model_calls import is_already_counted

# A request with one of these is signed or has a checksum, so its body must not change.
_SIGNATURE_HEADERS = {
    "content-md5",
    "content-digest",
    "digest",
    "repr-digest",
    "signature",
    "x-signature",
    "x-amz-content-sha256",
}
_BILLING_HEADERS = ("x-amzn-bedrock-",)
_STALE_HEADERS = ("content-length", "content-encoding")


@dataclass(slots=True)
class Response:
    """A response in no client's own form."""

    status: int
    headers: Mapping[str, str]
    body: Iterable[bytes] | AsyncIterable[bytes]
    close: Callable[[], object] = lambda: None  # may give something to await
    original: Any = None  # the client's own. None if a recording answered
    is_decoded: bool = False  # the client has undone the content encoding
    stale_headers: tuple[str, ...] = ()  # to be taken off the client's response, since the body has changed
    relay: Relay = field(init=False)  # the body, for the agent to read


_sending: ContextVar["HttpExchange | None"] = ContextVar("tracegrade.sending", default=None)


def is_candidate(method: str, host: str, path: str) -> bool:
    """Asked of every request that the process makes, so it has to be quick."""
    if (method == "POST" and endpoints.is_model_path(path)) or (method == "GET" and queued_call_at(path)):
        return True
    if method != "POST":
        return is_replaying() and bool(_provider_at(host))
    return bool(_provider_at(host)) and (not endpoints.is_free(path) or is_replaying())


def admit(client: str, method: str, url: str, headers: Mapping[Any, Any], body: object) -> "HttpExchange | None":
    """None for a request that is to be sent untouched. A `body` that is neither bytes nor text is not read."""
    if is_own_traffic.get():
        return None
    with suppress_internal_errors:
        named = {_text(name).lower(): _text(value) for name, value in headers.items()}
        request = _request(method, url, named, body)
        outer = _sending.get()
        if outer and outer.is_sending(request):
            outer.passes_again(client)
            return None
        if method == "GET" and (queued := queued_call_at(urlsplit(url).path)):
            return _FetchExchange(client, request, queued)
        if "multipart/" in named.get("content-type", ""):
            request = dataclasses.replace(request, body=None, is_fixed=True)
        if method == "POST" and (recognized := _recognize(request)):
            return HttpExchange(client, request, *recognized)
        if is_replaying() and _provider_at(urlsplit(url).hostname or ""):
            return _ServiceExchange(client, request)
    return None


def with_query_of(original: str, url: str) -> str:
    """The URL to send a `ModelRequest` to."""
    old, new = urlsplit(original), urlsplit(url)
    same_host = old.netloc.rpartition("@")[2] == new.netloc
    return urlunsplit(new._replace(netloc=old.netloc if same_host else new.netloc, query=old.query))


class HttpExchange:
    """One request and its response. Where an SDK tries again, several of these are one `WireCall`."""

    def __init__(self, client: str, request: ModelRequest, endpoint: endpoints.Endpoint, document: Json) -> None:
        self.as_written = request
        self._client = client
        self._request = self._outgoing = request
        self._endpoint, self._document = endpoint, document
        self._sdk_call = current_sdk_call()
        self._call: WireCall | None = None
        self._interceptor: ReplayInterceptor | None = None
        self._is_under_way = self._checks_reply = self._withdrew_usage = False

    def send(self, transmit: Callable[[ModelRequest | None], Response]) -> Response | None:
        """`transmit` is given None where the request is as the program wrote it. A result of None means that we have
        failed, and that the request is still to be sent."""
        if not (call := self._begin()):
            return None
        while True:
            with self._attempt(call) as supplied:
                response = supplied or transmit(self._changed())
            reader = self._read(call, response)
            try:
                if self._holds(response):
                    response.relay.hold()
                if self._accept(call, response, reader):
                    return response
            except BaseException:
                response.close()
                raise
            response.close()

    async def send_async(self, transmit: Callable[[ModelRequest | None], Awaitable[Response]]) -> Response | None:
        if not (call := self._begin()):
            return None
        while True:
            with self._attempt(call) as supplied:
                response = supplied or await transmit(self._changed())
            reader = self._read(call, response)
            try:
                if self._holds(response):
                    await response.relay.hold_async()
                if self._accept(call, response, reader):
                    return response
            except BaseException:
                response.relay.close()
                await _close_async(response)
                raise
            await _close_async(response)

    def is_sending(self, request: ModelRequest) -> bool:
        """One client often sends through another, as httpx does through aiohttp in LiteLLM."""
        same_body = request.body is not None and request.body == self._outgoing.body
        return self._is_under_way and (same_body or request.url == self._outgoing.url)

    def passes_again(self, client: str) -> None:
        """urllib3 tries again by calling itself."""
        if client == self._client == "urllib3" and self._call:
            self._call.start_over()

    def _begin(self) -> WireCall | None:
        with _reaching_the_agent():
            self._join_replay(self._endpoint.format.operation)
            self._rewrite()
            call = self._sdk_call.retried_call(self._request) if self._sdk_call else None
            is_model_call = self._endpoint.format.operation not in SIDE_OPERATIONS
            if call is None:
                hosted_tools: list[str] = []
                with suppress_internal_errors:
                    hosted_tools = list(dict.fromkeys(self._endpoint.format().hosted_tools(self._document)))
                model_guards.before_model_call(hosted_tools, counts=is_model_call and not is_already_counted())
            self._checks_reply = is_model_call and model_guards.checks_replies()
        self._outgoing = self._request
        with suppress_internal_errors:
            if self._endpoint.format in (Chat, Completions):
                self._outgoing = stream_usage.asking_for_usage(self._request, self._document) or self._request
        with suppress_internal_errors:
            if call:
                call.start_over()
            self._call = call or WireCall(self._endpoint, self._request, self._document)
            if self._request != self.as_written or is_signed_as(self._request):
                self._call.rewritten()
        return self._call

    def _join_replay(self, operation: str) -> None:
        if replay := current_replay():
            self._interceptor = ReplayInterceptor(replay, operation)

    def _rewrite(self) -> None:
        if self._interceptor:
            self._request = self._interceptor.rewrite(self._request)
        if self._request != self.as_written:
            self._endpoint, self._document = _recognize(self._request) or (self._endpoint, self._document)

    def _changed(self) -> ModelRequest | None:
        return None if self._outgoing == self.as_written else self._outgoing

    @contextmanager
    def _attempt(self, call: WireCall) -> Iterator[Response | None]:
        """Gives a recorded response, if there is one."""
        with _reaching_the_agent(call):
            answer = self._interceptor.answer(self._outgoing) if self._interceptor else None
        if answer:
            call.replayed(answer.duration_ms)
        sending, context = _sending.set(self), attach(call.context)
        self._is_under_way = True
        try:
            headers = {**dict(answer.headers), "content-type": answer.content_type} if answer else {}
            yield Response(answer.status, headers, list(answer.chunks), is_decoded=True) if answer else None
        except BaseException as error:
            self._fail(call, error)
            raise
        finally:
            self._is_under_way = False
            detach(context)
            _sending.reset(sending)

    def _read(self, call: WireCall, response: Response) -> ReplyReader:
        # Nothing in `ended` may refer to the response, or a stream that the agent drops would never be collected.
        status, sent = response.status, self._outgoing
        headers = {name.lower(): value for name, value in response.headers.items()}
        recorder = self._interceptor if response.original is not None else None
        asked_for_usage = sent is not self._request

        def ended(error: BaseException | None, is_whole: bool) -> None:
            if error and status < 300:
                self._fail(call, error)
            elif status < 300:
                call.end()
            if (
                status >= 300
                and asked_for_usage
                and stream_usage.may_be_refusal(sent.url, status, b"".join(reader.kept))
            ):
                return  # it is sent again without our addition, and that reply counts
            if recorder and is_whole:
                billing = tuple(item for item in headers.items() if item[0].startswith(_BILLING_HEADERS))
                recorder.record(sent, ModelResponse(status, headers.get("content-type", ""), reader.kept, billing))

        reader = ReplyReader(
            call,
            headers,
            ended,
            is_decoded=response.is_decoded,
            hide_usage=asked_for_usage,
            keep=bool(recorder) or status >= 300,
        )
        response.relay = Relay(response.body, reader)
        response.stale_headers = _STALE_HEADERS if reader.changes_body else ()
        return reader

    def _holds(self, response: Response) -> bool:
        return self._checks_reply or response.status >= 300 or isinstance(response.body, list)

    def _accept(self, call: WireCall, response: Response, reader: ReplyReader) -> bool:
        """False if the request is to be sent again, as the program wrote it."""
        if response.status >= 300:
            asked_for_usage = self._outgoing is not self._request and response.original is not None
            if asked_for_usage and stream_usage.may_be_refusal(
                self._request.url, response.status, b"".join(reader.kept)
            ):
                self._outgoing, self._withdrew_usage = self._request, True
                call.start_over(is_retry=False)
                return False
            call.api.reply.error = str(response.status)
            self._fail(call, None)
            return True
        if self._withdrew_usage:
            stream_usage.remember_refusal(self._request.url)
        if self._checks_reply:
            with _reaching_the_agent():
                model_guards.check_reply(call.api.asked_tools())
        return True

    def _fail(self, call: WireCall, error: BaseException | None) -> None:
        if self._sdk_call and self._sdk_call.is_open:
            self._sdk_call.attempt_failed(call, error)
        else:
            call.end(error)


class _FetchExchange(HttpExchange):
    """Asks for the result of a call that was admitted before, so no limit refuses it."""

    def __init__(self, client: str, request: ModelRequest, queued: WireCall) -> None:
        super().__init__(client, request, endpoints.Endpoint(type(queued.api), "", None), {})
        self._call = Fetch(queued, request)

    def _begin(self) -> WireCall | None:
        with _reaching_the_agent():
            self._join_replay(UNREAD_REQUEST)
        self._checks_reply = model_guards.checks_replies()
        return self._call


class _ServiceExchange(HttpExchange):
    """Any other request to a provider during a replay, such as for moderation. Offline it must not go out either."""

    def __init__(self, client: str, request: ModelRequest) -> None:
        super().__init__(client, request, endpoints.Endpoint(Unread, "", None), {})
        self._call = Unbilled(request)

    def _begin(self) -> WireCall | None:
        with _reaching_the_agent():
            self._join_replay(UNREAD_REQUEST)
        return self._call

    def _fail(self, call: WireCall, error: BaseException | None) -> None:
        pass


@contextmanager
def _reaching_the_agent(call: WireCall | None = None) -> Iterator[None]:
    """For a limit or a replay, whose refusals are meant."""
    try:
        yield
    except Exception as error:
        if call:
            call.end(error)
        raise_past_sdk(error)


async def _close_async(response: Response) -> None:
    if inspect.isawaitable(closing := response.close()):
        await closing


def _provider_at(host: str) -> str | None:
    sdk_call = current_sdk_call()
    return provider_at(host) or (sdk_call.provider_at(host) if sdk_call else None)


def _recognize(request: ModelRequest) -> tuple[endpoints.Endpoint, Json] | None:
    address = urlsplit(request.url)
    document = as_dict(request.body.decode(errors="replace")) if request.body else {}
    endpoint = endpoints.recognize(address.path, document, _provider_at(address.hostname or ""))
    return (endpoint, document) if endpoint else None


def _request(method: str, url: str, headers: Mapping[str, str], body: object) -> ModelRequest:
    address = urlsplit(url)
    content = body.encode(errors="replace") if isinstance(body, str) else body
    content = bytes(content) if isinstance(content, bytes | bytearray | memoryview) else None
    if encoding := headers.get("content-encoding"):
        try:
            content = content and decompressor(encoding)(content)
        except Exception:  # Each library has its own error for a damaged body.
            content = None
    is_signed = (
        not _SIGNATURE_HEADERS.isdisjoint(headers)
        or "signature=" in (headers.get("authorization", "") + address.query).lower()
    )
    plain_url = urlunsplit((address.scheme, address.netloc.rpartition("@")[2], address.path, "", ""))
    return ModelRequest(method, plain_url, content, is_signed or bool(encoding) or content is None)


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)
