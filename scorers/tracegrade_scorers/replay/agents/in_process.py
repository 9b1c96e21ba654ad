"""An agent in this process: a callable or an object with `.run`; sync, async or streaming."""

import copy
import inspect
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import ExitStack, closing
from typing import Any

from opentelemetry import baggage, context, trace
from opentelemetry.sdk.trace import ReadableSpan

from tracegrade._shared import interception
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.otel_internals import attributes_of, events_of
from tracegrade._shared.service_name import default_service
from tracegrade._shared.tool_functions import named_functions, plain_function, wrap_named_functions
from tracegrade_scorers.checks.user_code import load_object
from tracegrade_scorers.grading.prices.price_list import load_list_prices
from tracegrade_scorers.model.span import Event, Span, Trace, attribute_text
from tracegrade_scorers.replay.agents.base import TRACE_STATE, AgentRequest, answer_text, text_in
from tracegrade_scorers.replay.agents.environment import in_environment
from tracegrade_scorers.replay.agents.event_loop import AgentLoops
from tracegrade_scorers.replay.agents.exits import surviving_exits
from tracegrade_scorers.replay.agents.frameworks import replayable
from tracegrade_scorers.replay.agents.receiver import Receiver
from tracegrade_scorers.replay.span_capture import capturing_spans
from tracegrade_scorers.time_limit import TimedOut, TimeLimiter

_EXTRAS = ("history", "session_id", "context")
_SAMPLED = trace.TraceFlags(trace.TraceFlags.SAMPLED)
_KINDS = {kind: kind.name.title() for kind in trace.SpanKind}
_STATUSES = {code: code.name.title() for code in trace.StatusCode}
_STATE = trace.TraceState([TRACE_STATE])


class PythonAgent:
    """A class is instantiated for each conversation; anything else is shared by all."""

    def __init__(self, agent: object, limiter: TimeLimiter, variables: Mapping[str, str]) -> None:
        self._stray_calls = 0
        self._limiter = limiter
        self._spans: dict[int, list[ReadableSpan]] = {}
        self._harness = default_service()
        with ExitStack() as stack:
            self._loops = stack.enter_context(closing(AgentLoops()))
            self._receiver = stack.enter_context(closing(Receiver("0")))  # for the agent's worker processes
            stack.callback(setattr, interception.host, "url", interception.host.url)
            interception.host.url = self._receiver.url
            stack.enter_context(in_environment(variables))
            stack.enter_context(surviving_exits())
            # Before the import, so that the agent's own `init()` exports nothing.
            stack.enter_context(capturing_spans(self._collect))
            self._agent: Any = replayable(load_object(agent) if isinstance(agent, str) else agent)
            _load_named_functions()
            load_list_prices()
            self._extras = _extras_taken(self._agent)
            # Calling it runs none of its code, and the loop has a time limit of its own.
            self._cannot_block = not isinstance(self._agent, type) and _is_plain_coroutine(_entry(self._agent))
            self._clean_up = stack.pop_all().close

    def ask(self, request: AgentRequest, timeout: float) -> str:
        parent = trace.SpanContext(int(request.trace_id, 16), int(request.span_id, 16), True, _SAMPLED, _STATE)
        self._spans[parent.trace_id] = []
        interception.local_runs[request.trace_id] = request.stubs
        self._receiver.expect(request)
        marked = context.Context()
        for key, value in request.baggage.items():
            marked = baggage.set_baggage(key, value, marked)
        token = context.attach(trace.set_span_in_context(trace.NonRecordingSpan(parent), marked))
        try:
            return self._answer(request, timeout)
        finally:
            context.detach(token)
            del interception.local_runs[request.trace_id]

    def trace_of(self, request: AgentRequest, answered: bool) -> Trace:
        spans = self._spans.pop(int(request.trace_id, 16))
        resource = _texts(spans[0].resource.attributes) if spans else {}
        if self._harness and resource.get("service.name") == self._harness:
            del resource["service.name"]  # it names the program that replays, not the agent
        from_workers = self._receiver.inboxes.pop(request.trace_id).trace.spans
        for span in from_workers:
            span.resource = resource
        return Trace([_span(span, request.trace_id, resource) for span in spans] + from_workers)

    def notes(self, has_conversations: bool) -> Iterator[str]:
        if stray := self._stray_calls:
            yield f"{stray} model or tool calls were outside every run, and are not counted: they lost their trace."
        if has_conversations and not (isinstance(self._agent, type) or {"history", "session_id"} & set(self._extras)):
            yield "The agent has no parameter named history or session_id, so it was not told of earlier messages."

    def why_unsent(self, field: str) -> str | None:
        return None if field in self._extras else f"it has no parameter named {field}"

    def close(self) -> None:
        self._clean_up()

    def _collect(self, span: ReadableSpan) -> None:
        if span.context and (spans := self._spans.get(span.context.trace_id)) is not None:
            spans.append(span)
        elif span.context and TRACE_STATE[0] not in span.context.trace_state:
            self._stray_calls += "gen_ai.operation.name" in (span.attributes or ())

    def _answer(self, request: AgentRequest, timeout: float) -> str:
        deadline = time.monotonic() + timeout
        answer = self._call(request) if self._cannot_block else self._limiter.call(lambda: self._call(request), timeout)
        if not isinstance(answer, str):
            answer = self._loops.run(_awaited(answer), request.stubs.task.id, max(deadline - time.monotonic(), 1e-3))
        if answer is None:
            raise TimedOut(timeout)
        return answer

    def _call(self, request: AgentRequest) -> object:
        """The answer, or what must be awaited for it."""
        agent = self._agent
        if isinstance(agent, type):
            agent = request.kept["agent"] = request.kept.get("agent") or agent()
        extras = {name: copy.deepcopy(getattr(request, name)) for name in self._extras}
        answer = _entry(agent)(request.input, **extras)
        is_ready = not (inspect.isawaitable(answer) or isinstance(answer, AsyncIterator))
        return _whole(answer) if is_ready else answer


def _load_named_functions() -> None:
    """A function that the config names and that does not exist is refused before the first run."""
    for tool, spec in named_functions().items():
        try:
            function = load_object(spec)
        except TracegradeError as error:
            raise TracegradeError(f"tools.{tool}.function: {error}") from error
        if plain_function(function, spec) is None:
            raise TracegradeError(f"tools.{tool}.function: {spec} is a {type(function).__name__}, not a function")
    wrap_named_functions()


async def _awaited(answer: object) -> str:
    if inspect.isawaitable(answer):
        answer = await answer
    if isinstance(answer, AsyncIterator):
        return "".join([text_in(chunk) or "" async for chunk in answer])
    return _whole(answer)


def _whole(answer: object) -> str:
    return "".join(text_in(chunk) or "" for chunk in answer) if isinstance(answer, Iterator) else answer_text(answer)


def _entry(agent: Any) -> Callable[..., Any]:
    run = getattr(agent, "run", None)
    entry: Callable[..., Any] = run if callable(run) else agent
    return entry


def _is_plain_coroutine(entry: Callable[..., Any]) -> bool:
    code = getattr(entry, "__code__", None)
    return code is not None and bool(code.co_flags & inspect.CO_COROUTINE)


def _extras_taken(agent: Any) -> tuple[str, ...]:
    is_class = isinstance(agent, type)
    entry = (getattr(agent, "run", None) or agent.__call__) if is_class else _entry(agent)
    if not callable(entry):
        raise TracegradeError(
            f"the agent is of type {type(agent).__name__}, which is not callable and has no run method. "
            "Name a function that takes the user's message and returns the answer."
        )
    try:
        signature = inspect.signature(entry)
    except ValueError:
        return ()
    positional = ["self", "message"] if is_class and inspect.isfunction(entry) else ["message"]
    extras = tuple(name for name in list(signature.parameters)[len(positional) :] if name in _EXTRAS)
    try:
        signature.bind(*positional, **dict.fromkeys(extras))
    except TypeError as error:
        raise TracegradeError(
            f"the agent cannot be called ({error}). It takes the user's message, and may name {', '.join(_EXTRAS)}."
        ) from None
    return extras


def _span(span: ReadableSpan, trace_id: str, resource: dict[str, str]) -> Span:
    scope, status, own, parent = span.instrumentation_scope, span.status, span.context, span.parent
    return Span(
        trace_id,
        f"{own.span_id:016x}" if own else "",
        f"{parent.span_id:016x}" if parent else "",
        span.name,
        span.start_time or 0,
        span.end_time or 0,
        _texts(attributes_of(span)),
        resource,
        _KINDS[span.kind],
        _STATUSES[status.status_code],
        status.description or "",
        scope.name if scope else "",
        (scope.version or "") if scope else "",
        bool(parent and parent.is_remote),
        tuple(Event(event.name, event.timestamp, _texts(event.attributes or {})) for event in events_of(span)),
    )


def _texts(attributes: Mapping[str, Any]) -> dict[str, str]:
    return {key: value if type(value) is str else attribute_text(value) for key, value in attributes.items()}
