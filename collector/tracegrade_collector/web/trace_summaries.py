"""What the pages need of a trace. It leaves out the prompts, which are most of a trace's bytes."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from tracegrade_scorers.config.model import Config
from tracegrade_scorers.model.run import EARLIEST_REAL_NS, Action, ModelCall, Run
from tracegrade_scorers.model.span import Trace
from tracegrade_scorers.reading.assembly.assemble import read_run
from tracegrade_scorers.reading.assembly.model_calls import exchanges_in, http_status, is_http_request
from tracegrade_scorers.reading.assembly.tree import Node, build_tree
from tracegrade_scorers.reading.dialects.base import Role

_SPAN_BYTES = 1000  # besides its texts


@dataclass(slots=True)
class SpanSummary:
    id: str
    parent: str | None
    name: str
    role: Role
    start_ns: int
    offset_ms: float | None
    duration_ms: float | None
    failed: bool
    error: str | None
    error_text: str | None  # uncut, with any traceback
    reports: tuple[str, ...]  # the spans that report the same model call, itself included
    is_attempt: bool = False  # one of the HTTP requests of a model call that needed several
    http_status: int | None = None


@dataclass(slots=True)
class TraceSummary:
    run: Run | None = None
    spans: dict[str, SpanSummary] = field(default_factory=dict)  # each is followed by those below it
    has_logs: bool = False
    size: int = 0  # roughly, in bytes

    @property
    def steps(self) -> list[ModelCall | Action]:
        return [step for step in self.run.steps if isinstance(step, ModelCall | Action)] if self.run else []

    def error_of(self, step: ModelCall | Action) -> str | None:
        span = self.spans.get(step.span_id or "")
        return (span and span.error_text) or step.error if step.ok is False else None

    @property
    def error_of_run(self) -> str | None:
        if not (self.run and self.run.error):
            return None
        tops = (span for span in self.spans.values() if span.parent is None and span.error == self.run.error)
        return next((top.error_text for top in tops), self.run.error)


def summarize(trace: Trace, config: Config) -> TraceSummary:
    summary = TraceSummary(has_logs=bool(trace.logs))
    tree = build_tree(trace)
    origin = min((node.span.start_ns for node in tree.nodes if node.span.start_ns >= EARLIEST_REAL_NS), default=0)
    pending = tree.tops[::-1]
    while pending:
        node = pending.pop()
        summary.spans[node.span.span_id] = _span_summary(node, origin)
        pending += reversed(node.children)
    with suppress(RecursionError, ValueError):
        summary.run = read_run(trace, config)
        for exchange in exchanges_in(tree):
            reports = tuple(node.span.span_id for node in exchange.nodes)
            if len(reports) > 1 and exchange.call.ok is False:
                summary.spans[exchange.call.span_id].error_text = _whole_error(exchange.nodes)
            for node in exchange.nodes:
                summary.spans[node.span.span_id].reports = reports
                for request in filter(is_http_request, node.children if exchange.call.http_retries else ()):
                    attempt = summary.spans[request.span.span_id]
                    attempt.is_attempt, attempt.http_status = True, http_status(request)
    for node in tree.nodes:  # or the spans would stay until the cycle collector comes
        node.children.clear()
    summary.size = _size_of(summary)
    return summary


def _span_summary(node: Node, origin: int) -> SpanSummary:
    span, failed = node.span, node.failed
    timed = span.start_ns >= EARLIEST_REAL_NS
    return SpanSummary(
        id=span.span_id,
        parent=node.parent.span.span_id if node.parent else None,
        name=((node.role is Role.AGENT and node.agent) or span.name)[:200],
        role=node.role,
        start_ns=span.start_ns,
        offset_ms=(span.start_ns - origin) / 1e6 if timed else None,
        duration_ms=(span.end_ns - span.start_ns) / 1e6 if timed else None,
        failed=failed,
        error=node.error if failed else None,
        error_text=_whole_error([node]) if failed else None,
        reports=(span.span_id,),
    )


def _whole_error(nodes: Iterable[Node]) -> str | None:
    """Libraries say the same in several places, so a text that another one holds is left out."""
    texts = list(dict.fromkeys(text.strip() for node in nodes if node.failed for text in node.error_texts))[:50]
    return "\n\n".join(text for text in texts if sum(text in other for other in texts) == 1) or None


def _size_of(summary: TraceSummary) -> int:
    texts = [span.error_text for span in summary.spans.values()]
    if run := summary.run:
        texts += [run.input, run.output, *run.error_texts, *(message.text for message in run.history)]
        for step in run.steps:
            texts += (
                [step.result, step.result_key, step.arguments_key, step.arguments_key]
                if isinstance(step, Action)
                else [step.text]
            )
    return _SPAN_BYTES * len(summary.spans) + sum(map(len, filter(None, texts)))
