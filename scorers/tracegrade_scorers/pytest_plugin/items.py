"""A suite folder as pytest sees it. The chosen cases are replayed together, once; each test reads its result."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.config.loading import load_config
from tracegrade_scorers.gate.report import Report
from tracegrade_scorers.gate.thresholds import holds
from tracegrade_scorers.replay.cassettes.folder import CassetteOptions
from tracegrade_scorers.replay.session import Options, replay
from tracegrade_scorers.reports.cassette_wording import miss_notes
from tracegrade_scorers.reports.junit import failures_text
from tracegrade_scorers.reports.wording import gate_sentence
from tracegrade_scorers.suite.documents import SUFFIXES
from tracegrade_scorers.suite.loading import Suite, load_suite
from tracegrade_scorers.suite.model import DEFAULT_LIMITS, Case, Scenario, Thresholds
from tracegrade_scorers.suite.spreadsheets import TABLE_SUFFIXES


@dataclass(eq=False)
class SuiteFinder:
    agent: str
    iterations: int
    cassettes: CassetteOptions

    def pytest_collect_directory(self, path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        """A folder with Python tests of its own is left to pytest."""
        files = [file for name in ("unit", "scenarios") for file in (path / name).rglob("*")]
        if any(file.suffix.lower() in (*SUFFIXES, *TABLE_SUFFIXES) for file in files) and not any(
            path.rglob("test_*.py")
        ):
            return SuiteFolder.from_parent(parent, path=path, finder=self)
        return None


class SuiteFolder(pytest.Directory):
    def __init__(self, *, finder: SuiteFinder, **options: Any) -> None:
        super().__init__(**options)
        self._finder = finder

    def collect(self) -> Iterator[pytest.Item]:
        try:
            self.suite: Suite = load_suite(self.path)
        except TracegradeError as error:
            raise self.CollectError(str(error)) from None
        for note in self.suite.notes:
            self.warn(pytest.PytestCollectionWarning(note))
        yield from (GoldenTest.from_parent(self, name=task.id, task=task) for task in self.suite.tasks)
        yield GoldenTest.from_parent(self, name="[gate]", task=None)

    @cached_property
    def outcome(self) -> Report | TracegradeError:
        chosen = [item.task for item in self.session.items if isinstance(item, GoldenTest) and item.parent is self]
        suite = self.suite
        if None not in chosen:
            suite = replace(suite, tasks=[task for task in chosen if task], thresholds=Thresholds(), narrowed=True)
        options = Options(self._finder.iterations, cassettes=self._finder.cassettes)
        suites = {item.parent for item in self.session.items if isinstance(item, GoldenTest)}
        if options.cassettes.folder and len(suites) > 1:
            return TracegradeError("each suite needs its own folder of cassettes, so run one suite at a time")
        try:
            return replay(self._finder.agent, suite, load_config(None), options)
        except TracegradeError as error:
            return error


class GoldenTest(pytest.Item):
    """A task passes if its own success rate reaches `minSuccessRate`, or else the threshold of its layer."""

    def __init__(self, *, task: Case | Scenario | None, **options: Any) -> None:
        super().__init__(**options)
        self.task = task
        self.extra_keyword_matches.update(task.tags if task else ())

    def runtest(self) -> None:
        assert isinstance(self.parent, SuiteFolder)
        report = self.parent.outcome
        if isinstance(report, TracegradeError):
            pytest.fail(str(report), pytrace=False)
        if report["partial"]:
            pytest.exit(report["reason"])
        misses = use["misses"] if (use := report.data.get("cassettes")) else []
        if misses := [miss for miss in misses if self.task is None or miss["case"] == self.task.id]:
            pytest.fail("\n".join(miss_notes(misses)), pytrace=False)
        if self.task is None:
            if report.exit_code:
                broken = (gate_sentence(gate) for gate in report["gates"] if not gate["passed"])
                pytest.fail("\n".join([f"{report['verdict']}: {report['reason']}", *broken]), pytrace=False)
            return
        limits = DEFAULT_LIMITS | (self.parent.suite.thresholds or Thresholds()).limits
        layer = "minAccuracy" if isinstance(self.task, Case) else "minScenarioSuccessRate"
        needed = 1 if self.task.must_pass else limits.get("minSuccessRate", limits[layer])
        result = next(one for one in report["cases"] + report["scenarios"] if one["id"] == self.task.id)
        if not holds(result["success_rate"], needed, is_floor=True):
            pytest.fail(f"{needed:.0%} must succeed, but {failures_text(result, report.data)}", pytrace=False)

    def reportinfo(self) -> tuple[Path, None, str]:
        return self.path, None, self.name
