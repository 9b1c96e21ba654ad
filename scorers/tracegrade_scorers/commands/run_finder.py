"""Finds the run that an argument of `tracegrade diff` names."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from tracegrade._shared.caseless import caseless
from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.gate.report_fields import DEFAULT_FOLDER
from tracegrade_scorers.grading.grade import grade
from tracegrade_scorers.grading.tasks import tasks_of
from tracegrade_scorers.model.span import Trace
from tracegrade_scorers.reading.assembly.assemble import read_runs
from tracegrade_scorers.reading.files.read import read_traces
from tracegrade_scorers.replay.collector_requests import connect, fetch_trace
from tracegrade_scorers.reports.runs.comparison import shared_steps
from tracegrade_scorers.reports.runs.saved import RUNS_FILE, saved_runs
from tracegrade_scorers.reports.runs.transcript import Transcript, transcript_of


class RunFinder:
    def __init__(self, folders: Sequence[Path], url: str | None, config: Config) -> None:
        for folder in folders:
            if not (folder / RUNS_FILE).is_file():
                raise TracegradeError(f"{folder}: it has no {RUNS_FILE}. Give the folder that was an eval's --out.")
        self._folders, self._url, self._config = folders or [Path(DEFAULT_FOLDER)], url, config

    def find(self, name: str) -> Transcript:
        if Path(name).is_file():
            return self._only_run(name, list(read_traces([Path(name)])))
        start = name.strip().lower()
        of_case: list[Transcript] = []
        with_id: dict[str, Transcript] = {}
        for run in self._saved():
            if caseless(run["case"] or "") == caseless(name) and not run.get("from_baseline"):
                of_case.append(run)
            elif len(start) >= 4 and any(trace_id.startswith(start) for trace_id in run["trace_ids"]):
                with_id.setdefault(run["trace_id"], run)
        if of_case:
            failed = [run for run in of_case if not run["passed"]] or of_case
            alike = Counter(tuple(run["reasons"]) for run in failed)
            return max(failed, key=lambda run: alike[tuple(run["reasons"])])
        if len(with_id) > 1:
            raise TracegradeError(f"{len(with_id)} runs have an id that starts with {start}. Give more of it.")
        if with_id:
            return with_id.popitem()[1]
        places = ", ".join(map(str, self._folders))
        if self._url and re.fullmatch("[0-9a-f]{32}", start):
            with connect(self._url) as collector:
                if (trace := fetch_trace(collector, start)).spans:
                    return self._only_run(name, [trace])
                raise TracegradeError(f"the trace {start} is neither in {places} nor at {collector.url}")
        raise TracegradeError(
            f"'{name}' is no file, and no run or case in {places}. Name the eval's folder with --out, or give a whole "
            "trace id and a collector's --url."
        )

    def counterpart(self, run: Transcript) -> Transcript | None:
        """The run of the same case with the other result that stays with it the longest."""
        others = (one for one in self._saved() if one["case"] == run["case"] and one["passed"] != run["passed"])
        return max(others, key=lambda other: shared_steps(run, other), default=None) if run["case"] else None

    def _saved(self) -> Iterator[Transcript]:
        for folder in self._folders:
            for each in (folder, *sorted(folder.glob("variants/*"))):
                yield from saved_runs(each)

    def _only_run(self, name: str, traces: list[Trace]) -> Transcript:
        tasks = list(tasks_of(read_runs(traces, self._config)))
        if len(tasks) != 1:
            raise TracegradeError(f"{name}: it holds {len(tasks) or 'no'} runs or conversations, and one is needed")
        return transcript_of(grade(tasks[0], self._config), traces)
