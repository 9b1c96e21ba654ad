"""The replay as one Python call."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tracegrade._shared.config_file import plain_key
from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.checks.custom import ScoreFunction, Scorer, scorer
from tracegrade_scorers.config.loading import load_config
from tracegrade_scorers.gate.report import Report
from tracegrade_scorers.replay.cassettes.folder import CassetteOptions
from tracegrade_scorers.replay.session import Options, replay
from tracegrade_scorers.suite.documents import faults_of
from tracegrade_scorers.suite.loading import load_suite, suite_of
from tracegrade_scorers.suite.model import DEFAULT_LIMITS, Thresholds

_THRESHOLD_OF = {
    "action_accuracy": "minAccuracy",
    "accuracy": "minAccuracy",
    "reliability": "minReliability",
    "cost_per_task": "maxCostPerTask",
    "scenario_success_rate": "minScenarioSuccessRate",
    "human_interventions_per_scenario": "maxHumanInterventionsPerScenario",
}
Location = str | os.PathLike[str]


def evaluate(
    agent: object,
    cases: Location | Iterable[Any],
    metric: str | None = None,
    threshold: float | None = None,
    *,
    thresholds: Mapping[str, object] | None = None,
    iterations: int = Options.iterations,
    concurrency: int = Options.concurrency,
    timeout: float = Options.timeout,
    scorers: Sequence[ScoreFunction] = (),
    baseline: Location | Report | None = None,
    budget: float | None = None,
    adaptive: bool = False,
    allow_side_effects: bool = False,
    config: Location | None = None,
    out: Location | None = None,
    model: str | None = None,
    cassettes: Location | None = None,
    offline: bool = False,
    refresh: bool = False,
    prune: bool = False,
) -> Report:
    """Replay golden cases against an agent and say whether it may ship.

    `agent` is a callable, an object with `.run`, or what `--agent` takes. `cases` is a suite's path, or cases and
    scenarios as dicts. `metric` and `threshold` set one gate, and `thresholds` several, in place of the suite's own.
    Report files and runs are saved only if `out` names a folder. Bad input raises `TracegradeError`.
    """
    if isinstance(cases, str | os.PathLike):
        suite = load_suite(Path(cases))
    else:
        suite = suite_of([cases] if isinstance(cases, Mapping) else cases)
    if stated := _stated(metric, threshold, thresholds):
        suite = replace(suite, thresholds=stated)
    options = Options(
        iterations,
        concurrency,
        timeout,
        budget,
        adaptive,
        baseline.data if isinstance(baseline, Report) else Path(baseline) if baseline else None,
        [one if isinstance(one, Scorer) else scorer(one) for one in scorers],
        allow_side_effects,
        model=model,
        out=None if out is None else Path(out),
        cassettes=CassetteOptions(None if cassettes is None else Path(cassettes), offline, refresh, prune),
    )
    report = replay(agent, suite, load_config(Path(config) if config else None), options)
    if out is not None:
        from tracegrade_scorers.reports.files import write_reports

        write_reports(report.data, Path(out))
    return report


def _stated(metric: str | None, threshold: float | None, thresholds: Mapping[str, object] | None) -> Thresholds | None:
    stated = dict(thresholds or {})
    if metric is not None or threshold is not None:
        key = {plain_key(name): key for name, key in _THRESHOLD_OF.items()}.get(plain_key(metric or "accuracy"))
        if key is None:
            raise TracegradeError(f"there is no metric '{metric}'. Choose from {', '.join(_THRESHOLD_OF)}.")
        stated[key] = DEFAULT_LIMITS[key] if threshold is None else threshold
    try:
        return Thresholds.model_validate(stated) if stated else None
    except ValidationError as error:
        raise TracegradeError("; ".join(faults_of(error, "thresholds"))) from None
