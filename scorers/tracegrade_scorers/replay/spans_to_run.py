"""Reads the trace of one replayed message as a run, and tells a provider's outage from the agent's own failure."""

import re
from collections.abc import Sequence

from tracegrade._shared import attribute_names
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.model.run import Run, UserMessage
from tracegrade_scorers.model.span import Span, Trace
from tracegrade_scorers.reading.assembly.assemble import read_run
from tracegrade_scorers.replay.agents.base import AgentRequest

_OUTAGE = re.compile(
    r"(?<![\w.,])(?:429|50[0234]|529)(?![\w]|[.,]\d)(?! tokens)|rate.?limit|overloaded|unavailable|internal.?server"
    r"|bad.?gateway|connect(?:ion)?.?(?:error|refused|reset)|time.?out|timed.out",
    re.IGNORECASE,
)
_REFUSAL = re.compile(r"^40[13]\b|(?:code|status|HTTP|Error)\W{1,3}40[13]\b|AuthenticationError|PermissionDeniedError")
_PROVIDER_SDKS = ("openai", "anthropic", "litellm", "groq", "mistralai", "cohere", "google.genai")


def whole_run_span(spans: Sequence[Span], parent_id: str) -> Span | None:
    """The agent's or the server's own span around the whole run, if there is one."""
    tops = [span for span in spans if span.parent_id in (parent_id, "")]
    if len({span.span_id for span in tops}) != 1:
        return None
    top = tops[0]
    return top if top.kind == "Server" or top.attributes.get("gen_ai.operation.name") == "invoke_agent" else None


def run_of(trace: Trace, request: AgentRequest, start_ns: int, end_ns: int, config: Config) -> Run:
    if top := whole_run_span(trace.spans, request.span_id):
        top.remote_parent = True
    elif trace.spans:
        for span in trace.spans:
            span.parent_id, span.remote_parent = span.parent_id or request.span_id, False
        resource = trace.spans[0].resource
        given = {attribute_names.INPUT: request.input}
        trace.spans.append(Span(request.trace_id, request.span_id, "", "replay", start_ns, end_ns, given, resource))
    run = read_run(trace, config) if trace.spans else None
    if run is None:
        # With no model or tool call it is not a run in production, but it may have a human intervention.
        events = [event for span in trace.spans for event in span.events]
        asked = [e.attributes.get("reason", "") for e in events if e.name == attribute_names.HUMAN_INTERVENTION_EVENT]
        run = Run(request.trace_id, [], interventions=asked, ok=top is None or top.status != "Error")
    if not any(type(step) is UserMessage for step in run.steps):
        run.steps.insert(0, UserMessage(request.input))
    run.input, run.start_ns, run.duration_ms = request.input, start_ns, (end_ns - start_ns) / 1e6
    return run


def refusal_in(run: Run) -> str | None:
    """How the provider refused the agent's key, for model calls that did not pass the door."""
    found = (_REFUSAL.search(call.error or "") for call in run.model_calls if not call.ok)
    return next((refusal[0] for refusal in found if refusal), None)


def with_recorded_waits(trace: Trace) -> int:
    """Move the spans to where they would be had each replayed call taken its recorded time. Gives the time added."""
    waits = [
        (span.end_ns, max(0, int(float(recorded) * 1e6) - (span.end_ns - span.start_ns)))
        for span in trace.spans
        if (recorded := span.attributes.get(attribute_names.RECORDED_MS))
    ]
    for span in trace.spans if waits else ():
        span.start_ns += sum(wait for end, wait in waits if end <= span.start_ns)
        span.end_ns += sum(wait for end, wait in waits if end <= span.end_ns)
    return sum(wait for _, wait in waits)


def outage_in(run: Run, error: BaseException | None) -> str | None:
    """The provider's error, if the run's last model call failed because the provider was down or overloaded."""
    calls = run.model_calls
    if calls and not calls[-1].ok and _OUTAGE.search(f"{calls[-1].error} {run.error}"):
        return calls[-1].error or run.error
    for _ in range(10):
        if error is None:
            break
        status = getattr(error, "status_code", None)
        down = status == 429 or status >= 500 if isinstance(status, int) else _OUTAGE.search(type(error).__name__)
        if down and type(error).__module__.startswith(_PROVIDER_SDKS):
            return f"{type(error).__name__}: {error}"
        error = error.__cause__
    return None
