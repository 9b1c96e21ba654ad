"""Scores stored traces and writes the results. Doing it twice changes nothing."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import orjson

from tracegrade._shared.attribute_names import EVALUATION_EVENT
from tracegrade_collector.common.scoring_progress import Progress
from tracegrade_collector.pipeline.conversations import Conversations, Result, Session, session_of
from tracegrade_collector.pipeline.duplicate_traces import call_links, find_echoes
from tracegrade_collector.pipeline.extensions import Extensions, LiveScore, Scorer
from tracegrade_collector.pipeline.plausibility import check_parents, check_times, check_tokens, reason_for
from tracegrade_collector.pipeline.reading import read_ahead
from tracegrade_collector.pipeline.sampling import is_sampling, sample
from tracegrade_collector.pipeline.sharding import ask_to_revise, pass_on
from tracegrade_collector.store.admin.deletion import erase_orphans, last_erased
from tracegrade_collector.store.context import Context
from tracegrade_collector.store.engine.database import StoreError, time_text
from tracegrade_collector.store.results.outside_scores import OutsideVerdict, add_verdicts
from tracegrade_collector.store.results.rows import Row, Stored, graded_row, keyed, score_list, stored_traces
from tracegrade_collector.store.schema.layout import Layout
from tracegrade_collector.store.spans.arrivals import Arrived, in_chunks, look_up
from tracegrade_collector.store.spans.links import add_links
from tracegrade_collector.store.spans.rows import outlines
from tracegrade_scorers.grading.grade import grade
from tracegrade_scorers.model.graded import Graded
from tracegrade_scorers.model.span import Trace
from tracegrade_scorers.reading.assembly.assemble import read_run
from tracegrade_scorers.reading.verdicts import passed

logger = logging.getLogger(__name__)

# Whether to score every trace given, or to pass on those of other shards' sessions: as due, or as asked for by another.
Share = Literal["all", "own", "revisions"]


@dataclass(slots=True)
class _Work:
    """One trace on its way through a batch. Without an outcome, what is stored for it stays."""

    arrived: Arrived
    stored: Stored | None
    weight: float = 1
    outcome: str = ""  # run, not_run, replay, echo, sampled_out or set_aside
    result: Result | None = None
    notes: Row = field(default_factory=dict)  # the row of a trace that is no run

    @property
    def first_arrived(self) -> int:
        return self.stored.first_arrived if self.stored else self.arrived.stamps[0]

    def skip(self, outcome: str, reason: str | None = None) -> None:
        self.outcome, self.result = outcome, None
        self.notes["error"] = reason

    def sessions(self) -> set[Session]:
        old = [(self.stored.service, self.stored.session_id)] if self.stored and self.stored.outcome == "run" else []
        new = [session_of(self.result.graded.runs[0])] if self.result else []
        return {session for session in old + new if session[1]}

    def line(self) -> bytes:
        row = {**self.result.row, "score_list": score_list(self.result.graded.scores)} if self.result else self.notes
        row["trace_id"] = self.arrived.trace_id
        row["last_arrived_at"] = time_text(self.arrived.stamps[-1] * 10**6)
        return keyed(row, self.first_arrived, self.outcome, self.stored.revision if self.stored else 0)


class TraceScorer:
    def __init__(self, context: Context, extensions: Extensions, progress: Progress | None = None) -> None:
        self._context = context
        self._database = context.database
        self._extensions = extensions
        self._progress = progress or Progress()
        self._revising: set[str] = set()
        self._written: set[str] = set()  # since `_last_erased` was read
        self._last_erased = last_erased(self._database)

    def score_now(self, trace_ids: Collection[str]) -> None:
        """Score these traces with today's config, finished or not. A run whose spans are gone stays as it is."""
        arrived = look_up(self._database, trace_ids)
        shared = self._context.settings.shard.of > 1
        self.score(arrived, stored_traces(self._database, arrived), "revisions" if shared else "all")

    def score(self, arrived: Sequence[Arrived], stored: dict[str, Stored], share: Share = "all") -> None:
        self._in_batches(arrived, stored, share)
        if self._written and (erased := last_erased(self._database)) != self._last_erased:
            turns = erase_orphans(self._database, Layout(self._context.settings.cluster), self._written)
            self._last_erased, self._written = erased, set()
            self.score_now(turns)
        self._written.clear()

    def _in_batches(self, arrived: Sequence[Arrived], stored: dict[str, Stored], share: Share) -> None:
        for chunk in in_chunks(arrived):
            with self._extensions.scoring:
                self._batch({trace.trace_id: _Work(trace, stored.get(trace.trace_id)) for trace in chunk}, share)

    def _batch(self, works: dict[str, _Work], share: Share) -> None:
        """The run rows go last. They mark a trace as done, so after a crash everything before them is done again."""
        self._set_aside_oversized(works)
        siblings = self._sample(works)
        self._grade(works)
        if share != "all":
            sessions = {id: work.result.graded.runs[0].session_id for id, work in works.items() if work.result}
            for trace_id in pass_on(self._context, sessions, forced=share == "revisions"):
                del works[trace_id]
        works = {trace_id: work for trace_id, work in works.items() if work.outcome}
        self._written.update(works)
        runs = {trace_id: work.result.graded.runs[0] for trace_id, work in works.items() if work.result}
        links = [link for trace_id, run in runs.items() for link in call_links(run, works[trace_id].first_arrived)]
        add_links(self._database, links)
        echoes = find_echoes(self._database, links, runs)
        for trace_id in echoes & runs.keys():
            works[trace_id].skip("echo", "another trace reports the same model call")
        if share != "revisions":  # else two shards could ask each other for ever
            self._revise(echoes - works.keys(), siblings - works.keys(), share)

        graded = [work.result.graded for work in works.values() if work.result]
        self._store_verdicts(graded)
        self._apply(self._extensions.run_scorers, graded)
        score_tasks = partial(self._apply, self._extensions.task_scorers)
        score_tasks([each for each in graded if not each.runs[0].session_id])
        conversations = Conversations(
            self._context, {trace_id: (work.first_arrived, work.sessions()) for trace_id, work in works.items()}
        )
        conversations.write({trace_id: work.result for trace_id, work in works.items()}, score_tasks)
        self._database.insert_lines("run_rows", (work.line() for work in works.values()))
        self._progress.outcomes.update(work.outcome for work in works.values())

    def _set_aside_oversized(self, works: dict[str, _Work]) -> None:
        limits = self._context.config.collector.limits
        for work in works.values():
            if work.arrived.size > limits.trace_bytes:
                work.skip("set_aside", f"it is larger than {limits.trace_bytes:,} bytes")
        suspects = [
            work.arrived for work in works.values() if not work.outcome and work.arrived.spans > limits.trace_spans
        ]
        for trace_id, outline in outlines(self._database, suspects).items():
            if outline.spans > limits.trace_spans:
                works[trace_id].notes = {"service": outline.service, "spans": outline.spans}
                works[trace_id].skip("set_aside", f"it has more than {limits.trace_spans:,} spans")

    def _sample(self, works: dict[str, _Work]) -> set[str]:
        if not is_sampling(self._context):
            return set()
        weights, siblings = sample(self._context, [work.arrived for work in works.values() if not work.outcome])
        for trace_id, weight in weights.items():
            works[trace_id].weight = weight
            if not weight:
                works[trace_id].skip("sampled_out")
        return siblings

    def _grade(self, works: dict[str, _Work]) -> None:
        waiting = [work.arrived for work in works.values() if not work.outcome]
        for trace_id, trace in read_ahead(self._database, waiting):
            work = works[trace_id]
            if trace is None:
                work.skip("set_aside", "it is too large to be read")
                continue
            # With fewer spans than before, some have expired, and the earlier result is the better one.
            scored_spans = work.stored.spans if work.stored and work.stored.outcome == "run" else 0
            if len(trace.spans) >= max(1, scored_spans):
                work.notes = {"service": trace.spans[0].resource.get("service.name", ""), "spans": len(trace.spans)}
                try:
                    self._grade_one(work, trace)
                except Exception as error:
                    work.skip("set_aside", reason_for(error))

    def _grade_one(self, work: _Work, trace: Trace) -> None:
        check_parents(trace)
        trace.logs = [record for record in trace.logs if record.event_name != EVALUATION_EVENT]  # stored on arrival
        run = read_run(trace, self._context.config)
        if run is None:
            work.skip("not_run", "it has no model call and no tool call")
        elif run.replay:
            work.skip("replay")
        else:
            check_times(run, work.arrived.stamps[-1])
            check_tokens(run, trace)
            graded = grade([run], self._context.config)
            graded.scores.clear()  # so far only outside verdicts, which are stored apart
            row = graded_row(graded, work.weight)
            orjson.dumps(row)  # what cannot be written must fail here, alone
            work.outcome, work.result = "run", Result(graded, row)

    def _revise(self, echoes: set[str], siblings: set[str], share: Share) -> None:
        """Score again the traces outside this batch that it has shown to be echoes, or to be kept for certain."""
        arrived = look_up(self._database, echoes | siblings)
        stored = stored_traces(self._database, arrived)

        def is_stale(trace_id: str, row: Stored) -> bool:
            if trace_id in siblings and (row.outcome == "sampled_out" or row.weight > 1):
                return True
            return trace_id in echoes and row.outcome == "run"

        stale = {trace_id for trace_id, row in stored.items() if is_stale(trace_id, row)} - self._revising
        if share != "all":
            return ask_to_revise(self._context, stale | (echoes - stored.keys()), stored)
        self._revising |= stale
        try:
            self._in_batches([trace for trace in arrived if trace.trace_id in stale], stored, share)
        finally:
            self._revising -= stale

    def _store_verdicts(self, batch: list[Graded]) -> None:
        verdicts = (
            OutsideVerdict(
                trace_id=graded.runs[0].trace_id,
                name=verdict.name,
                source="trace",
                given_ns=verdict.time_ns,
                value=verdict.value,
                passed=passed(verdict),
                label=verdict.label,
                reason=verdict.reason,
            )
            for graded in batch
            for verdict in graded.runs[0].verdicts
        )
        add_verdicts(self._database, verdicts, int(self._context.clock() * 1000))

    def _apply(self, scorers: list[Scorer], batch: Sequence[Graded]) -> None:
        for scorer in scorers if batch else ():
            try:
                scorer.score(batch)
            except StoreError:
                raise
            except Exception as error:
                logger.exception("the scorer %s failed", scorer.name)
                self._progress.errors[scorer.name] += 1
                for graded in batch:
                    failure = LiveScore(reason=f"{type(error).__name__}: {error}", status="error")
                    graded.scores.setdefault(scorer.name, failure)
