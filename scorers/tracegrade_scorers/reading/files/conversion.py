"""What the readers of other tools' records share in turning them into spans."""

import hashlib
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tracegrade._shared import attribute_names as names
from tracegrade._shared.usage_attributes import attribute_of
from tracegrade._shared.values import as_amount, as_text
from tracegrade_scorers.model.span import Event, LogRecord, Span, attribute_text

INPUT_TOKENS, OUTPUT_TOKENS = attribute_of("input"), attribute_of("output")
TOTAL_TOKENS = "gen_ai.usage.total_tokens"


@dataclass(frozen=True, slots=True)
class Notice:
    """Something in a file that cannot be read as it was meant. The user is told of each `kind` once."""

    kind: str
    example: str = ""


Record = Span | LogRecord | Notice


class SpanWriter:
    """Builds one trace from steps that have no ids of their own. The first span is the root."""

    def __init__(self, trace_id: str, resource: Mapping[str, object], start_ns: int) -> None:
        self.spans: list[Span] = []
        self.now = start_ns
        self._trace_id = trace_id
        self._resource = present(resource)

    def add(
        self, name: str, attributes: Mapping[str, object], end: int = 0, parent: Span | None = None, start: int = 0
    ) -> Span:
        """Without a start it follows the span before, by a nanosecond, which keeps the order."""
        start = start or self.now + bool(self.spans)
        self.now = max(start, end)
        span_id = f"{len(self.spans) + 1:016x}"
        parent_id = (parent or self.spans[0]).span_id if self.spans else ""
        span = Span(self._trace_id, span_id, parent_id, name, start, self.now, present(attributes), self._resource)
        self.spans.append(span)
        return span

    def add_tool(
        self, name: str, call_id: object, arguments: object, parent: Span | None = None, start: int = 0, end: int = 0
    ) -> Span:
        attributes = {
            names.OPERATION: "execute_tool",
            "gen_ai.tool.name": name,
            names.CALL_ID: call_id,
            names.ARGUMENTS: None if arguments is None else as_text(arguments),
        }
        return self.add(f"execute_tool {name}", attributes, end, parent, start)

    def add_agent(self, name: object, parent: Span | None = None, start: int = 0) -> Span:
        return self.add("invoke_agent", {names.OPERATION: "invoke_agent", "gen_ai.agent.name": name}, 0, parent, start)


def present(attributes: Mapping[str, object]) -> dict[str, str]:
    return {key: attribute_text(value) for key, value in attributes.items() if value is not None}


def set_attributes(span: Span, attributes: Mapping[str, object]) -> None:
    span.attributes = {**span.attributes, **present(attributes)}


def metadata_attributes(metadata: Mapping[str, object]) -> dict[str, object]:
    return {names.METADATA_PREFIX + key: value for key, value in metadata.items()}


def stable_id(value: object, digits: int) -> str:
    """Another tool's id as one of ours: itself if it has the digits, so that users can find it, or else its digest."""
    if value is None or value == "":
        return ""
    text = attribute_text(value).strip()
    plain = text.lower().replace("-", "")
    if re.fullmatch("[0-9a-f]+", plain) and len(plain) in (16, 32):
        if len(plain) == digits and plain.strip("0"):
            return plain
        text = plain
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=digits // 2).hexdigest()


def stated(value: object, field: str) -> float | None:
    """A count or a cost. One that cannot be read is refused, since we would put another in its place."""
    if value is None or value == "" or (isinstance(value, float) and math.isnan(value)):
        return None
    if (amount := as_amount(value)) is None:
        raise ValueError(f"{field} is {repr(value)[:40]}, which is not a number of zero or more, such as 1234.5")
    return amount


def token_attributes(source: Mapping[str, Any], **fields: str) -> dict[str, float]:
    """`fields` gives the source's name for each count of `Usage`, and for the `total` and the `cost`."""
    own_names = {"total": TOTAL_TOKENS, "cost": names.BILLED}
    return {
        own_names.get(kind) or attribute_of(kind): amount
        for kind, field in fields.items()
        if (amount := stated(source.get(field), field)) is not None
    }


def meet_totals(calls: Sequence[Span], totals: Mapping[str, float]) -> bool:
    """Shares out what the totals have beyond the calls' own figures, and says whether there was any.

    It goes to the calls that state no such figure, or else to all. Cost goes by tokens, and tokens go evenly.
    """
    shared = False
    for key in sorted(totals, key=lambda key: key == names.BILLED):
        rest = totals[key] - sum(_figure(call, key) for call in calls)
        if not calls or rest < 1e-6:
            continue
        shared = True
        takers = [call for call in calls if key not in call.attributes] or calls
        weights = [_figure(call, INPUT_TOKENS) + _figure(call, OUTPUT_TOKENS) or 1 for call in takers]
        whole, (even, spare) = sum(weights), divmod(int(rest), len(takers))
        for place, (call, weight) in enumerate(zip(takers, weights, strict=True)):
            share = rest * weight / whole if key == names.BILLED else even + (place < spare)
            set_attributes(call, {key: _figure(call, key) + share})
    return shared


SHARED_TOTALS = "states totals beyond those of its steps. The rest is shared among the model calls, as an estimate"


def _figure(call: Span, key: str) -> float:
    return float(call.attributes.get(key, 0))


def score_event(name: object, time_ns: int, value: object, label: object = None, reason: object = None) -> Event:
    """A value that is no number becomes the label."""
    if isinstance(value, bool):
        value, label = float(value), label or value
    elif value is not None and not isinstance(value, int | float):
        try:
            value = float(attribute_text(value))
        except ValueError:
            value, label = None, label or value
    attributes = {
        "gen_ai.evaluation.name": name,
        "gen_ai.evaluation.score.value": value,
        "gen_ai.evaluation.score.label": label,
        "gen_ai.evaluation.explanation": reason,
    }
    return Event(names.EVALUATION_EVENT, time_ns, present(attributes))


def score_log(event: Event, trace_id: str, span_id: str = "") -> LogRecord:
    """For a score that is exported apart from its trace."""
    return LogRecord(trace_id, span_id, event.time_ns, event.name, "", event.attributes, {})
