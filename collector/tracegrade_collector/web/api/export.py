"""Runs as files."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain
from operator import itemgetter

from fastapi import APIRouter
from fastapi.responses import StreamingResponse

from tracegrade_collector.store.queries.runs import all_runs
from tracegrade_collector.store.results.records import StoredRunRecord
from tracegrade_collector.store.results.rows import COST_COLUMNS, NAMES, cost_values
from tracegrade_collector.web.api.records import FAULTS, json_bytes
from tracegrade_collector.web.api.runs import Filter
from tracegrade_collector.web.app_state import InjectedState

router = APIRouter(tags=["runs"], responses=FAULTS)

_COLUMNS = (
    *("started_at", "trace_id", *NAMES, "input", "output", "error", "metadata", "complete", "ok", "duration_ms"),
    *("llm_calls", "path", "flags", "input_tokens", "cached_input_tokens", "output_tokens", "retries"),
    *("identical_retries", "repeated_calls", "loops", "human_interventions", "weight", "scores"),
)
_column_values = itemgetter(*_COLUMNS)
# Some spreadsheets read full-width signs as formulas too, and skip leading blanks.
_FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f]*[=+\-@＝＋－＠]")


class _Csv(StreamingResponse):
    media_type = "text/csv"


class _JsonLines(StreamingResponse):
    media_type = "application/x-ndjson"


@router.get("/api/runs.csv", response_class=_Csv, status_code=200)
def runs_as_csv(state: InjectedState, where: Filter) -> _Csv:
    """Every match, in order of arrival. An unknown value is empty; a text that looks like a formula begins with `'`."""
    header = _csv([[*_COLUMNS, *COST_COLUMNS]])
    batches = (_csv(list(map(_cells, batch))) for batch in all_runs(state.database, where))
    return _Csv(chain(["\ufeff".encode(), header], _started(batches)), headers=_saved_as("runs.csv"))


@router.get("/api/runs.jsonl", response_class=_JsonLines, status_code=200)
def runs_as_json_lines(state: InjectedState, where: Filter) -> _JsonLines:
    """Every match, in order of arrival: one record of `GET /api/runs` a line."""
    batches = (b"".join(json_bytes(run) + b"\n" for run in batch) for batch in all_runs(state.database, where))
    return _JsonLines(_started(batches), headers=_saved_as("runs.jsonl"))


def _started(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Runs the first query now, while its failure can still be an error status."""
    return chain([next(pieces, b"")], pieces)


def _saved_as(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}


def _cells(record: StoredRunRecord) -> list[object]:
    return [_cell(value) for value in (*_column_values(record), *cost_values(record["cost"]))]


def _cell(value: object) -> object:
    if isinstance(value, bool | list | dict):
        return json_bytes(value).decode()
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _csv(rows: list[list[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode(errors="replace")
