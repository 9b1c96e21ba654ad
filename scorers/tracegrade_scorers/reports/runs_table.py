"""Many runs as a table with totals, for a terminal."""

from collections import Counter
from dataclasses import dataclass, field

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from tracegrade._shared.formatting import counted, money
from tracegrade._shared.terminal import one_line
from tracegrade_scorers.model.graded import Graded
from tracegrade_scorers.model.score import Score
from tracegrade_scorers.model.signal import SIGNALS
from tracegrade_scorers.reading.labels import LABEL_SCORE
from tracegrade_scorers.reports.steps_table import count, outcome, waste_parts
from tracegrade_scorers.reports.wording import path

MAX_ROWS = 40
_SUMMED = ("total", "ideal", "waste", "retry", "failed_tool", "redundant", "carried")


@dataclass
class RunsTable:
    """Keeps the first rows and running totals, so that a file of any size fits."""

    noun: str
    rows: list[list[RenderableType]] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    sums: dict[str, float] = field(default_factory=lambda: dict.fromkeys((*_SUMMED, "priced"), 0.0))
    unknown: Counter[str] = field(default_factory=Counter)
    signals: Counter[str] = field(default_factory=Counter)

    def add(self, graded: Graded) -> None:
        actions = [action for run in graded.runs for action in run.actions]
        label = graded.scores.get(LABEL_SCORE) or Score()
        self.counts.update(
            runs=1,
            errors=any(run.ok is False for run in graded.runs),
            labelled=label.passed is not None,
            failed=label.passed is False,
            calls=graded.llm_calls,
            actions=len(actions),
            failed_actions=sum(action.ok is False for action in actions),
            retries=graded.retries,
            repeats=graded.repeated_calls,
            looped=graded.loops > 0,
            marked=bool(graded.signals),
            unchecked=bool(graded.unchecked_signals),
            uncounted=graded.input_tokens is None or graded.output_tokens is None,
            input=graded.input_tokens or 0,
            output=graded.output_tokens or 0,
        )
        self.signals.update({signal.name for signal in graded.signals})
        cost = graded.cost
        self.sums["priced"] += cost.priced
        if cost.total is None:
            self.unknown[cost.unknown_reason or ""] += 1
        else:
            for part in _SUMMED:
                self.sums[part] += getattr(cost, part)
        if len(self.rows) < MAX_ROWS:
            self.rows.append(_row(graded, [action.tool for action in actions]))

    def __rich__(self) -> RenderableType:
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for title in ("Trace", "Result"):
            table.add_column(title, no_wrap=True, min_width=7)
        for title in ("Calls", "Tokens", "Retries", "Cost", "Waste"):
            table.add_column(title, justify="right", no_wrap=True, min_width=len(title))
        table.add_column("Path", overflow="ellipsis", ratio=1)
        for row in self.rows:
            table.add_row(*row)
        hidden = self.counts["runs"] - len(self.rows)
        more = [Text(f"… and {hidden:,} more; --json prints them all.\n", "dim")] if hidden else []
        return Group(table, *more, *map(Text, self.totals()))

    def totals(self) -> list[str]:
        counts, sums, runs = self.counts, self.sums, self.counts["runs"]
        tokens = f"{counts['input']:,} tokens in, {counts['output']:,} out"
        if counts["uncounted"]:
            tokens = (
                "tokens unknown" if counts["uncounted"] == runs else f"{tokens} (unknown in {counts['uncounted']:,})"
            )
        labels = f"; {counts['failed']:,} failed, of {counts['labelled']:,} with a label" if counts["labelled"] else ""
        lines = [
            f"{counted(runs, self.noun)}: {counts['errors']:,} with an error, {counts['looped']:,} looped{labels}",
            f"{counted(counts['calls'], 'model call')}, {tokens}",
            f"{counted(counts['actions'], 'action')}: {counts['failed_actions']:,} failed, "
            f"{counts['repeats']:,} repeated; {counted(counts['retries'], 'retry')}",
        ]
        if self.signals or counts["unchecked"]:
            found = ", ".join(f"{name} {self.signals[name]:,}" for name in SIGNALS if self.signals[name])
            unchecked = f"; {counts['unchecked']:,} could not be checked for all" * bool(counts["unchecked"])
            lines.append(f"Signals in {counted(counts['marked'], self.noun)}{found and ': ' + found}{unchecked}")
        if priced := runs - self.unknown.total():
            ratio = f", {sums['total'] / sums['ideal']:.2f}× the ideal" if sums["ideal"] else ""
            lines.append(f"Cost {money(sums['total'])}, {money(sums['total'] / priced)} a {self.noun}{ratio}")
            lines.append(f"Waste {money(sums['waste'])}{waste_parts(sums)}")
        for reason, affected in self.unknown.most_common(3):
            lines.append(f"Cost unknown for {affected:,} of {counted(runs, self.noun)}: {one_line(reason, 200)}")
        return lines


def _row(graded: Graded, tools: list[str]) -> list[RenderableType]:
    sent, received = graded.input_tokens, graded.output_tokens
    tokens = None if sent is None or received is None else sent + received
    return [
        graded.runs[0].trace_id[:8],
        outcome(graded),
        str(graded.llm_calls),
        count(tokens),
        str(graded.retries),
        money(graded.cost.total),
        money(graded.cost.waste),
        Text(one_line(path(tools[:500]), 90)) if tools else Text("no tool", "dim"),
    ]
