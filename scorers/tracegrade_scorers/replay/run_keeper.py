"""Saves each run of an eval in the report's folder as soon as it is graded, masked as the config says."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

from tracegrade._shared import attribute_names
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.interception import agents_mask_rules
from tracegrade._shared.masking import Masker, MaskRules, compiled_rules
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.gate.report_fields import ReportData, tasks_in
from tracegrade_scorers.gate.results import Attempt, Failure
from tracegrade_scorers.model.graded import Graded
from tracegrade_scorers.model.span import Attributes, LogRecord, Span, Trace
from tracegrade_scorers.reading.otlp.json_writing import logs_document, spans_document
from tracegrade_scorers.replay.models import configured_masks
from tracegrade_scorers.reports.files import prepare_folder
from tracegrade_scorers.reports.runs.examples import add_passing_runs
from tracegrade_scorers.reports.runs.saved import RUNS_FILE, SPANS_FILE, LineWriter, add_runs, saved_runs
from tracegrade_scorers.reports.runs.transcript import Transcript, transcript_of


class _Masking:
    """Prompts repeat from call to call and from run to run, so what was masked is remembered."""

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self.text = lru_cache(2048)(self._text)

    def _text(self, text: str, key: str = "") -> str:
        return str(self._masker.mask_value(text, key.rpartition(".")[2]))

    def attributes(self, attributes: Attributes) -> dict[str, str]:
        return {key: self.text(text, key) for key, text in attributes.items()}

    def span(self, span: Span, labels: Attributes) -> Span:
        return replace(
            span,
            trace_state=attribute_names.REPLAY_TRACE_STATE,
            name=self.text(span.name),
            status_message=self.text(span.status_message),
            attributes={**self.attributes(span.attributes), **labels},
            resource=self.attributes(span.resource),
            events=tuple(
                replace(e, name=self.text(e.name), attributes=self.attributes(e.attributes)) for e in span.events
            ),
            links=tuple(replace(link, attributes=self.attributes(link.attributes)) for link in span.links),
        )

    def log(self, record: LogRecord) -> LogRecord:
        attributes, resource = self.attributes(record.attributes), self.attributes(record.resource)
        return replace(record, body=self.text(record.body), attributes=attributes, resource=resource)

    def failure(self, failure: Failure) -> Failure:
        return replace(
            failure,
            misses=[replace(miss, message=self.text(miss.message)) for miss in failure.misses],
            input=failure.input and self.text(failure.input),
            output=failure.output and self.text(failure.output),
            expected=cast(Any, self._masker.mask_value(failure.expected)),
            actions=[replace(one, arguments=self._masker.mask_value(one.arguments)) for one in failure.actions],
        )

    def transcript(self, run: Transcript) -> None:
        for step in cast(list[dict[str, Any]], run["steps"]):
            for holder in (step, *step.get("prompt", ())):
                holder.update(
                    {key: self.text(holder[key]) for key in ("text", "arguments", "error") if holder.get(key)}
                )
            if signals := step.get("signals"):
                step["signals"] = list(map(self.text, signals))


class RunKeeper:
    def __init__(self, folder: Path, config: Config, spans: LineWriter, runs: LineWriter) -> None:
        self._folder, self._spans, self._runs = folder, spans, runs
        self._configured = configured_masks(config)
        self._masking = lru_cache(16)(self._masking_with)

    def _masking_with(self, agents_rules: MaskRules) -> _Masking:
        rules = dict.fromkeys((*self._configured, *agents_rules))
        return _Masking(Masker(compiled_rules(rules)))

    def keep(self, case: str, number: int, attempt: Attempt, graded: Graded, traces: Sequence[Trace]) -> None:
        """Also masks the attempt's failure, which the report quotes."""
        masking = self._masking(tuple(agents_mask_rules))
        attempt.failure = attempt.failure and masking.failure(attempt.failure)
        attempt.signals = [replace(signal, evidence=masking.text(signal.evidence)) for signal in attempt.signals]
        run = transcript_of(graded, traces)
        masking.transcript(run)
        run["case"], run["iteration"], run["passed"] = case, number, attempt.success
        run["reasons"] = [miss.message for miss in attempt.failure.misses] if attempt.failure else []
        self._runs.write(run)
        facts = {"case": case, "iteration": str(number), "result": "passed" if attempt.success else "failed"}
        labels = {f"{attribute_names.METADATA_PREFIX}eval.{name}": value for name, value in facts.items()}
        labels[attribute_names.REPLAY] = "true"
        if spans := [masking.span(span, labels) for trace in traces for span in trace.spans]:
            self._spans.write(spans_document(spans))
        if logs := [masking.log(record) for trace in traces for record in trace.logs]:
            self._spans.write(logs_document(logs))

    def finish(self, report: ReportData, baseline: Path | None) -> None:
        """Says in the report where its runs are, and how each failure differs from a run that passed."""
        earlier = _passing_runs(report, baseline) if baseline else []  # first, as the baseline may be in our folder
        self._spans.commit()
        self._runs.commit()
        report["runs_folder"] = str(self._folder)
        add_runs(self._folder, add_passing_runs(report, self._folder, earlier))


def baseline_folder(baseline: Path | ReportData | None) -> Path | None:
    """Where the baseline's runs are, if they were saved."""
    if isinstance(baseline, Path):
        return baseline if baseline.is_dir() else baseline.parent
    return Path(baseline["runs_folder"]) if baseline and "runs_folder" in baseline else None


def _passing_runs(report: ReportData, baseline: Path) -> list[Transcript]:
    """Of the cases that now never pass, and have not been edited."""
    compared = report["baseline"]["worse"] if report["baseline"] else []
    wanted = {task["id"] for task in tasks_in(report) if not task["successes"]} & {one["id"] for one in compared}
    try:
        runs = saved_runs(baseline) if wanted else iter(())
        return [{**run, "from_baseline": True} for run in runs if run["passed"] and run["case"] in wanted]
    except TracegradeError as error:  # the verdict does not depend on them
        report["notes"].append(f"The baseline's runs are not shown: {error}")
        return []


@contextmanager
def keeping_runs(folder: Path | None, config: Config) -> Iterator[RunKeeper | None]:
    """Unless the keeper has finished, the folder is left as it was."""
    if folder is None:
        yield None
        return
    prepare_folder(folder)
    with ExitStack() as stack:
        writers = []
        for name in (SPANS_FILE, RUNS_FILE):
            writers.append(LineWriter(folder / name))
            stack.callback(writers[-1].discard)
        yield RunKeeper(folder, config, *writers)
