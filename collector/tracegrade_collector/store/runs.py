"""Finds stored runs, and gives them as run records."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import orjson

from tracegrade_collector.store.arrivals import Arrived
from tracegrade_collector.store.database import Database, instant, literal, literals
from tracegrade_collector.store.results import FIGURES, NAMES, TEXTS, Row, run_rows_of
from tracegrade_collector.store.verdicts import verdicts_of

_SEARCHED = "[trace_id, ifNull(input, ''), ifNull(output, ''), ifNull(error, ''), session_id, user, tenant, agent]"


@dataclass(frozen=True, kw_only=True)
class RunFilter:
    """All that is given must hold. `condition()` fits the `runs` and `tasks` views too."""

    names: Mapping[str, str] = field(default_factory=dict)  # by a column of NAMES
    ok: bool | None = None
    flags: Sequence[str] = ()
    tools: Sequence[str] = ()
    path: Sequence[str] | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)
    text: str | None = None
    since_ms: int | None = None
    until_ms: int | None = None

    def condition(self) -> str:
        parts = [f"{name} = {literal(self.names[name])}" for name in NAMES if name in self.names]
        parts += [f"has(flags, {literal(flag)})" for flag in self.flags]
        parts += [f"has(path, {literal(tool)})" for tool in self.tools]
        parts += [f"metadata[{literal(key)}] = {literal(value)}" for key, value in self.metadata.items()]
        if self.ok is not None:
            parts.append(f"ok = {int(self.ok)}")
        if self.path is not None:
            parts.append(f"path = CAST({literals(self.path)} AS Array(String))")
        if self.text:
            texts = f"arrayConcat({_SEARCHED}, path, mapValues(metadata))"
            parts.append(f"arrayExists(text -> positionCaseInsensitiveUTF8(text, {literal(self.text)}) > 0, {texts})")
        if self.since_ms is not None:
            parts.append(f"started_at >= {instant(self.since_ms)}")
        if self.until_ms is not None:
            parts.append(f"started_at < {instant(self.until_ms)}")
        return " AND ".join(parts) or "1"


def list_runs(database: Database, where: RunFilter, order: str, limit: int, offset: int) -> tuple[list[Row], int]:
    """One page and the number of all matches. `order` is SQL. Only the page's rows are read whole."""
    matches = f"FROM run_rows FINAL WHERE outcome = 'run' AND {where.condition()}"
    total = database.rows(f"SELECT count() {matches}")[0][0]
    keys = database.rows(
        f"""SELECT trace_id, toUnixTimestamp64Milli(first_arrived_at) {matches}
        ORDER BY {order} NULLS LAST, trace_id LIMIT {limit} OFFSET {offset}"""
    )
    records = get_runs(database, [Arrived(trace_id, [stamp], True, 0, 0, 0, []) for trace_id, stamp in keys])
    return [records[trace_id] for trace_id, _ in keys if trace_id in records], total


def get_runs(database: Database, arrived: Sequence[Arrived]) -> dict[str, Row]:
    """By trace id. Input, output, error and arguments are previews."""
    if not arrived:
        return {}
    rows = database.records(
        f"SELECT * FROM run_rows WHERE {run_rows_of(arrived)} ORDER BY revision DESC LIMIT 1 BY trace_id"
    )
    verdicts = verdicts_of(database, [trace.trace_id for trace in arrived])
    return {row["trace_id"]: _record(row, verdicts[row["trace_id"]]) for row in rows if row["outcome"] == "run"}


def _record(row: Row, verdicts: dict[str, Any]) -> Row:
    scores = {s["name"]: {key: s[key] for key in ("value", "passed", "reason")} for s in row["score_list"]}
    return {
        **orjson.loads(row["details"]),
        **{name: row[name] or None for name in NAMES},
        **{name: row[name] for name in (*FIGURES, *TEXTS, "started_at", "weight")},
        "actions": [
            {"tool": s["tool"], "arguments": _parsed(s["arguments"]), "ok": s["ok"], "agent": s["step_agent"] or None}
            for s in row["step_list"]
            if s["kind"] == "tool"
        ],
        "cost": {name.removeprefix("cost_"): value for name, value in row.items() if name.startswith("cost_")},
        "scores": scores | verdicts,
    }


def _parsed(arguments: str | None) -> object:
    return arguments if arguments is None or arguments.endswith("…") else orjson.loads(arguments)


def recent_counts(database: Database, since_ms: int, cursor: int) -> dict[str, int]:
    """Of what arrived since then; `unseen` is the traces that arrived after the scoring loop's cursor."""
    since = instant(since_ms)
    outcomes = dict(
        map(
            tuple,
            database.rows(f"SELECT outcome, count() FROM run_rows FINAL WHERE first_arrived_at >= {since} GROUP BY 1"),
        )
    )
    spans, traces, unseen = database.rows(
        f"""SELECT (SELECT count() FROM span_rows FINAL WHERE ArrivedAt >= {since}),
            uniqIf(TraceId, Spans > 0 AND ArrivedAt >= {since}), uniqIf(TraceId, ArrivedAt > {instant(cursor)})
        FROM arrivals WHERE ArrivedAt >= {since}"""
    )[0]
    return {**outcomes, "spans": spans, "traces": traces, "unseen": unseen}
