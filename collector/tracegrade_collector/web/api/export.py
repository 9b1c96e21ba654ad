"""Runs and spend as files."""

from collections.abc import Iterator
from itertools import chain
from typing import Annotated, Any

from fastapi import APIRouter, Depends
from fastapi.responses import StreamingResponse

from tracegrade_collector.analysis.fields import SpendReport
from tracegrade_collector.store.queries.run_columns import run_columns
from tracegrade_collector.store.queries.runs import RETRIES_IN_TASK, all_runs, waste_in_task
from tracegrade_collector.store.results.rows import COST_COLUMNS, NAMES
from tracegrade_collector.web.api.analysis import cost
from tracegrade_collector.web.api.csv_files import (
    BYTE_ORDER_MARK,
    CsvResponse,
    csv_bytes,
    csv_file,
    csv_of_columns,
    saved_as,
)
from tracegrade_collector.web.api.records import FAULTS, json_bytes
from tracegrade_collector.web.api.scope import Filter
from tracegrade_collector.web.app_state import InjectedState

router = APIRouter(tags=["runs"], responses=FAULTS)

_COLUMNS = (
    *("started_at", "trace_id", *NAMES, "input", "output", "error", "metadata", "complete", "ok", "duration_ms"),
    *("llm_calls", "path", "flags", "input_tokens", "cached_input_tokens", "output_tokens", "retries"),
    *("identical_retries", "repeated_calls", "loops", "human_interventions", "weight", "scores"),
)
_FOR_SUMS = ("waste_in_task", "retries_in_task", "weighted_cost", "weighted_waste")
_AMOUNTS = "waste_list.amount"
_READ = [name for name in (*_COLUMNS, *COST_COLUMNS, _AMOUNTS, RETRIES_IN_TASK, "signals") if name != "scores"]


class _JsonLines(StreamingResponse):
    media_type = "application/x-ndjson"


@router.get("/api/runs.csv", response_class=CsvResponse, status_code=200)
def runs_as_csv(state: InjectedState, where: Filter) -> CsvResponse:
    """Every match, in order of arrival. An unknown value is empty; a text that looks like a formula begins with `'`."""
    header = csv_bytes([[*_COLUMNS, *COST_COLUMNS, *_FOR_SUMS, "signals"]])
    batches = map(_lines, run_columns(state.database, where, _READ))
    return CsvResponse(chain([BYTE_ORDER_MARK, header], _started(batches)), headers=saved_as("runs.csv"))


@router.get("/api/runs.jsonl", response_class=_JsonLines, status_code=200)
def runs_as_json_lines(state: InjectedState, where: Filter) -> _JsonLines:
    """Every match, in order of arrival: one record of `GET /api/runs` a line."""
    batches = (b"".join(json_bytes(run.record) + b"\n" for run in batch) for batch in all_runs(state.database, where))
    return _JsonLines(_started(batches), headers=saved_as("runs.jsonl"))


@router.get("/api/cost.csv", response_class=CsvResponse, status_code=200)
def cost_as_csv(report: Annotated[SpendReport, Depends(cost)]) -> CsvResponse:
    """The rows of `GET /api/cost`, with a column for each grouping. There is no row of totals."""
    tokens = ("input_tokens", "cached_input_tokens", "output_tokens")
    figures = [*report["total"], "failed_calls", *tokens]
    rows = [[*row["names"].values(), *map(dict(row).get, figures)] for row in report["rows"]]
    return csv_file("cost.csv", [[*report["by"].split(","), *figures], *rows])


def _started(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Runs the first query now, while its failure can still be an error status."""
    return chain([next(pieces, b"")], pieces)


def _lines(stored: dict[str, list[Any]]) -> bytes:
    weights, priced = stored["weight"], stored["cost_priced"]
    wastes = list(map(waste_in_task, stored["cost_total"], priced, stored[_AMOUNTS]))
    costs = [
        None if waste is None else weight * cost for weight, cost, waste in zip(weights, priced, wastes, strict=True)
    ]
    weighted = [None if waste is None else weight * waste for weight, waste in zip(weights, wastes, strict=True)]
    columns = [stored[name] for name in (*_COLUMNS, *COST_COLUMNS)]
    return csv_of_columns([*columns, wastes, stored[RETRIES_IN_TASK], costs, weighted, stored["signals"]])
