"""Facts about a run that only the application knows."""

import math
import re
import time
from numbers import Real
from typing import Any

from opentelemetry.trace import Span, get_tracer_provider

from tracegrade._export import provider
from tracegrade._shared import attribute_names
from tracegrade._shared.attribute_names import SCOPE
from tracegrade._tracing import implicit_runs
from tracegrade._tracing.content import policy
from tracegrade._tracing.error_guard import suppress_internal_errors, warn_once
from tracegrade._tracing.tracer import tracer


def human_intervention(reason: str) -> None:
    """Note that a person had to step in during the current run."""
    with suppress_internal_errors:
        attributes = {"reason": policy.text(reason)} if policy.capture else {}
        if not _add_event(implicit_runs.current_span(), attribute_names.HUMAN_INTERVENTION_EVENT, attributes):
            warn_once("intervention", "human_intervention() was called outside a traced run, and is not recorded")


def score(name: str, value: float | bool | str, *, reason: str | None = None, trace_id: str | None = None) -> None:
    """Attach a verdict (a number, pass or fail, or a label) to the current run, or to the run with `trace_id`."""
    with suppress_internal_errors:
        attributes: dict[str, Any] = {"gen_ai.evaluation.name": policy.text(name)}
        if isinstance(value, str):
            attributes["gen_ai.evaluation.score.label"] = policy.text(value)
        elif (isinstance(value, Real) or hasattr(value, "__float__")) and math.isfinite(value):
            attributes["gen_ai.evaluation.score.value"] = float(value)
            if type(value).__name__ in ("bool", "bool_"):
                attributes["gen_ai.evaluation.score.label"] = "pass" if value else "fail"
        else:
            warn_once("score value", f"score({name!r}) takes a finite number, a boolean or a label; not recorded")
            return
        if reason is not None and policy.capture:
            attributes["gen_ai.evaluation.explanation"] = policy.text(reason)
        if trace_id is None:
            if not _add_event(implicit_runs.current_span(), attribute_names.EVALUATION_EVENT, attributes):
                warn_once("score", f"score({name!r}) was called outside a traced run: give it the run's trace_id")
        elif re.fullmatch("[0-9a-fA-F]{32}", str(trace_id)) and int(trace_id, 16):
            _send_verdict(int(trace_id, 16), attributes)
        else:
            warn_once("score id", f"score({name!r}): trace_id must be 32 hexadecimal digits; not recorded")


def _add_event(span: Span, name: str, attributes: dict[str, Any]) -> bool:
    if span.is_recording():
        span.add_event(name, attributes)
    elif span.get_span_context().is_valid:
        # The parent is remote or has ended, so the event needs a span of its own.
        with tracer().start_span(name) as carrier:
            carrier.add_event(name, attributes)
    else:
        return False
    return True


def _send_verdict(trace_id: int, attributes: dict[str, Any]) -> None:
    """A run that has ended takes no more events, so its verdict travels as a log record."""
    if provider.processor is None:
        warn_once("verdict", "score(..., trace_id=...) needs tracegrade.init() first; not recorded")
        return
    from opentelemetry.sdk.resources import Resource

    from tracegrade._shared.otlp_encoding import LogEvent

    resource = getattr(get_tracer_provider(), "resource", Resource.get_empty())
    verdict = LogEvent(attribute_names.EVALUATION_EVENT, time.time_ns(), trace_id, attributes, resource, SCOPE)
    provider.processor.send_verdict(verdict)
