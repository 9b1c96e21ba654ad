"""The runs that a report shows: an example of each failure, and the passing run that is most like it."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from zlib import crc32

import orjson

from tracegrade_scorers.gate.report_fields import FailureExample, ReportData
from tracegrade_scorers.reports.runs.comparison import compare_runs, is_instruction, shared_steps
from tracegrade_scorers.reports.runs.saved import runs_with_ids, saved_runs
from tracegrade_scorers.reports.runs.transcript import Transcript
from tracegrade_scorers.reports.wording import failing

MOST_SHOWN = 600
_SHOWN_BYTES = 2_000_000
_LONGEST_TEXT = 3000
_LONGEST_INSTRUCTIONS = 8000


def add_passing_runs(report: ReportData, folder: Path, of_baseline: Iterable[Transcript]) -> list[Transcript]:
    """Gives each failure its passing run. A case with none of its own takes the baseline's, and those are returned."""
    failures = {task["id"]: task["failures"] for task in failing(report)}
    examples = runs_with_ids(folder, {failure["trace_id"] for each in failures.values() for failure in each})
    nearest: dict[str, tuple[tuple[bool, int], Transcript]] = {}
    for source in (saved_runs(folder), of_baseline) if examples else ():
        for run in source:
            for failure in failures.get(run["case"] or "", ()) if run["passed"] else ():
                if example := examples.get(trace_id := failure["trace_id"]):
                    likeness = (not run.get("from_baseline"), shared_steps(example, run))
                    if trace_id not in nearest or likeness > nearest[trace_id][0]:
                        nearest[trace_id] = likeness, run
    for failure in (failure for each in failures.values() for failure in each if failure["trace_id"] in nearest):
        passing = nearest[failure["trace_id"]][1]
        comparison = compare_runs(examples[failure["trace_id"]], passing)
        failure["passing_run"] = {
            "trace_id": passing["trace_id"],
            "from_baseline": passing.get("from_baseline", False),
            "difference": " ".join([comparison.sentence, *comparison.notes]),
        }
    return list({run["trace_id"]: run for _, run in nearest.values() if run.get("from_baseline")}.values())


def shown_runs(report: ReportData, folder: Path) -> dict[str, Transcript]:
    """As many as keep the page small: first each case's commonest failure, the worst case first, and then the rest."""
    ranked = [(rank, failure) for task in failing(report) for rank, failure in enumerate(task["failures"])]
    failures = [failure for _, failure in sorted(ranked, key=lambda pair: pair[0])]
    saved = runs_with_ids(folder, {trace_id for failure in failures for trace_id in _ids(failure)})
    shown: dict[str, Transcript] = {}
    instructions: set[str] = set()  # the page has each of them once
    room = _SHOWN_BYTES
    for failure in failures:
        pair = {trace_id: _shortened(saved[trace_id]) for trace_id in _ids(failure) if trace_id in saved}
        own = [text for run in pair.values() for text in instructions_in(run)]
        size = len(orjson.dumps(pair)) - sum(map(len, own)) + sum(map(len, set(own) - instructions))
        if size <= room and len(shown | pair) <= MOST_SHOWN:
            room -= size
            shown |= pair
            instructions.update(own)
    return shown


def instructions_in(run: Transcript) -> Iterator[str]:
    prompts = (step.get("prompt", ()) for step in run["steps"])
    return (message["text"] for prompt in prompts for message in prompt if is_instruction(message["role"]))


def _ids(failure: FailureExample) -> list[str]:
    return [failure["trace_id"], *([passing["trace_id"]] if (passing := failure.get("passing_run")) else [])]


def _shortened(run: Transcript) -> Transcript:
    steps = [step.copy() for step in run["steps"]]
    for step in steps:
        step["text"] = step["text"] and _cut(step["text"])
        if arguments := step.get("arguments"):
            step["arguments"] = _cut(arguments)
        if "prompt" in step:
            step["prompt"] = [
                {**one, "text": _cut(one["text"], _LONGEST_INSTRUCTIONS if is_instruction(one["role"]) else None)}
                for one in step["prompt"]
            ]
    return {**run, "steps": steps}


def _cut(text: str, longest: int | None = None) -> str:
    """The checksum keeps texts apart that differ only in what is left out."""
    longest = longest or _LONGEST_TEXT
    if len(text) <= longest:
        return text
    return f"{text[:longest]}…[{len(text) - longest:,} more characters, checksum {crc32(text.encode()):08x}]"
