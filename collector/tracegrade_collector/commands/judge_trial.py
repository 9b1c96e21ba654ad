"""Runs a judge over reviewed tasks, on the machine of whoever asks, with their key."""

from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

from tracegrade._shared.collector_client import Client, CollectorError
from tracegrade._shared.errors import TracegradeError
from tracegrade_collector.analysis.outcome.accuracy import accuracy
from tracegrade_collector.analysis.outcome.fields import Accuracy
from tracegrade_collector.store.reviews.outcomes import ReviewedTask
from tracegrade_scorers.checks.judge.verdicts import Judge
from tracegrade_scorers.checks.selection import Selector
from tracegrade_scorers.config.judge import JudgeConfig
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.config.ready_criteria import READY_CRITERIA, ready_name
from tracegrade_scorers.config.scoring import ScorerEntry
from tracegrade_scorers.grading.grade import grade
from tracegrade_scorers.model.run import Run
from tracegrade_scorers.model.score import Score
from tracegrade_scorers.reading.assembly.assemble import read_run
from tracegrade_scorers.replay.collector_requests import fetch_trace

_AT_ONCE = 4


class Trial(Accuracy):
    criterion: str
    model: str
    calls: int
    cached: int
    cost: float | None
    reasons: dict[str, str | None]  # the judge's, by the trace id of each disagreement
    unanswered: int  # tasks on which the judge was asked, and gave no verdict
    left_out: dict[str, int]  # by cause


def candidate(config: Config, name: str | None, criterion: str | None, model: str | None) -> tuple[ScorerEntry, Config]:
    """The judge to try, and the config to try it with."""
    judges = {entry.name or "": entry for entry in config.scorers if entry.judge}
    if name is None and criterion is None and len(judges) == 1:
        (name,) = judges
    known = ", ".join({**judges, **READY_CRITERIA})
    if name and name not in judges and not (criterion or ready_name(name)):
        raise TracegradeError(f"there is no judge '{name}'. Known: {known}. Give your own words with --criterion")
    if not (name or criterion) or (criterion is not None and not criterion.strip()):
        raise TracegradeError(f"give a --criterion, or name one of: {known}")
    if name and name in judges:
        entry = judges[name].model_copy(update={"judge": criterion} if criterion else {})
    else:
        entry = ScorerEntry(name=name or "trial", judge=criterion or name, level="task", max_cost_per_day=0)
    if model:
        settings = config.judge.model_copy(update={"model": model}) if config.judge else JudgeConfig(model=model)
        config = config.model_copy(update={"judge": settings})
    if config.judge is None:
        raise TracegradeError("no model is named. Give --model, or a [judge] section in tracegrade.toml")
    return entry, config


def try_judge(
    client: Client, tasks: Sequence[Mapping[str, Any]], entry: ScorerEntry, config: Config, max_cost: float | None
) -> Trial:
    """The judge keeps its scope but not its `rate`. One that judges each turn fails a task if it fails any turn."""
    judge, selector, criterion = Judge(config, max_cost), Selector(entry), entry.judge or ""

    def verdict(task: Mapping[str, Any]) -> Score | str:
        """Or why the judge was not asked."""
        runs = [run for trace_id in task["trace_ids"] if (run := _run(client, trace_id, config))]
        if len(runs) < len(task["trace_ids"]):
            return "the spans are no longer kept, or are too large to be read"
        parts = (grade(part, config) for part in ([runs] if entry.level == "task" else [[run] for run in runs]))
        scores = [judge.verdict(criterion, graded) for graded in parts if selector.covers(graded)]
        worst = min(scores, key=lambda score: (False, None, True).index(score.passed), default=None)
        return worst or "outside the judge's scope"

    with closing(judge.client), ThreadPoolExecutor(_AT_ONCE) as pool:
        try:
            results = list(pool.map(verdict, tasks))
        finally:
            pool.shutdown(cancel_futures=True)  # after Ctrl-C nothing more is paid for
    scored = [(task, score) for task, score in zip(tasks, results, strict=True) if isinstance(score, Score)]
    given = [(task, score) for task, score in scored if score.passed is not None]
    unanswered = [score.reason or "no verdict" for _, score in scored if score.passed is None]
    return {
        "criterion": criterion,
        "model": judge.client.settings.model,
        **accuracy(
            (ReviewedTask(task["trace_id"], task["trace_ids"], not task["passed"], task["weight"]), not score.passed)
            for task, score in given
        ),
        "calls": judge.client.calls,
        "cached": judge.cache_hits,
        "cost": judge.client.spent,
        "reasons": {task["trace_id"]: score.reason for task, score in given if score.passed != task["passed"]},
        "unanswered": len(unanswered),
        "left_out": dict(Counter([*unanswered, *(cause for cause in results if isinstance(cause, str))])),
    }


def _run(client: Client, trace_id: str, config: Config) -> Run | None:
    try:
        trace = fetch_trace(client, trace_id)
    except CollectorError as error:
        if error.status == 413:
            return None
        raise
    return read_run(trace, config) if trace.spans else None
