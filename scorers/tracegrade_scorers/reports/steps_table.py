"""One run, step by step with its waste marked, for a terminal."""

from collections.abc import Mapping
from dataclasses import asdict

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from tracegrade._shared.formatting import counted, money
from tracegrade._shared.terminal import one_line
from tracegrade._shared.values import as_text
from tracegrade_scorers.model.graded import Graded, GradedStep
from tracegrade_scorers.model.run import Action, ModelCall, UserMessage
from tracegrade_scorers.reading.labels import LABEL_SCORE
from tracegrade_scorers.reports.wording import WASTE_PARTS


def count(number: int | None) -> str:
    return "unknown" if number is None else f"{number:,}"


def waste_parts(parts: Mapping[str, float]) -> str:
    named = [f"{name} {money(parts[part])}" for part, name in WASTE_PARTS.items() if parts[part]]
    return f": {', '.join(named)}" if named else ""


def outcome(graded: Graded) -> Text:
    """Only the file's own label says that a task was done. The lack of an error does not."""
    results = [run.ok for run in graded.runs]
    label = graded.scores.get(LABEL_SCORE)
    if False in results:
        text = Text("error", "red")
    elif label and label.passed is not None:
        text = Text("passed", "green") if label.passed else Text("failed", "red")
    else:
        text = Text("unknown" if None in results else "no error")
    notes: list[str] = [*graded.flags, *dict.fromkeys(signal.name for signal in graded.signals)]
    notes += [] if all(run.complete for run in graded.runs) else ["incomplete"]
    return text.append(f" {','.join(notes)}", "yellow") if notes else text


def steps_table(graded: Graded) -> RenderableType:
    first, last = graded.runs[0], graded.runs[-1]
    facts = [name for name in (first.service, first.agent, first.session_id and f"session {first.session_id}") if name]
    heading = Text.assemble((f"Run {first.trace_id} ", "bold"), outcome(graded), "\n", one_line(" · ".join(facts), 200))
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column("Step", overflow="fold")
    for title in ("In", "Cached", "Out", "Cost", "Waste"):
        table.add_column(title, justify="right", no_wrap=True, min_width=len(title))
    for step in graded.steps:
        if not isinstance(step.step, UserMessage) or step.step.text:
            table.add_row(*_row(step, first.agent))
        for signal in graded.signals:
            if (signal.trace_id, signal.span_id) == (step.trace_id, getattr(step.step, "span_id", "")):
                table.add_row(Text(f"       ▲ {signal.name}: {one_line(signal.evidence, 400)}", "yellow"))
    if last.output:
        table.add_row(Text.assemble(("answer ", "dim"), one_line(last.output, 160)))
    return Group(heading, table, *map(Text, _summary(graded)))


def _row(graded: GradedStep, main_agent: str | None) -> list[RenderableType]:
    step = graded.step
    if isinstance(step, UserMessage):
        return [Text.assemble(("user   ", "dim"), one_line(step.text, 160))]
    label = Text.assemble(("  " * bool(step.parent) + ("model  " if isinstance(step, ModelCall) else "tool   "), "dim"))
    label.append(one_line(_title(step), 120))
    if step.agent and step.agent != main_agent:
        label.append(f" [{one_line(step.agent, 30)}]", "dim")
    if isinstance(step, Action) and step.hosted:
        label.append(" (hosted)", "dim")
    if step.ok is None:
        label.append(" pending", "yellow")
    elif not step.ok:
        label.append(f" failed{': ' + one_line(step.error, 80) if step.error else ''}", "red")
    marks = {"retry": graded.retry, "redundant": graded.redundant, "loop": graded.loop}
    if isinstance(step, ModelCall):
        marks[counted(step.http_retries, "HTTP retry")] = step.http_retries > 0
    if any(marks.values()):
        label.append(f" ◀ {', '.join(mark for mark, raised in marks.items() if raised)}", "bold yellow")
    if isinstance(step, Action):
        return [label]
    usage = step.usage
    tokens = ["?" if number is None else f"{number:,}" for number in (usage.input, usage.output)]
    waste = Text(money(graded.waste), "yellow") if graded.waste else ""
    return [label, tokens[0], f"{usage.cached:,}" if usage.cached else "", tokens[1], money(graded.cost), waste]


def _title(step: ModelCall | Action) -> str:
    if isinstance(step, ModelCall):
        return step.model or step.response_model or "(unnamed)"
    return step.tool if step.arguments is None else f"{step.tool} {as_text(step.arguments)}"


def _summary(graded: Graded) -> list[str]:
    cost = graded.cost
    actions = sum(len(run.actions) for run in graded.runs)
    lines = [
        f"{counted(graded.llm_calls, 'model call')}, {counted(actions, 'action')}, {counted(graded.retries, 'retry')}, "
        + counted(graded.loops, "loop"),
        f"Tokens: {count(graded.input_tokens)} in ({count(graded.cached_input_tokens)} cached), "
        f"{count(graded.output_tokens)} out",
    ]
    if cost.total is None:
        known = [f"priced part {money(cost.priced)}"] if cost.priced else []
        known += [f"estimate {money(cost.estimate)}"] if cost.estimate else []
        return [*lines, f"Cost unknown: {'; '.join([one_line(cost.unknown_reason or '', 300), *known])}"]
    ratio = f", {cost.ratio:.2f}×" if cost.ratio else ""
    sides = {"embeddings": cost.embeddings, "hosted tools": cost.hosted_tools}
    beside = [f"{name} {money(amount)}" for name, amount in sides.items() if amount]
    return [
        *lines,
        f"Cost {money(cost.total)} ({cost.source or 'nothing billed'}); ideal run {money(cost.ideal)}{ratio}",
        *([f"Of that, {' and '.join(beside)}"] if beside else []),
        f"Waste {money(cost.waste)}{waste_parts(asdict(cost))}",
    ]
