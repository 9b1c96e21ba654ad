"""Turns the config into scorers and jobs for the scoring loop. What is not configured adds nothing."""

import logging
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import closing

from tracegrade_collector.alerts.thresholds import suite_thresholds
from tracegrade_collector.alerts.watcher import Watcher
from tracegrade_collector.alerts.webhook import webhook_url
from tracegrade_collector.common.settings import Settings
from tracegrade_collector.pipeline import judges
from tracegrade_collector.pipeline.background import LONGEST_WAIT_SECONDS, Lane, Results, live_score
from tracegrade_collector.pipeline.extensions import Extensions, Job, Scorer
from tracegrade_collector.pipeline.rescoring import BATCH, Rescorer
from tracegrade_collector.pipeline.scoring import TraceScorer
from tracegrade_collector.store.context import Context
from tracegrade_collector.store.results.pending import traces_left_pending
from tracegrade_collector.store.spans.arrivals import look_up
from tracegrade_collector.store.spans.rows import outlines
from tracegrade_scorers.checks.configured import ConfiguredScorers, OwnScorer
from tracegrade_scorers.checks.judge.verdicts import Judge
from tracegrade_scorers.checks.rules import RuleScorer
from tracegrade_scorers.checks.selection import Selector
from tracegrade_scorers.config.alerts import Alerts
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.config.scoring import GOLDEN_PATH
from tracegrade_scorers.model.graded import Graded
from tracegrade_scorers.suite.golden_paths import NearestPath
from tracegrade_scorers.suite.loading import load_suite

logger = logging.getLogger(__name__)

_SWEEP_SECONDS = 2 * LONGEST_WAIT_SECONDS


def check(settings: Settings, config: Config) -> None:
    webhook_url(config.alerts or Alerts())
    if settings.suite:
        load_suite(settings.suite)
    ConfiguredScorers(config).close()
    if any(entry.judge for entry in config.scorers):
        with closing(Judge(config, max_cost=0).client):
            pass


def add_production(context: Context, added: Extensions) -> None:
    config = context.config
    by_level = {"run": added.run_scorers, "task": added.task_scorers}
    for rule in map(RuleScorer, config.rules):
        by_level[rule.level].append(_inline(rule.name, rule.takes, rule))
    suite = load_suite(context.settings.suite) if context.settings.suite else None
    if suite:
        added.run_scorers.append(_inline(GOLDEN_PATH, Selector(GOLDEN_PATH, config.suite).takes, NearestPath(suite)))
    lanes = _lanes(context, added)
    for lane in lanes:
        by_level[lane.scorer.level].append(Scorer(lane.scorer.name, lane.submit))

    scorer = TraceScorer(context, added)

    def score_again(trace_ids: Collection[str]) -> int:
        with added.scoring:
            scorer.score_now(trace_ids)
        return len(outlines(context.database, look_up(context.database, trace_ids)))

    def has_room() -> bool:
        return all(lane.has_room for lane in lanes)

    added.jobs.append(Job("rescore", 1, Rescorer(context.database, score_again, has_room).run))
    if lanes:
        added.jobs.append(Job("pending_scores", _SWEEP_SECONDS, _sweeper(context, score_again, has_room)))
    alerts = config.alerts or Alerts()
    if config.alerts or suite or webhook_url(alerts) or any(rule.grave for rule in config.rules):
        watcher = Watcher(context, alerts, suite_thresholds(suite, config.suite) if suite else {})
        added.jobs.append(Job("alerts", alerts.every, watcher.run))


def _inline(name: str, takes: Callable[[Graded], bool], scorer: RuleScorer | NearestPath) -> Scorer:
    def score(batch: Sequence[Graded]) -> None:
        for graded in filter(takes, batch):
            graded.scores[name] = live_score(scorer.score(graded), scorer.version)

    return Scorer(name, score)


def _lanes(context: Context, added: Extensions) -> list[Lane]:
    if not context.config.scorers:
        return []
    results = added.resources.enter_context(closing(Results(context.database)))
    lanes = []
    for entry in context.config.scorers:
        if entry.judge:
            lane = Lane(judges.CappedJudge(entry, context), results, judges.THREADS)
        else:
            lane = Lane(own := OwnScorer(entry), results)
            if own.fault:
                logger.error("%s", own.fault)
        lanes.append(added.resources.enter_context(closing(lane)))
    return lanes


def _sweeper(
    context: Context, score_again: Callable[[Collection[str]], int], has_room: Callable[[], bool]
) -> Callable[[], None]:
    """The queues die with their process. What they held is still pending in the store, and is scored again."""
    started_ns = time.time_ns()

    def sweep() -> None:
        before_ns = max(started_ns, time.time_ns() - _SWEEP_SECONDS * 10**9)
        left = list(traces_left_pending(context.database, before_ns, 100_000))
        for start in range(0, len(left), BATCH):
            while not has_room():
                time.sleep(1)
            score_again(left[start : start + BATCH])

    return sweep
