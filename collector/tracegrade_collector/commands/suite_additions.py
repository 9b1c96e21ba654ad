"""Writes promoted cases into a suite's folder, and tries them. Needs nothing from the `server` extra."""

import difflib
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from tracegrade._shared.caseless import caseless
from tracegrade._shared.collector_client import CollectorError
from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.config.loading import load_config
from tracegrade_scorers.replay.session import Options, replay
from tracegrade_scorers.suite.coverage import coverage
from tracegrade_scorers.suite.likeness import are_alike
from tracegrade_scorers.suite.loading import suite_so_far, task_json, task_of
from tracegrade_scorers.suite.model import Case, Scenario, Thresholds
from tracegrade_scorers.suite.promote import UNRECORDED

Entry = dict[str, Any]


class Additions:
    def __init__(self, folder: Path, force: bool) -> None:
        self._folder, self._force = folder, force
        self._suite = suite_so_far(folder)
        self._tasks: list[Case | Scenario] = []
        self.written: list[Entry] = []
        self.skipped: list[str] = []
        self.alike: list[str] = []

    def add(self, trace_id: str, document: Entry, case_id: str | None = None) -> None:
        name = document["id"] = document["id"] if case_id is None else case_id
        if not re.fullmatch(r"\w[\w.-]{0,99}", name):
            raise TracegradeError(f"--id: '{name}' names a file too, so use letters, digits, dots and dashes")
        shared = set(map(caseless, self._suite.tools))
        for tool in [tool for tool, stubs in document.get("tools", {}).items() if _is_blank(stubs)]:
            if caseless(tool) in shared:
                del document["tools"][tool]
        task = task_of(document)
        file = self._folder / ("scenarios" if "turns" in document else "unit") / f"{name}.json"
        if file.exists() and not self._force:
            raise TracegradeError(f"{file} is there already. Give --force, or another --id")
        if not file.exists() and any(caseless(other.id) == caseless(name) for other in self._suite.tasks):
            raise TracegradeError(f"the suite has a case '{name}' already. Give another --id")
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(task_json(task), encoding="utf-8")
        except OSError as error:
            raise TracegradeError(f"{file}: {error.strerror}") from error
        self._tasks.append(task)
        self.written.append(
            {"id": name, "file": str(file), "trace_id": trace_id, "notes": _notes(task), "replay": None}
        )

    def add_uncovered(self, live: Entry, most: int, case_of: Callable[[str], Entry]) -> None:
        """Coverage is measured again after each, since one case may close several gaps."""
        tried: set[str] = set()
        while len(self.written) < most and len(self.skipped) < most + 20:
            paths = coverage(replace(self._suite, tasks=self._suite.tasks + self._tasks), live)["paths"]
            # A loop is a bug to fix, so it must not become an expected path.
            examples = (path["example"] for path in paths if path["new_tools"] or _leads_on(path["new_transitions"]))
            example = next((example for example in examples if example not in tried), None)
            if example is None:
                return
            tried.add(example)
            with self._skipping(example):
                self.add(example, case_of(example))

    def add_sample(self, candidates: Sequence[str], most: int, case_of: Callable[[str], Entry]) -> None:
        for trace_id in candidates:
            if len(self.written) == most or len(self.skipped) == most + 20:
                return
            with self._skipping(trace_id):
                task = task_of(document := case_of(trace_id))
                if any(are_alike(task, other) for other in self._suite.tasks + self._tasks):
                    self.alike.append(trace_id)
                else:
                    self.add(trace_id, document)

    @contextmanager
    def _skipping(self, trace_id: str) -> Iterator[None]:
        """One run that makes no case does not stop the rest."""
        try:
            yield
        except TracegradeError as error:
            if isinstance(error, CollectorError) and error.status not in (404, 413, 422):
                raise
            self.skipped.append(f"{trace_id}: {error}")

    def replay(self, agent: str, iterations: int, config: Path | None) -> None:
        hooks = self._folder / "hooks.py"
        suite = replace(
            self._suite,
            tasks=self._tasks,
            thresholds=Thresholds.model_validate({"minSuccessRate": 1}),
            hooks_file=hooks if hooks.is_file() else None,
        )
        report = replay(agent, suite, load_config(config), Options(iterations=iterations, progress=True)).data
        results = {result["id"]: result for result in report["cases"] + report["scenarios"]}
        for case in self.written:
            if result := results.get(case["id"]):
                reasons = [reason for failure in result["failures"][:2] for reason in failure["reasons"][:3]]
                counts = {key: result[key] for key in ("runs", "successes")}
                case["replay"] = {**counts, "reasons": list(dict.fromkeys(reasons))}


def _leads_on(transitions: list[tuple[str, str]]) -> bool:
    return any(first != then for first, then in transitions)


def _is_blank(stubs: list[Entry]) -> bool:
    return all(stub.get("result") == UNRECORDED for stub in stubs)


def _notes(task: Case | Scenario) -> list[str]:
    notes = []
    if task.forbidden_signals:
        notes.append(f"It fails for as long as the agent shows {' or '.join(task.forbidden_signals)}.")
    if task.checklist:
        notes.append("A judge checks it against the review, so it needs [judge] in tracegrade.toml.")
    if not task.critical:
        parts = task.turns if isinstance(task, Scenario) else [task]
        path = " → ".join(action.tool for part in parts for action in part.expected_actions or ()) or "no tool"
        notes.append(f"It expects what happened ({path}). If that was wrong, give --expect or --forbid.")
    if blank := [tool for tool, stubs in task.tools.items() if any(stub.result == UNRECORDED for stub in stubs)]:
        notes.append(f"No result of {', '.join(blank)} was recorded: fill in the stub.")
    for tool in blank:
        if close := difflib.get_close_matches(tool, task.tools.keys() - blank, n=1, cutoff=0.85):
            notes.append(f"By {tool}, did you mean {close[0]}?")
    return notes
