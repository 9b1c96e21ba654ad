"""The tool door: the span of a tool call, and the question that it asks a replay.

Several layers may see one call: a framework's tool around a decorated function, or around an MCP client's call. The
outermost has the span, and the first to ask the replay may get a stub. The others can only be refused.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

from opentelemetry.context import Context, create_key, get_current, get_value, set_value
from opentelemetry.trace import NonRecordingSpan, Span, get_current_span

from tracegrade._shared import attribute_names
from tracegrade._shared.attribute_names import ARGUMENTS, CALL_ID, OPERATION, RESULT, SCOPE
from tracegrade._shared.caseless import caseless
from tracegrade._shared.interception import Stubbed, StubbedError, ToolRefused, current_replay, intercept
from tracegrade._shared.json_values import result_form
from tracegrade._shared.otel_internals import set_plain_attributes
from tracegrade._tracing import implicit_runs
from tracegrade._tracing.content import digest, policy, sign_checks
from tracegrade._tracing.error_guard import note_fault
from tracegrade._tracing.operations import Operation, Rerouted
from tracegrade._tracing.tracer import is_pause, mark_reported_failure, scope_of, tracer

# An attribute of a function that `@tool` has wrapped: the tool's name.
DECORATED_AS = "_tracegrade_tool"

_CALL = create_key("tracegrade.tool_call")
_SPAN_PREFIX = "execute_tool "


@dataclass(frozen=True, slots=True)
class Outcome:
    """What a tool gave, out of the form in which its framework returns it."""

    result: object
    failed: bool = False
    pending: bool = False


def _raise(error: Exception) -> NoReturn:
    raise error


@dataclass(slots=True)
class ToolUse:
    """What one layer knows of a call."""

    name: str  # as the model knows it
    arguments: object
    call_id: str | None = None
    aliases: tuple[str, ...] = ()  # other names by which a stub or the config may know it
    facts: Mapping[str, object] = field(default_factory=dict)  # attributes of the span
    asks: bool = True  # False where a layer further in is sure to ask the replay
    steers: bool = False  # the framework's own tool, which only hands over or ends the run, and is never withheld
    answers: bool = False  # it steers by taking the model's answer
    adopts_span: bool = False  # if another library has opened a span for this call, that one records it
    may_be_prefixed: bool = False  # outer layers may have put a server's name before `name`
    outcome: Callable[[Any], Outcome] = Outcome
    # A stub's result, and a stub's error or a refusal, in the form that this layer returns or raises.
    as_result: Callable[[Any], object] = lambda result: result
    as_error: Callable[[Exception], object] = _raise


class ToolCall(Operation):
    def __init__(self, use: ToolUse, layer: object) -> None:
        """Never raises, so that a fault in tracing cannot let a tool past a replay.

        `layer` tells this place in the code from others. When a call comes by the same place again, it is a new call.
        """
        self.use = use
        self._layer = layer
        self._outer: ToolCall | None = None
        self._asked_as: str | None = None
        self._is_open = True
        self._owns_span = False
        context = get_current()
        current = get_current_span(context)
        try:
            span = self._shared_span(current, context)
            if span is None:
                context = implicit_runs.parent_for_tool(use.name, use.arguments) or context
                span = current = tracer().start_span(_SPAN_PREFIX + use.name, context)
                self._owns_span = True
            if span.is_recording():
                self._describe(span, get_current_span(context))
        except Exception as fault:
            note_fault(fault)
            span = current if self._owns_span else NonRecordingSpan(current.get_span_context())
        super().__init__(current, set_value(_CALL, self, context))
        self.span = span

    def stub(self) -> Stubbed | Rerouted | None:
        return self.ask() if self.use.asks else None

    def ask(self) -> Stubbed | None:
        """What the replay gives in place of this call. It may raise."""
        if self.use.steers or current_replay() is None:
            return None
        try:
            stubbed = self._intercept()
        except (StubbedError, ToolRefused) as error:
            self.span.set_attribute(attribute_names.STUBBED, True)
            return Stubbed(self.use.as_error(error))
        if stubbed is None:
            return None
        self.span.set_attribute(attribute_names.STUBBED, True)
        return Stubbed(self.use.as_result(stubbed.result))

    def returned(self, result: Any) -> None:
        outcome = self.use.outcome(result)
        if outcome.pending:
            return self.paused()
        result = result_form(outcome.result)
        if outcome.failed:
            mark_reported_failure(self.span, "tool_error", result)
        attributes: dict[str, str] = {}
        policy.record(attributes, RESULT, attribute_names.RESULT_DIGEST, result)
        if attribute_names.RESULT_DIGEST in attributes:
            attributes[attribute_names.SIGN_CHECKS] = sign_checks(result)
        set_plain_attributes(self.span, attributes)

    def failed(self, error: BaseException) -> None:
        super().failed(error)
        if not policy.capture:
            self.span.set_attribute(attribute_names.RESULT_DIGEST, digest(error))

    def paused(self) -> None:
        self.span.set_attribute(attribute_names.PENDING, True)

    def finish(self, result: object = None, error: BaseException | None = None) -> None:
        self._is_open = False
        if self._owns_span:
            super().finish(result, error)
        elif error is not None and is_pause(error) and self.span.is_recording():
            self.paused()

    def _shared_span(self, current: Span, context: Context) -> Span | None:
        """The span that an outer layer, or another library, has opened for this very call."""
        outer = get_value(_CALL, context)
        if isinstance(outer, ToolCall):
            if outer._is_open and self._repeats(outer._layers()):
                self._outer = outer
                return outer.span
            if get_current_span(outer.context) is current:
                return None
        return current if self.use.adopts_span and self._is_named_by(current) else None

    def _layers(self) -> list["ToolCall"]:
        """From the outermost to this one."""
        return [*self._outer._layers(), self] if self._outer else [self]

    def _repeats(self, layers: list["ToolCall"]) -> bool:
        if any(each._layer == self._layer for each in layers):
            return False
        if self.use.call_id and (call_id := layers[0].use.call_id):
            return self.use.call_id == call_id
        return any(self._goes_by(name) for each in layers for name in (each.use.name, *each.use.aliases))

    def _goes_by(self, name: str) -> bool:
        own = self.use.name
        return name == own or name in self.use.aliases or (self.use.may_be_prefixed and name.endswith(own))

    def _is_named_by(self, span: Span) -> bool:
        name = getattr(span, "name", "")
        return name.startswith(_SPAN_PREFIX) and self._goes_by(name.removeprefix(_SPAN_PREFIX))

    def _describe(self, span: Span, parent: Span) -> None:
        use = self.use
        attributes: dict[str, Any] = dict(use.facts)
        if use.steers:
            attributes[attribute_names.STEERS] = True
        if use.answers:
            attributes[attribute_names.ANSWERS] = True
        if use.call_id:
            attributes[CALL_ID] = str(use.call_id)
        if self._owns_span:
            attributes[OPERATION], attributes["gen_ai.tool.name"] = "execute_tool", use.name
            if not use.call_id and (call_id := self._id_on(parent)):
                attributes[CALL_ID] = call_id
            # Written out now, because the tool may change its arguments.
            try:
                policy.record(attributes, ARGUMENTS, attribute_names.ARGUMENTS_DIGEST, use.arguments)
            except Exception as fault:
                note_fault(fault)
        set_plain_attributes(span, attributes)

    def _id_on(self, parent: Span) -> object:
        """A framework's own span for this call may have the id that its tool method is not given."""
        is_theirs = self._is_named_by(parent) and scope_of(parent) != SCOPE
        return getattr(parent, "attributes", {}).get(CALL_ID) if is_theirs else None

    def _intercept(self) -> Stubbed | None:
        layers = self._layers()
        names = list(dict.fromkeys(name for each in layers for name in (each.use.name, *each.use.aliases)))
        side_effects = any(attribute_names.SIDE_EFFECTS in each.use.facts for each in layers)
        given = self.use.arguments
        arguments = given if isinstance(given, Mapping) else {"input": given}
        asked = [each._asked_as for each in layers[:-1] if each._asked_as]
        # A stub or the config may know the tool by any of its names.
        others = [name for name in names if caseless(name) not in map(caseless, asked or names[:1])]
        replay = current_replay()
        protected = replay.protected(others if asked else names, or_stubbed=True) if replay and others else []
        if asked and not protected:
            return intercept(asked[0], arguments, side_effects, nested=True)
        self._asked_as = (protected or names)[0]
        if self._asked_as != names[0]:
            self.span.set_attribute(attribute_names.ASKED_AS, self._asked_as)
        return intercept(self._asked_as, arguments, side_effects)


def is_in_tool_call() -> bool:
    """Whether the nearest agent is running a tool."""
    return get_value(_CALL) is not None


def outside_tool_calls() -> Context:
    """The current context for an agent, whose calls are its own even if a tool of the same name runs it."""
    return set_value(_CALL, None) if is_in_tool_call() else get_current()


def note_pending(use: ToolUse) -> None:
    """Record a call that a framework holds back before it comes to the tool."""
    use.outcome = lambda _: Outcome(None, pending=True)
    ToolCall(use, layer=object()).finish()
