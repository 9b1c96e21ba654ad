"""Turns the config into checks and jobs for the scoring loop. What is not configured adds nothing."""

import time
from collections.abc import Callable, Collection
from contextlib import closing

from tracegrade_collector.alerts.thresholds import suite_thresholds
from tracegrade_collector.alerts.watcher import Watcher
from tracegrade_collector.alerts.webhook import webhook_url
from tracegrade_collector.common.settings import Settings
from tracegrade_collector.pipeline.background import LONGEST_WAIT_SECONDS, Lane, LateScoreWriter
from tracegrade_collector.pipeline.extensions import Extensions, Job
from tracegrade_collector.pipeline.judges import DailyCappedJudge
from tracegrade_collector.pipeline.rescoring import BATCH, Rescorer
from tracegrade_collector.pipeline.scoring import TraceScorer
from tracegrade_collector.pipeline.workers import Workers, usable_cores
from tracegrade_collector.store.admin.thinning import thin_runs
from tracegrade_collector.store.context import Context
from tracegrade_collector.store.results.outside_scores import place_outside_scores
from tracegrade_collector.store.results.pending import traces_left_pending
from tracegrade_collector.store.schema.layout import Layout
from tracegrade_collector.store.spans.arrivals import look_up
from tracegrade_collector.store.spans.rows import outlines
from tracegrade_scorers.checks.judge.check import JudgeCheck
from tracegrade_scorers.checks.registry import load_checks
from tracegrade_scorers.config.alerts import Alerts
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.suite.golden_paths import golden_paths
from tracegrade_scorers.suite.loading import Suite, load_suite

_SWEEP_SECONDS = 2 * LONGEST_WAIT_SECONDS
_MOST_WORKERS_BY_DEFAULT = 4  # more would mostly wait for the part of scoring that is serial


def check_extensions(settings: Settings, config: Config) -> None:
    """Refuses a faulty webhook, suite, scorer or judge before the collector listens."""
    webhook_url(config.alerts or Alerts())
    if settings.suite:
        load_suite(settings.suite)
    with closing(load_checks(config)) as checks:
        for check in checks:
            if isinstance(check, JudgeCheck):
                check.connect()


def extensions(context: Context) -> Extensions:
    database, config = context.database, context.config
    suite = load_suite(context.settings.suite) if context.settings.suite else None
    count = context.settings.workers or min(usable_cores(), _MOST_WORKERS_BY_DEFAULT)
    added = Extensions(workers=Workers(count, config) if count > 1 else None)
    if added.workers:
        added.resources.callback(added.workers.close)
    _add_checks(context, suite, added)
    lanes = [check for check in added.checks if isinstance(check, Lane)]
    scorer = TraceScorer(context, added)

    def score_again(trace_ids: Collection[str]) -> int:
        with added.scoring:
            scorer.score_now(trace_ids)
        return len(outlines(database, look_up(database, trace_ids)))

    def has_room() -> bool:
        return all(lane.has_room for lane in lanes)

    added.jobs.append(Job("place_verdicts", 15, lambda: place_outside_scores(database, int(context.clock() * 1000))))
    added.jobs.append(Job("rescore", 1, Rescorer(database, score_again, has_room).run))
    if isinstance(days := config.collector.retention.details_days, int):
        layout = Layout(context.settings.cluster)
        added.jobs.append(
            Job("thinning", 6 * 3600, lambda: thin_runs(database, layout, int(context.clock() * 1000), days))
        )
    if lanes:
        added.jobs.append(Job("pending_scores", _SWEEP_SECONDS, _sweeper(context, score_again, has_room)))
    alerts = config.alerts or Alerts()
    if config.alerts or suite or webhook_url(alerts) or any(rule.grave for rule in config.rules):
        watcher = Watcher(context, alerts, suite_thresholds(suite, config.suite) if suite else {})
        added.jobs.append(Job("alerts", alerts.every, watcher.run))
    return added


def _add_checks(context: Context, suite: Suite | None, added: Extensions) -> None:
    """Slow checks go into lanes, so that they do not hold up the loop."""
    checks = load_checks(
        context.config,
        golden_paths=golden_paths(suite) if suite else None,
        make_judge=lambda entry, _: DailyCappedJudge(entry, context),
        survive_import_errors=True,
    )
    added.resources.callback(checks.close)
    writer = None
    for check in checks:
        if check.background_threads:
            writer = writer or added.resources.enter_context(closing(LateScoreWriter(context.database)))
            check = added.resources.enter_context(closing(Lane(check, writer)))
        added.checks.append(check)


def _sweeper(
    context: Context, score_again: Callable[[Collection[str]], int], has_room: Callable[[], bool]
) -> Callable[[], None]:
    """The queues are lost when the process ends. What they held is still pending in the store, and is scored again."""
    started_ns = time.time_ns()

    def sweep() -> None:
        before_ns = max(started_ns, time.time_ns() - _SWEEP_SECONDS * 10**9)
        left = list(traces_left_pending(context.database, before_ns, 100_000))
        for start in range(0, len(left), BATCH):
            while not has_room():
                time.sleep(1)
            score_again(left[start : start + BATCH])

    return sweep
