"""The traces that go through the scoring stages together."""

from dataclasses import dataclass

from tracegrade_collector.pipeline.grading import GradedRun, Session, Skipped, ToGrade
from tracegrade_collector.store.engine.database import time_text
from tracegrade_collector.store.results.columns import Outcome
from tracegrade_collector.store.results.rows import Stored, insert_line, score_cells
from tracegrade_collector.store.spans.arrivals import Arrived
from tracegrade_scorers.model.graded import Graded


@dataclass(slots=True)
class BatchItem:
    """One trace. If no stage gives it a result, whatever is stored for it stays."""

    arrived: Arrived
    stored: Stored | None
    weight: float = 1
    result: GradedRun | Skipped | None = None

    @property
    def run(self) -> GradedRun | None:
        return self.result if isinstance(self.result, GradedRun) else None

    @property
    def graded(self) -> Graded:
        """Of a run that is in a conversation, or has checks."""
        assert self.run and self.run.graded
        return self.run.graded

    @property
    def outcome(self) -> Outcome:
        return self.result.outcome if isinstance(self.result, Skipped) else "run"

    @property
    def first_arrived(self) -> int:
        return self.stored.first_arrived if self.stored else self.arrived.stamps[0]

    def to_grade(self, has_checks: bool) -> ToGrade:
        scored_spans = self.stored.spans if self.stored and self.stored.outcome == "run" else 0
        return ToGrade(self.first_arrived, self.arrived.stamps[-1], self.weight, scored_spans, has_checks)

    def sessions(self) -> set[Session]:
        """The conversation that it was in, and the one that it is in now."""
        old = [(self.stored.service, self.stored.session_id)] if self.stored and self.stored.outcome == "run" else []
        new = [self.run.session] if self.run else []
        return {session for session in old + new if session[1]}

    def line(self) -> bytes:
        """Its row in `run_rows`."""
        assert self.result is not None
        if isinstance(self.result, GradedRun):
            scores = self.result.graded.scores if self.result.graded else {}
            columns = self.result.columns | self.result.share_columns | score_cells(scores)
        else:
            columns = {"error": self.result.reason, "service": self.result.service, "spans": self.result.spans}
        columns["trace_id"] = self.arrived.trace_id
        columns["last_arrived_at"] = time_text(self.arrived.stamps[-1] * 10**6)
        return insert_line(columns, self.first_arrived, self.outcome, self.stored.revision if self.stored else 0)


Batch = dict[str, BatchItem]  # by trace id
