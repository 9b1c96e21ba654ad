"""Lays two runs side by side, and finds the first step at which they part.

The steps are what the user said, the tool calls and the answers. A model words its replies differently each time, so
its calls are shown with the step that they lead to, and are not compared.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Literal, NamedTuple

from tracegrade._shared.terminal import one_line
from tracegrade_scorers.model.run import status_of
from tracegrade_scorers.reports.runs.transcript import Step, Transcript
from tracegrade_scorers.text import common_start

Difference = Literal["step", "message", "arguments", "outcome", "result", "answer"]
_QUOTED = 90


class Cell(NamedTuple):
    """One run's side of a row."""

    label: str
    model_calls: list[Step]
    step: Step
    facts: tuple[object, ...]  # what is compared: the kind and name, the arguments, the outcome and the text


class Row(NamedTuple):
    left: Cell | None
    right: Cell | None
    difference: Difference | None


@dataclass(frozen=True)
class Comparison:
    rows: list[Row]
    parts_at: int | None  # the first row that differs
    sentence: str
    notes: list[str]  # what differs beside the steps


def compare_runs(left: Transcript, right: Transcript) -> Comparison:
    cells, others = cells_of(left), cells_of(right)
    rows = [Row(one, other, _difference(one, other)) for one, other in _aligned(cells, others)]
    first = next((place for place, row in enumerate(rows) if row.difference), None)
    names = side_names(left, right)
    if first is None:
        sentence = "The runs make the same tool calls and give the same answer."
    else:
        # Even where the table leaves a gap on one side, that run went on with something.
        one, other = (side[first] if first < len(side) else None for side in (cells, others))
        sentence = f"They part at {_described(one, other, names)}."
        acted = next((row for row in rows if row.difference not in (None, "result")), None)
        if rows[first].difference == "result" and acted:  # a result may differ only by a time or a new id
            sentence += f" They first act differently at {_described(acted.left, acted.right, names)}."
    return Comparison(rows, first, sentence, list(_notes(left, right, names)))


def shared_steps(one: Transcript, other: Transcript) -> int:
    return common_start([cell.facts for cell in cells_of(one)], [cell.facts for cell in cells_of(other)])


def side_names(left: Transcript, right: Transcript) -> tuple[str, str]:
    if {left["passed"], right["passed"]} != {True, False}:
        return "the first run", "the second run"
    return ("the passing run", "the failing run") if left["passed"] else ("the failing run", "the passing run")


def cells_of(run: Transcript) -> list[Cell]:
    groups: list[list[Step]] = []
    for step in run["steps"]:
        if step.get("parallel") and groups:
            groups[-1].append(step)
        else:
            groups.append([step])
    cells, model_calls, calls = [], [], 0
    has_turns = any(step["turn"] > 1 for step in run["steps"])
    for group in groups:
        # Parallel calls start in any order.
        for step in sorted(group, key=lambda step: (step.get("name", ""), step.get("arguments") or "")):
            if step["kind"] == "model":
                model_calls.append(step)
                continue
            calls = 0 if step["kind"] == "user" else calls + (step["kind"] == "tool")
            label = {"user": "the request", "tool": f"tool call {calls}", "answer": "the answer"}[step["kind"]]
            arguments, text = (_comparable(step.get("arguments"), run), _comparable(step["text"], run))
            facts = ((step["kind"], step.get("name")), arguments, step.get("ok"), text or step.get("error"))
            cells.append(Cell(f"{label} of turn {step['turn']}" if has_turns else label, model_calls, step, facts))
            model_calls = []
    return cells


def _comparable(text: str | None, run: Transcript) -> str | None:
    """Without the run's own session id, and with JSON's keys in order."""
    if text and run["session_id"]:
        text = text.replace(run["session_id"], "(session)")
    if text and text[0] in "{[":
        with suppress(ValueError, RecursionError):
            return json.dumps(json.loads(text), sort_keys=True)
    return text and text.strip()


def _aligned(left: list[Cell], right: list[Cell]) -> Iterator[tuple[Cell | None, Cell | None]]:
    kinds, other_kinds = ([cell.facts[0] for cell in side] for side in (left, right))
    start = common_start(kinds, other_kinds)
    yield from zip(left[:start], right[:start], strict=True)
    for _, i, j, k, m in SequenceMatcher(None, kinds[start:], other_kinds[start:]).get_opcodes():
        yield from zip_longest(left[start + i : start + j], right[start + k : start + m])


def _difference(one: Cell | None, other: Cell | None) -> Difference | None:
    if one is None or other is None:
        return "step"
    texts: dict[str, Difference] = {"user": "message", "tool": "result", "answer": "answer"}
    order: tuple[Difference | None, ...] = ("step", "arguments", "outcome", texts[one.step["kind"]], None)
    return order[common_start(one.facts, other.facts)]


def _described(one: Cell | None, other: Cell | None, names: tuple[str, str]) -> str:
    difference = _difference(one, other)
    cells = [cell for cell in (one, other) if cell]
    place = next((cell for cell in cells if cell.step["kind"] == "tool"), cells[0]).label
    if one is None or other is None or difference == "step":
        return f"{place}: {names[0]} {_next_step(one)}, and {names[1]} {_next_step(other)}"
    if difference == "outcome":
        told = [_outcome(cell.step) for cell in cells]
    else:
        told = _excerpts(*((c.step.get("arguments") if difference == "arguments" else _said(c.step)) for c in cells))
    tool = one.step.get("name", "the run")
    subject = {"arguments": f"{tool} gets ", "outcome": f"{tool} ", "result": f"{tool} returns "}.get(difference or "")
    return f"{place}: {subject or 'it is '}{told[0]} in {names[0]}, and {told[1]} in {names[1]}"


def _said(step: Step) -> str | None:
    return step["text"] or step.get("error")


def _next_step(cell: Cell | None) -> str:
    if cell is None:
        return "makes no such step"
    if cell.step["kind"] == "answer":
        return "answers" if cell.step.get("ok") else "ends in an error"
    return f"calls {one_line(cell.step['name'], 60)}" if cell.step["kind"] == "tool" else "gets another message"


def _outcome(step: Step) -> str:
    words = {"succeeded": "succeeds", "failed": "fails", "pending": "is pending"}[status_of(step.get("ok"))]
    return f"{words} ({one_line(error, _QUOTED)})" if (error := step.get("error")) else words


def _excerpts(one: str | None, other: str | None) -> list[str]:
    """Long texts are quoted from just before the place where they differ."""
    texts = [one or "", other or ""]
    start = max(0, common_start(*texts) - _QUOTED // 3) if max(map(len, texts)) > _QUOTED else 0
    return [f"“{'…' * bool(start)}{one_line(text[start:], _QUOTED)}”" if text else "nothing" for text in texts]


def _notes(left: Transcript, right: Transcript, names: tuple[str, str]) -> Iterator[str]:
    calls = [[step for step in run["steps"] if step["kind"] == "model"] for run in (left, right)]
    if not all(calls):
        return
    models = [side[0]["name"] for side in calls]
    if models[0] != models[1]:
        yield f"The model is {one_line(models[0], 60)} in {names[0]}, and {one_line(models[1], 60)} in {names[1]}."
    instructions = [
        "\n".join(message["text"] for message in side[0]["prompt"] if is_instruction(message["role"])) for side in calls
    ]
    if _comparable(instructions[0], left) != _comparable(instructions[1], right):
        one, other = _excerpts(*instructions)
        yield f"The instructions differ: {one} in {names[0]}, and {other} in {names[1]}."


def is_instruction(role: str) -> bool:
    return role in ("system", "developer")
