"""Scores stored traces and writes the results. Doing it twice changes nothing."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Literal

from tracegrade_collector.common.scoring_progress import Progress
from tracegrade_collector.pipeline.batch import Batch, BatchItem
from tracegrade_collector.pipeline.conversations import write_tasks
from tracegrade_collector.pipeline.duplicate_traces import find_duplicates
from tracegrade_collector.pipeline.extensions import Extensions
from tracegrade_collector.pipeline.grading import GradedRun, Skipped
from tracegrade_collector.pipeline.reading import grade_stored
from tracegrade_collector.pipeline.recent_tasks import RecentTasks
from tracegrade_collector.pipeline.sampling import is_sampling, sample
from tracegrade_collector.pipeline.sharding import ask_to_revise, pass_on
from tracegrade_collector.store.admin.deletion import erase, erase_orphans, last_erased
from tracegrade_collector.store.admin.open_runs import RememberedDeletions
from tracegrade_collector.store.context import Context
from tracegrade_collector.store.results.outside_scores import add_outside_scores
from tracegrade_collector.store.results.rows import Stored, stored_traces
from tracegrade_collector.store.results.search_rows import add_search_lines
from tracegrade_collector.store.schema.layout import Layout
from tracegrade_collector.store.spans.arrivals import Arrived, in_chunks, look_up
from tracegrade_collector.store.spans.links import add_links
from tracegrade_collector.store.spans.rows import outlines
from tracegrade_scorers.config.scoring import Level
from tracegrade_scorers.model.graded import Graded
from tracegrade_scorers.model.score import is_broken

# Whether to score every trace given, or to pass on those of other shards' sessions: as due, or as asked for by another.
ShardMode = Literal["all", "own", "revisions"]


class TraceScorer:
    def __init__(self, context: Context, extensions: Extensions, progress: Progress | None = None) -> None:
        self._context = context
        self._database = context.database
        self._extensions = extensions
        self._progress = progress or Progress()
        self._recent = RecentTasks()
        self._deletions = RememberedDeletions(self._database)
        self._revising: set[str] = set()
        self._written: set[str] = set()  # since `_last_erased` was read
        self._last_erased = last_erased(self._database)

    def score_now(self, trace_ids: Collection[str]) -> None:
        """Score these traces with today's config, finished or not. A run whose spans are gone stays as it is."""
        arrived = look_up(self._database, trace_ids)
        shared = self._context.settings.shard.of > 1
        self.score(arrived, stored_traces(self._database, arrived), "revisions" if shared else "all")

    def score(self, arrived: Sequence[Arrived], stored: dict[str, Stored], mode: ShardMode = "all") -> None:
        layout = Layout(self._context.settings.cluster)
        if arrived and (deleted := self._deletions.among(arrived, int(self._context.clock() * 1000))):
            arrived = [trace for trace in arrived if trace.trace_id not in deleted]
            self.score_now(erase(self._database, layout, deleted))
        self._in_batches(arrived, stored, mode)
        if self._written and (erased := last_erased(self._database)) != self._last_erased:
            turns = erase_orphans(self._database, layout, self._written)
            self._last_erased, self._written, self._recent = erased, set(), RecentTasks()
            self.score_now(turns)
        self._written.clear()

    def _in_batches(self, arrived: Sequence[Arrived], stored: dict[str, Stored], mode: ShardMode) -> None:
        for chunk in in_chunks(arrived):
            batch = {trace.trace_id: BatchItem(trace, stored.get(trace.trace_id)) for trace in chunk}
            with self._extensions.scoring:
                self._score_batch(batch, mode)

    def _score_batch(self, batch: Batch, mode: ShardMode) -> None:
        """The run rows go last. They mark a trace as done, so after a crash everything before them is done again."""
        self._set_aside_oversized(batch)
        kept_turns = self._sample(batch)
        self._read_and_grade(batch)
        batch = self._keep_own(batch, mode)
        duplicates = self._drop_duplicates(batch)
        if mode != "revisions":  # or two shards could hand it back and forth forever
            self._revise(duplicates - batch.keys(), kept_turns - batch.keys(), mode)
        self._check(batch)
        self._write_outside_scores(batch)
        write_tasks(self._context, batch, self._recent, partial(self._apply_checks, "task"))
        self._write_runs(batch)

    def _set_aside_oversized(self, batch: Batch) -> None:
        limits = self._context.config.collector.limits
        for item in batch.values():
            if item.arrived.size > limits.trace_bytes:
                item.result = Skipped("set_aside", f"it is larger than {limits.trace_bytes:,} bytes")
        suspects = [trace for trace in _undecided(batch) if trace.spans > limits.trace_spans]
        for trace_id, outline in outlines(self._database, suspects).items():
            if outline.spans > limits.trace_spans:
                reason = f"it has more than {limits.trace_spans:,} spans"
                batch[trace_id].result = Skipped("set_aside", reason, outline.service, outline.spans)

    def _sample(self, batch: Batch) -> set[str]:
        """Returns all turns of the conversations that are now kept for certain."""
        if not is_sampling(self._context):
            return set()
        weights, kept_turns = sample(self._context, _undecided(batch))
        for trace_id, weight in weights.items():
            batch[trace_id].weight = weight
            if not weight:
                batch[trace_id].result = Skipped("sampled_out")
        return kept_turns

    def _read_and_grade(self, batch: Batch) -> None:
        arrived, has_checks = _undecided(batch), bool(self._extensions.checks)
        wanted = {trace.trace_id: batch[trace.trace_id].to_grade(has_checks) for trace in arrived}
        for trace_id, result in grade_stored(self._context, self._extensions.workers, arrived, wanted).items():
            batch[trace_id].result = result

    def _keep_own(self, batch: Batch, mode: ShardMode) -> Batch:
        """Leaves out the traces that have no result, and passes on those whose session another shard owns."""
        passed_on: set[str] = set()
        if mode != "all":
            sessions = {trace_id: run.session[1] for trace_id, run in _runs(batch).items()}
            passed_on = pass_on(self._context, sessions, forced=mode == "revisions")
        own = {trace_id: item for trace_id, item in batch.items() if item.result and trace_id not in passed_on}
        self._written.update(own)
        return own

    def _drop_duplicates(self, batch: Batch) -> set[str]:
        """Returns the traces that only repeat another's model call, also those outside the batch."""
        runs = _runs(batch)
        links = [link for run in runs.values() for link in run.links]
        add_links(self._database, links)
        duplicates = find_duplicates(self._database, links, {id: run.only_model_calls for id, run in runs.items()})
        for trace_id in duplicates & runs.keys():
            columns = runs[trace_id].columns
            reason = "another trace reports the same model call"
            batch[trace_id].result = Skipped("echo", reason, columns["service"], columns["spans"])
        return duplicates

    def _revise(self, duplicates: set[str], kept_turns: set[str], mode: ShardMode) -> None:
        """Score again the traces outside this batch that it has shown to be duplicates, or to be kept for certain."""
        arrived = look_up(self._database, duplicates | kept_turns)
        stored = stored_traces(self._database, arrived)

        def is_stale(trace_id: str, row: Stored) -> bool:
            if trace_id in kept_turns and (row.outcome == "sampled_out" or row.weight > 1):
                return True
            return trace_id in duplicates and row.outcome == "run"

        stale = {trace_id for trace_id, row in stored.items() if is_stale(trace_id, row)} - self._revising
        if mode != "all":
            return ask_to_revise(self._context, stale | (duplicates - stored.keys()), stored)
        self._revising |= stale
        try:
            self._in_batches([trace for trace in arrived if trace.trace_id in stale], stored, mode)
        finally:
            self._revising -= stale

    def _check(self, batch: Batch) -> None:
        """A run outside any conversation is a task too."""
        graded = [run.graded for run in _runs(batch).values() if run.graded]
        self._apply_checks("run", graded)
        self._apply_checks("task", [each for each in graded if not each.runs[0].session_id])

    def _write_outside_scores(self, batch: Batch) -> None:
        given = (score for run in _runs(batch).values() for score in run.outside_scores)
        add_outside_scores(self._database, given, int(self._context.clock() * 1000))

    def _write_runs(self, batch: Batch) -> None:
        add_search_lines(self._database, (run.search_line for run in _runs(batch).values()))
        self._database.insert_lines("run_rows", (item.line() for item in batch.values()))
        self._progress.outcomes.update(item.outcome for item in batch.values())

    def _apply_checks(self, level: Level, tasks: Sequence[Graded]) -> None:
        for check in self._extensions.checks:
            for graded in filter(check.takes, tasks) if check.level == level else ():
                score = graded.scores[check.name] = check.score(graded)
                if is_broken(score):
                    self._progress.errors[check.name] += 1


def _undecided(batch: Batch) -> list[Arrived]:
    return [item.arrived for item in batch.values() if item.result is None]


def _runs(batch: Batch) -> dict[str, GradedRun]:
    return {trace_id: item.run for trace_id, item in batch.items() if item.run}
