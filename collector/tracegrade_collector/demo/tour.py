"""What `tracegrade demo` does and says."""

import itertools
import sys
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console
from rich.text import Text

import tracegrade
from tracegrade._shared.collector_address import PROTOBUF
from tracegrade._shared.collector_client import Client
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.formatting import counted, percent
from tracegrade._shared.server_extra import SERVER_HINT, engine_unsupported
from tracegrade_collector.demo.agent import GOOD, REGRESSED, SUITE, TaxAdvisor
from tracegrade_collector.demo.history import SERVICE, past_day
from tracegrade_collector.demo.reviews import REVIEWED, WAITING, review_sample
from tracegrade_collector.demo.traffic import play_traffic
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.gate.report import Report
from tracegrade_scorers.gate.report_fields import ReportData
from tracegrade_scorers.grading.grade import grade
from tracegrade_scorers.model.graded import Graded
from tracegrade_scorers.model.run import Run
from tracegrade_scorers.model.span import Trace
from tracegrade_scorers.reading.assembly.assemble import read_runs
from tracegrade_scorers.reading.otlp.protobuf import request_from_spans
from tracegrade_scorers.replay.collector_requests import store_spans
from tracegrade_scorers.replay.session import Options, replay
from tracegrade_scorers.reports.runs.examples import shown_runs
from tracegrade_scorers.reports.runs.saved import runs_with_ids
from tracegrade_scorers.reports.runs.terminal import print_runs
from tracegrade_scorers.reports.runs_table import RunsTable
from tracegrade_scorers.reports.steps_table import steps_table
from tracegrade_scorers.reports.terminal import print_report, print_verdict
from tracegrade_scorers.reports.what_broke import causes
from tracegrade_scorers.suite.loading import load_suite

_SCORING_PATIENCE_SECONDS = 90


class Tour:
    def __init__(self) -> None:
        self._console = Console(highlight=False, markup=False, width=None if sys.stdout.isatty() else 120)
        self._config = Config()

    def in_memory(self) -> None:
        self._score(self._introduce())
        with TemporaryDirectory(prefix="tracegrade-demo-") as folder:
            self._gate(Path(folder))
        cause = engine_unsupported() or SERVER_HINT
        self._console.print(f"\nScored in memory. There are no pages, because {cause}", soft_wrap=True)

    def with_collector(self, url: str, stay: bool) -> None:
        traces = self._introduce()
        with Client(url) as client, TemporaryDirectory(prefix="tracegrade-demo-") as folder:
            request = request_from_spans(span for trace in traces for span in trace.spans)
            headers = {"Content-Type": PROTOBUF}
            client.request("POST", "/v1/traces", "INGEST", content=request.SerializeToString(), headers=headers)
            scored = self._score(traces)
            runs = len(scored)
            for release, report in zip((GOOD, REGRESSED), self._gate(Path(folder)), strict=True):
                saved = Path(folder, release.version)
                report.data["collector_url"] = client.url
                posted: dict[str, object] = {"report": report.data, "shown_runs": shown_runs(report.data, saved)}
                posted |= {"service": SERVICE, "version": release.version}
                stored = client.request("POST", "/api/evals", "INGEST", json=posted).json()["id"]
                store_spans(client, saved)
            self._console.print(f"\nEvery failure, with its prompts and costs: {url}/evals/{stored}", soft_wrap=True)
            self._wait_for_scores(client, runs)
            self._estimate(client, scored)
        self._heading("4. The pages")
        self._console.print(f"The collector has stored and scored {runs:,} runs. They are deleted when the demo stops.")
        if not stay:
            self._console.print("It stops now, so the links above lead nowhere. To see the pages, leave out --exit.")
        else:
            with suppress(KeyboardInterrupt):
                self._console.print(Text.assemble("Open ", (url, "bold underline")), soft_wrap=True)
                self._console.print(f"In another terminal, try: tracegrade findings --url {url}", soft_wrap=True)
                self._console.print("The agent keeps working, and your own can send OTLP there. Ctrl-C stops the demo.")
                _keep_playing(url)

    def _introduce(self) -> list[Trace]:
        self._console.print(
            "This is an example agent, a Spanish tax advisor. Its model is a script with seeded faults, and its token "
            "counts and times are made up. Nothing leaves this machine.",
            style="dim",
        )
        return past_day()

    def _score(self, traces: list[Trace]) -> list[Run]:
        results = [grade([run], self._config) for run in read_runs(traces, self._config)]
        self._heading("1. A day in production")
        tables: dict[str | None, RunsTable] = defaultdict(lambda: RunsTable("run"))
        for graded in results:
            tables[graded.runs[0].version].add(graded)
        for version, table in tables.items():
            self._console.print(f"Version {version}", style="bold")
            self._console.print("\n".join(f"  {line}" for line in table.totals()))
        self._console.print()
        self._console.print(steps_table(max(results, key=_worth_showing)))
        self._console.print("\nThis run has no error, and its answer is false. A signal caught it:\n")
        self._console.print(steps_table(next(each for each in results if each.signals_among(["unreported_failure"]))))
        return [graded.runs[0] for graded in results]

    def _estimate(self, client: Client, runs: list[Run]) -> None:
        self._heading("3. How often it really fails")
        review_sample(client, runs)
        self._console.print(f"A script, not a person, has reviewed {REVIEWED} tasks that were drawn at random.")
        outcome = client.get("/api/outcome")
        self._console.print(outcome["headline"], style="bold")
        self._console.print(f"Only {percent(outcome['error_rate'])} end in an error.")
        self._console.print(f"{WAITING} more are waiting for you at {client.url}/review", soft_wrap=True)

    def _gate(self, folder: Path) -> list[Report]:
        suite = load_suite(SUITE)
        self._heading("2. The golden suite, replayed against each version")
        good = replay(TaxAdvisor(GOOD), suite, self._config, Options(progress=True, out=folder / GOOD.version))
        options = Options(progress=True, baseline=good.data, out=folder / REGRESSED.version)
        regressed = replay(TaxAdvisor(REGRESSED), suite, self._config, options)
        for report in (good, regressed):
            # The folder will be gone, and whatever repository the demo was started in is not the agent's.
            del report.data["runs_folder"]
            report.data["commit"] = report.data["branch"] = report.data["uncommitted"] = None
        self._console.print(_two_rates(regressed.data) + "\n", style="dim")
        print_report(regressed.data, self._console)
        self._console.print(f"\nVersion {GOOD.version}, on the same suite:")
        print_verdict(good.data, self._console)
        self._explain(regressed, folder / REGRESSED.version)
        return [good, regressed]

    def _explain(self, regressed: Report, folder: Path) -> None:
        cause = next(cause for cause in causes(regressed.data) if "passing_run" in cause.example)
        ids = cause.example["trace_id"], cause.example["passing_run"]["trace_id"]
        runs = runs_with_ids(folder, ids)
        self._console.print(f"\nWhat broke in {REGRESSED.version}: {cause.reason}. {cause.extent}.", style="bold")
        self._console.print("This is one of them beside a run that passed, as 'tracegrade diff' shows them:\n")
        print_runs(self._console, runs[ids[0]], runs[ids[1]])

    def _wait_for_scores(self, client: Client, runs: int) -> None:
        deadline = time.monotonic() + _SCORING_PATIENCE_SECONDS
        while (scored := int(client.sql("SELECT count() AS runs FROM runs")[0]["runs"])) < runs:
            if time.monotonic() > deadline:
                raise TracegradeError(f"the collector scored only {scored} of the demo's {runs} runs")
            time.sleep(0.25)

    def _heading(self, title: str) -> None:
        self._console.print()
        self._console.rule(title, align="left", style="dim")


def _two_rates(report: ReportData) -> str:
    """The report has two rates of success, which come out so close here that they look like a slip."""
    cases, scenarios = counted(len(report["cases"]), "case"), counted(len(report["scenarios"]), "scenario")
    return (
        f"The suite has {cases} of one turn, and {scenarios}, which are whole conversations. Accuracy counts only the "
        "cases. Success against the baseline counts both, so the two figures differ."
    )


def _worth_showing(graded: Graded) -> tuple[bool, float]:
    """A short run with a retry and the most waste."""
    return graded.retries > 0 and len(graded.steps) <= 10, graded.cost.waste or 0


def _keep_playing(url: str) -> None:
    tracegrade.init(SERVICE, endpoint=url)
    for seed in itertools.count(1):
        play_traffic(1, seed=seed, pace=1.2)
        tracegrade.flush()
        time.sleep(4)
