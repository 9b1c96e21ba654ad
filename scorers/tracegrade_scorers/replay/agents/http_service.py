"""An agent that is an HTTP service."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from urllib.parse import quote

import httpx

from tracegrade._shared.collector_address import url_from_environment
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.interception import ENVIRONMENT_SWITCH, PROTECTION_KEY, STUBS_URL_KEY
from tracegrade._shared.known_signs import SIGNS_KEY, signs_for_agent
from tracegrade._shared.model_requests import is_json_lines, own_traffic
from tracegrade._shared.protection import Protection
from tracegrade_scorers.model.span import Trace
from tracegrade_scorers.replay.agents.base import MAX_ANSWER_SIZE, AgentFailed, AgentRequest
from tracegrade_scorers.replay.agents.http_answers import PLACEHOLDER, answer_in, filled, streamed_answer
from tracegrade_scorers.replay.agents.receiver import Receiver
from tracegrade_scorers.replay.collector_requests import connect, fetch_trace
from tracegrade_scorers.replay.spans_to_run import whole_run_span
from tracegrade_scorers.time_limit import TimedOut, TimeLimiter

_FIELDS = ("input", "history", "session_id", "context", "messages")
_WANTS_A_FIELD = re.compile(r"\b(?:missing|required)\b", re.IGNORECASE)
_MAX_BAGGAGE_ENTRY = 4000  # the W3C propagator drops a longer one
_QUIET_SECONDS = 0.05
_WAIT_AFTER_FAILURE_SECONDS = 1.0


@dataclass(frozen=True)
class RemoteOptions:
    headers: dict[str, str] = field(default_factory=dict)
    body: str | None = None
    answer_path: str | None = None
    listen: str | None = None
    spans_from: str | None = None
    span_wait: float = 15.0


class HttpAgent:
    def __init__(self, url: str, options: RemoteOptions, limiter: TimeLimiter) -> None:
        self._url = url
        self._options = options
        self._limiter = limiter
        self._template = None if options.body is None else _template(options.body)
        self._collector = connect(options.spans_from) if options.spans_from else None
        try:
            self._receiver = Receiver(options.listen or ("0" if options.spans_from else "4318"))
        except TracegradeError:
            if options.listen or self._collector or not (usual := url_from_environment()):
                raise
            # Most likely that collector has the port, and so gets the spans.
            self._collector, self._receiver = connect(usual), Receiver("0")
        self._http = httpx.Client(headers=options.headers, limits=httpx.Limits(max_connections=None))
        self._has_answered = False
        self._has_traced = False

    def ask(self, request: AgentRequest, timeout: float) -> str:
        run_url = self._receiver.expect(request)
        baggage = request.baggage
        if len(quote(baggage.get(PROTECTION_KEY, ""), safe="")) > _MAX_BAGGAGE_ENTRY:
            baggage[PROTECTION_KEY] = Protection(everything=True).to_text()
        if request.stubs.needs_asking:
            baggage[STUBS_URL_KEY] = f"{run_url}/stubs"
        if signs := signs_for_agent():
            baggage[SIGNS_KEY] = signs
        marks = ",".join(f"{key}={quote(value, safe='')}" for key, value in baggage.items())
        try:
            return self._limiter.call(lambda: self._post(request, marks, timeout), timeout)
        except httpx.TimeoutException:
            raise TimedOut(timeout) from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            if not self._has_answered and isinstance(error, httpx.ConnectError | httpx.InvalidURL):
                raise TracegradeError(f"the agent at {self._url} cannot be reached: {error}") from None
            raise AgentFailed(f"the service broke off: {error}") from None

    def trace_of(self, request: AgentRequest, answered: bool) -> Trace:
        """Spans come in batches, after the answer. Wait until they form a whole tree and no more are coming."""
        inbox = self._receiver.inboxes[request.trace_id]
        started = time.monotonic()
        patience = self._options.span_wait if answered else min(self._options.span_wait, _WAIT_AFTER_FAILURE_SECONDS)
        try:
            while time.monotonic() - started < patience:
                if self._collector:
                    fetched = fetch_trace(self._collector, request.trace_id)
                    if len(fetched.spans) != len(inbox.trace.spans):
                        inbox.trace, inbox.last_arrival = fetched, time.monotonic()
                quiet = time.monotonic() - inbox.last_arrival >= _QUIET_SECONDS
                if quiet and _is_whole(inbox.trace, request, came_after_answer=inbox.last_arrival > started):
                    break
                time.sleep(0.1 if self._collector else 0.01)
        finally:
            del self._receiver.inboxes[request.trace_id]
        self._has_traced = self._has_traced or bool(inbox.trace.spans)
        if answered and not inbox.trace.spans and (trace := self._trace_in_usual_collector(request)):
            return trace
        if answered and not self._has_traced:
            raise TracegradeError(self._why_no_spans())
        return inbox.trace

    def notes(self, has_conversations: bool) -> Iterator[str]:
        named = set(PLACEHOLDER.findall(self._options.body or ""))
        if has_conversations and named and not named & {"history", "messages", "session_id"}:
            yield "--body has no {{history}}, {{messages}} or {{session_id}}, so earlier messages were not sent."

    def why_unsent(self, field: str) -> str | None:
        named = set(PLACEHOLDER.findall(self._options.body or ""))
        is_sent = not named or field in named or (field == "history" and "messages" in named)
        return None if is_sent else f"--body has no {{{{{field}}}}}"

    def close(self) -> None:
        self._receiver.close()
        self._http.close()
        if self._collector:
            self._collector.close()

    def _post(self, request: AgentRequest, marks: str, timeout: float) -> str:
        body = request.fields
        if self._template is not None:
            messages = [*request.history, {"role": "user", "content": request.input}]
            body = filled(self._template, body | {"messages": messages})
        own = self._http.headers.get("baggage")
        headers = request.propagation | {"baggage": f"{own},{marks}" if own else marks}
        deadline, text = time.monotonic() + timeout, ""
        with (
            own_traffic(),
            self._http.stream("POST", self._url, json=body, headers=headers, timeout=timeout) as response,
        ):
            for piece in response.iter_text():
                text += piece
                if time.monotonic() > deadline or len(text) > MAX_ANSWER_SIZE:
                    raise AgentFailed("the answer does not end")
        if not response.is_success:
            complaint = f"HTTP {response.status_code}: {text[:300]}"
            if not self._has_answered and (response.is_redirect or response.status_code in (401, 403, 404, 405)):
                raise TracegradeError(f"the agent at {self._url} answered {complaint}")
            if not self._has_answered and response.status_code in (400, 422) and _WANTS_A_FIELD.search(text):
                advice = 'Give the request that it takes, as in --body \'{"message": "{{input}}"}\'.'
                raise TracegradeError(f"the agent at {self._url} answered {complaint}\n{advice}")
            raise AgentFailed(complaint)
        self._has_answered = True
        kind = response.headers.get("content-type", "")
        if "event-stream" in kind or is_json_lines(kind):
            return streamed_answer(text, self._options.answer_path, "event-stream" in kind)
        return answer_in(text, self._options.answer_path)

    def _trace_in_usual_collector(self, request: AgentRequest) -> Trace | None:
        """No span came here. If the collector at TRACEGRADE_URL has them, later runs fetch theirs from it too."""
        if self._options.spans_from or not (usual := url_from_environment()):
            return None
        with suppress(TracegradeError), ExitStack() as stack:
            collector = stack.enter_context(connect(usual))
            if (trace := fetch_trace(collector, request.trace_id)).spans:
                if self._collector is None:
                    self._collector = collector
                    stack.pop_all()
                return trace
        return None

    def _why_no_spans(self) -> str:
        lead = f"the agent answered, but no span of its run came within {self._options.span_wait:g} s"
        if self._receiver.unclaimed_spans:
            return f"{lead}. Other spans did: the service must continue the trace in the request's traceparent header."
        endpoint = self._options.spans_from or self._receiver.url
        return f"{lead}. Start the service with {ENVIRONMENT_SWITCH}=1 OTEL_EXPORTER_OTLP_ENDPOINT={endpoint}"


def _is_whole(trace: Trace, request: AgentRequest, came_after_answer: bool) -> bool:
    spans = list(trace.spans)
    known = {request.span_id, *(span.span_id for span in spans)}
    if not spans or any(span.parent_id not in known for span in spans):
        return False
    return came_after_answer or whole_run_span(spans, request.span_id) is not None


def _template(text: str) -> object:
    try:
        template = json.loads(text)
    except ValueError as error:
        raise TracegradeError(f"--body is not JSON: {error}") from None
    names = set(PLACEHOLDER.findall(text))
    if names - set(_FIELDS) or not names & {"input", "messages"}:
        raise TracegradeError('--body needs "{{input}}" or "{{messages}}", and knows only ' + ", ".join(_FIELDS))
    return template
