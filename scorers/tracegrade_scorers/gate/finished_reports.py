"""A `report.json` of any release, as far as comparing it needs."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, NonNegativeFloat, NonNegativeInt, PositiveInt, ValidationError, model_validator

from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.text_files import read_text
from tracegrade_scorers.gate.report_fields import DurationChange
from tracegrade_scorers.statistics.formulas import chance_of_rise, mean
from tracegrade_scorers.suite.documents import faults_of


class _Path(BaseModel):
    path: list[str]


class _Cost(BaseModel):
    total: float | None = None


class _Failure(BaseModel):
    trace_id: str | None = None
    reasons: list[str] = []


class FinishedCase(BaseModel):
    """What a comparison needs of a case."""

    id: str
    runs: PositiveInt
    successes: NonNegativeInt
    fingerprint: str | None = None
    loops: int = 0
    duration_ms: NonNegativeFloat | None = None
    duration_variance: NonNegativeFloat | None = None
    cost: _Cost = _Cost()
    paths: list[_Path] = []
    failures: list[_Failure] = []

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.successes > self.runs:
            raise ValueError("more successes than runs")
        return self

    @property
    def success_rate(self) -> float:
        return self.successes / self.runs


class _Signal(BaseModel):
    rate: float | None = None


class _Judge(BaseModel):
    cost: float | None = None


class _Cassettes(BaseModel):
    misses: list[Any] = []


class _Spend(BaseModel):
    live_calls: int = 0
    replayed_calls: int = 0
    usd: float | None = None


class FinishedReport(BaseModel):
    cases: list[FinishedCase]
    scenarios: list[FinishedCase] = []
    passed: bool = False
    verdict: str | None = None
    reason: str = ""
    partial: bool = False
    narrowed: bool = False
    metrics: dict[str, Any] = {}
    models: list[str] = []
    signals: dict[str, _Signal] = {}
    judge: _Judge | None = None
    cassettes: _Cassettes | None = None
    spend: _Spend = _Spend()

    @property
    def tasks(self) -> list[FinishedCase]:
        return self.cases + self.scenarios

    @property
    def is_undecided(self) -> bool:
        """It counts runs as failed that say nothing of the agent, as when a request had no recording."""
        return bool(self.cassettes and self.cassettes.misses) or (self.verdict == "inconclusive" and not self.partial)


def load_report(source: Path | Mapping[str, object]) -> FinishedReport:
    """From the file, its folder or its contents."""
    if isinstance(source, Path) and source.is_dir():
        source = source / "report.json"
    try:
        return FinishedReport.model_validate(json.loads(read_text(source)) if isinstance(source, Path) else source)
    except (ValueError, RecursionError) as error:
        name = source if isinstance(source, Path) else "the baseline"
        cause = next(faults_of(error, "")) if isinstance(error, ValidationError) else error
        raise TracegradeError(f"{name}: not a report.json of 'tracegrade eval' ({cause})") from None


def duration_change(pairs: Sequence[tuple[FinishedCase, FinishedCase]]) -> DurationChange:
    """Of the mean over cases, each against itself. The p-value is two-sided."""
    before, after = (mean(pair[side].duration_ms for pair in pairs) for side in (0, 1))
    if before is None or after is None:
        return {"before": before, "after": after, "change": None, "p_value": None}
    noise = [(case.duration_variance, case.runs) for pair in pairs for case in pair]
    rise = chance_of_rise((after - before) * len(pairs), noise)
    p_value = None if rise is None else 2 * min(rise, 1 - rise)
    return {"before": before, "after": after, "change": after / before - 1 if before else None, "p_value": p_value}
