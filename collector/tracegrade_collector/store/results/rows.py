"""Graded runs and conversations to rows."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter, itemgetter
from typing import NamedTuple, cast

import orjson

from tracegrade._shared.usage import Usage
from tracegrade_collector.common.dimensions import HOSTED_PREFIX
from tracegrade_collector.store.engine.database import Database, instant, literal, literals, time_text
from tracegrade_collector.store.results.columns import (
    SCORE_FIELDS,
    STEP_FIELDS,
    CostColumns,
    GradedRow,
    Outcome,
    ScoreRow,
    SideRow,
    SignalColumns,
    StepRow,
)
from tracegrade_collector.store.spans.arrivals import Arrived
from tracegrade_scorers.grading.record import run_record
from tracegrade_scorers.model.graded import Cost, Graded, SideCharge
from tracegrade_scorers.model.record import RunRecord
from tracegrade_scorers.model.run import EARLIEST_REAL_NS, ModelCall, UserMessage
from tracegrade_scorers.model.score import Score
from tracegrade_scorers.model.signal import Signal, SignalName

PREVIEW = 200  # characters; the full text stays in the spans
NAMES = ("service", "agent", "version", "environment", "session_id", "user", "tenant")  # '' where unknown

COST_COLUMNS = tuple(f"cost_{name}" for name in Cost.__slots__)
cost_values = attrgetter(*Cost.__slots__)
score_values = itemgetter(*SCORE_FIELDS)
_cost_cells = itemgetter(*COST_COLUMNS)
_step_values = itemgetter(*STEP_FIELDS)
_side_values = itemgetter(*SideRow.__annotations__)
_NO_USAGE = Usage()


class Stored(NamedTuple):
    """What an earlier scoring left of a trace."""

    first_arrived: int
    last_arrived: int
    revision: int
    outcome: Outcome
    service: str
    session_id: str
    tenant: str
    weight: float
    spans: int

    @property
    def conversation(self) -> tuple[str, str, str]:
        return self.service, self.session_id, self.tenant


def stored_traces(database: Database, arrived: Collection[Arrived]) -> dict[str, Stored]:
    if not arrived:
        return {}
    rows = database.rows(
        f"""SELECT trace_id, toUnixTimestamp64Milli(first_arrived_at), toUnixTimestamp64Milli(last_arrived_at),
            revision, outcome, service, session_id, tenant, weight, spans
        FROM run_rows WHERE {run_rows_of(arrived)} ORDER BY revision SETTINGS use_skip_indexes = 0"""
    )
    return {trace_id: Stored(*fields) for trace_id, *fields in rows}


def not_yet_scored(arrived: Iterable[Arrived], stored: Mapping[str, Stored]) -> list[Arrived]:
    """Those that have no row, or have had an arrival since it was written."""
    return [one for one in arrived if one.trace_id not in stored or stored[one.trace_id].last_arrived < one.stamps[-1]]


def run_rows_of(arrived: Collection[Arrived]) -> str:
    """The condition that finds these traces in `run_rows` by its key."""
    stamps = {stamp for trace in arrived for stamp in trace.stamps}
    return f"""first_arrived_at BETWEEN {instant(min(stamps))} AND {instant(max(stamps))}
        AND toUnixTimestamp64Milli(first_arrived_at) IN {literals(stamps)}
        AND trace_id IN {literals(trace.trace_id for trace in arrived)}"""


def insert_line(
    columns: Mapping[str, object], first_arrived: int, outcome: Outcome, earlier_revision: int = 0
) -> bytes:
    """A row as JSON. One with no start time of its own starts when it arrived."""
    at = time_text(first_arrived * 10**6)
    revision = max(time.time_ns(), earlier_revision + 1)
    key = {"first_arrived_at": at, "outcome": outcome, "revision": revision}
    return orjson.dumps({**columns, **key, "started_at": columns.get("started_at") or at})


def insert_columns(row: GradedRow) -> dict[str, object]:
    """Steps, scores and signals are inserted as tuples, which the engine reads much faster than objects."""
    steps, sides = list(map(_step_values, row["step_list"])), list(map(_side_values, row["side_list"]))
    return {**row, **signal_cells(row), "step_list": steps, "side_list": sides}


def score_cells(scores: Mapping[str, Score]) -> dict[str, object]:
    return {"score_list": [score_values(score_row(name, score)) for name, score in scores.items()]}


def signal_cells(row: SignalColumns) -> dict[str, object]:
    signal_list = [tuple(signal.values()) for signal in row["signal_list"]]
    return {"signals": row["signals"], "unchecked_signals": row["unchecked_signals"], "signal_list": signal_list}


def graded_row(graded: Graded, weight: float) -> GradedRow:
    """Without the scores, which are known only once the checks have run."""
    record = run_record(graded)
    return {
        "trace_id": record["trace_id"],
        "started_at": record["started_at"] if graded.runs[0].start_ns >= EARLIEST_REAL_NS else None,
        "service": record["service"] or "",
        "agent": record["agent"] or "",
        "version": record["version"] or "",
        "environment": record["environment"] or "",
        "session_id": record["session_id"] or "",
        "user": record["user"] or "",
        "tenant": record["tenant"] or "",
        "several_tenants": any(run.several_tenants for run in graded.runs),
        "several_services": any(run.several_services for run in graded.runs),
        "metadata": record["metadata"],
        "weight": weight,
        "complete": record["complete"],
        "ok": record["ok"],
        "error": preview(record["error"]),
        "input": preview(record["input"]),
        "output": preview(record["output"]),
        "duration_ms": record["duration_ms"],
        "spans": sum(run.span_count for run in graded.runs),
        "llm_calls": record["llm_calls"],
        "tool_calls": len(record["actions"]),
        "failed_tool_calls": sum(action["ok"] is False for action in record["actions"]),
        "input_tokens": record["input_tokens"],
        "cached_input_tokens": record["cached_input_tokens"],
        "output_tokens": record["output_tokens"],
        "path": record["path"],
        "retries": record["retries"],
        "identical_retries": record["identical_retries"],
        "repeated_calls": record["repeated_calls"],
        "loops": record["loops"],
        "human_interventions": record["human_interventions"],
        "flags": record["flags"],
        **signal_columns(graded.signals, graded.unchecked_signals),
        "details": _details(record),
        "step_list": list(_step_rows(graded)),
        "side_calls": sum([charge.calls for charge in graded.side_charges]),
        "side_list": list(map(_side_row, graded.side_charges)),
        **cast(CostColumns, dict(zip(COST_COLUMNS, cost_values(graded.cost), strict=True))),
    }


def _details(record: RunRecord) -> str:
    details: dict[str, object] = {"schema_version": record["schema_version"], "agents": record["agents"]}
    if hosted := [place for place, action in enumerate(record["actions"]) if action["hosted"]]:
        details["hosted_actions"] = hosted
    return orjson.dumps(details).decode()


def signal_columns(signals: Sequence[Signal], unchecked: Sequence[SignalName]) -> SignalColumns:
    names = list(dict.fromkeys([signal.name for signal in signals]))
    return {
        "signals": names,
        "unchecked_signals": [name for name in unchecked if name not in names],
        "signal_list": [
            {"name": each.name, "trace_id": each.trace_id, "span_id": each.span_id, "evidence": each.evidence}
            for each in signals
        ],
    }


def cost_of(row: CostColumns) -> Cost:
    return Cost(*_cost_cells(row))


def score_row(name: str, score: Score) -> ScoreRow:
    return {
        "name": name,
        "scorer_version": score.version,
        "value": score.value,
        "passed": score.passed,
        "reason": score.reason and score.reason[:2000].encode(errors="replace").decode(),
        "status": score.status,
        "source": score.source,
    }


def score_of(row: ScoreRow) -> Score:
    given = row["value"], row["passed"], row["reason"]
    return Score(*given, status=row["status"], source=row["source"], version=row["scorer_version"])


def preview(text: str | None) -> str | None:
    return text if text is None or len(text) <= PREVIEW else text[:PREVIEW] + "…"


def names_of(call: ModelCall | None) -> tuple[str, str]:
    """The model and its provider."""
    return (call.model or call.response_model or "", call.provider or "") if call else ("", "")


def _side_row(charge: SideCharge) -> SideRow:
    """Invoices give a hosted tool a line of its own, so it stands among the models under its own name."""
    model, provider = names_of(charge.call)
    return {
        "kind": charge.kind,
        "model": f"{HOSTED_PREFIX}{charge.tool}" if charge.tool else model,
        "provider": provider,
        "calls": charge.calls,
        "input_tokens": None if charge.tool else charge.call.usage.input,
        "cost": charge.cost,
    }


def _step_rows(graded: Graded) -> Iterator[StepRow]:
    turns = {run.trace_id: turn for turn, run in enumerate(graded.runs)}
    origin = graded.runs[0].start_ns
    for item in graded.steps:
        step = item.step
        if isinstance(step, UserMessage):
            continue
        call, action, usage = (
            (step, None, step.usage) if isinstance(step, ModelCall) else (step.asked_by, step, _NO_USAGE)
        )
        model, provider = names_of(call)
        timed = step.start_ns >= EARLIEST_REAL_NS and step.span_id
        yield {
            "turn": turns[item.trace_id],
            "kind": "tool" if action else "model",
            "span_id": step.span_id or "",
            "step_agent": step.agent or "",
            "tool": action.tool if action else "",
            "model": model,
            "provider": provider,
            "arguments": _arguments(action.arguments) if action else None,
            "ok": step.ok,
            "error": preview(step.error),
            "offset_ms": (step.start_ns - origin) / 1e6 if timed else None,
            "duration_ms": (step.end_ns - step.start_ns) / 1e6 if timed else None,
            "input_tokens": usage.input,
            "cached_input_tokens": usage.cached,
            "output_tokens": usage.output,
            "cost": item.cost,
            "waste": item.waste,
            "waste_kind": item.waste_kind or "",
            "retry": item.retry,
            "repeated": item.repeated,
            "redundant": item.redundant,
            "loop": item.loop,
        }


def _arguments(arguments: object) -> str | None:
    try:
        return None if arguments is None else preview(orjson.dumps(arguments).decode())
    except TypeError:  # too deep, or a number too large, for JSON
        return "…"


def arrived_after(arrived_ms: int, trace_id: str) -> str:
    """The condition for the rows that follow this one, in the order of the table's key."""
    at = instant(arrived_ms)
    return f"first_arrived_at >= {at} AND (first_arrived_at > {at} OR trace_id > {literal(trace_id)})"
