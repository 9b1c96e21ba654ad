"""One model call, over all of its HTTP attempts, however the caller reads or drops the reply."""

import gc
import os
import time
from urllib.parse import urlsplit

from opentelemetry.context import get_current

from tracegrade._adapters.wire.endpoints import Endpoint
from tracegrade._adapters.wire.formats.base import Json, Unread
from tracegrade._adapters.wire.formats.prompt_parts import tool_definitions, uses_stored_prompt
from tracegrade._shared.attribute_names import STORED_PROMPT, UNREAD_REQUEST
from tracegrade._shared.model_requests import ModelRequest
from tracegrade._shared.semconv_messages import SemconvMessage
from tracegrade._tracing.error_guard import suppress_internal_errors
from tracegrade._tracing.model_calls import WireModelSpan

_MAX_QUEUED = 1000
# Their paths say whose prices apply. Other paths are left out, since some gateways take a key there.
_PRICED_BY_PATH = ("router.huggingface.co", "api.cloudflare.com", "databricks.com", "azuredatabricks.net")

_open: set["WireCall"] = set()
_queued: dict[str, "WireCall"] = {}  # by the id of the response that is still to be fetched


class WireCall:
    def __init__(self, endpoint: Endpoint, request: ModelRequest, document: Json) -> None:
        self.request = request
        self.api = endpoint.format()
        self.is_streaming = False
        self._retries = 0
        self._last_chunk: int | None = None
        address = urlsplit(request.url)
        settings: dict[str, object] = {"server.address": address.hostname, "server.port": address.port}
        if self.api.operation == UNREAD_REQUEST or (address.hostname or "").endswith(_PRICED_BY_PATH):
            settings["url.path"] = address.path
        prompt: list[SemconvMessage] = []
        with suppress_internal_errors:
            settings |= {f"gen_ai.request.{name}": value for name, value in self.api.settings(document).items()}
            prompt = self.api.prompt(document)
            if uses_stored_prompt(document):
                settings[STORED_PROMPT] = True
        self._span = WireModelSpan(
            endpoint.model, endpoint.provider, prompt, operation=self.api.operation, settings=settings
        )
        self.context = self._span.context
        if prompt and prompt[-1].get("role") != "tool":  # once a turn is enough, and they are long
            with suppress_internal_errors:
                self._span.offer(tool_definitions(document))
        _open.add(self)

    def start_over(self, *, is_retry: bool = True) -> None:
        """Forget what the last attempt brought."""
        self.api = type(self.api)()
        if is_retry:
            self._retries += 1
            self._span.retried(self._retries)

    def rewritten(self) -> None:
        self._span.rewritten()

    def replayed(self, recorded_ms: float) -> None:
        self._span.replayed(recorded_ms)

    def chunk(self, event: Json) -> None:
        if self in _open:
            if self._last_chunk is None:
                self._span.first_chunk()
            self._last_chunk = time.time_ns()
        self.api.read(event)

    def end(self, error: BaseException | None = None, *, dropped: bool = False) -> None:
        try:
            _open.remove(self)
        except KeyError:
            return
        with suppress_internal_errors:
            self.api.reply.messages = self.api.answer()
        with suppress_internal_errors:
            self._span.end(self.api.reply, error, self._last_chunk if dropped else None)
            if self.api.reply.is_queued and self.api.reply.id:
                _queued[self.api.reply.id] = self
                if len(_queued) > _MAX_QUEUED:
                    _queued.pop(next(iter(_queued)), None)


class Fetch(WireCall):
    """One look at a queued call. Only the first that finds it finished is recorded."""

    def __init__(self, queued: WireCall, request: ModelRequest) -> None:
        self.request, self.api, self.context = request, type(queued.api)(), get_current()
        self.is_streaming = False
        self._span, self._id, self._started = queued._span, queued.api.reply.id or "", time.time_ns()

    def start_over(self, *, is_retry: bool = True) -> None:
        self.api = type(self.api)()

    def end(self, error: BaseException | None = None, *, dropped: bool = False) -> None:
        reply = self.api.reply
        is_finished = reply.id and not reply.is_queued and (reply.usage.input is not None or reply.error)
        if is_finished and _queued.pop(self._id, None):
            with suppress_internal_errors:
                reply.messages = self.api.answer()
                self._span.fetched(reply, self._started)


class Unbilled(WireCall):
    """A request that is no model call, and so has no span."""

    def __init__(self, request: ModelRequest) -> None:
        self.request, self.api, self.context = request, Unread(), get_current()
        self.is_streaming = False

    def start_over(self, *, is_retry: bool = True) -> None:
        pass

    def replayed(self, recorded_ms: float) -> None:
        pass


def queued_call_at(path: str) -> WireCall | None:
    return _queued.get(path.rstrip("/").rpartition("/")[2]) if _queued else None


def end_dropped_calls() -> None:
    """The SDKs' streams hold reference cycles, so only a collection shows that one was dropped."""
    if any(call.is_streaming for call in list(_open)):
        gc.collect()


def end_open_calls() -> None:
    for call in list(_open):
        call.end(dropped=True)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open.clear)
