"""`tracegrade eval --matrix`: the same command once for each variant, each in a process of its own."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from math import prod
from pathlib import Path
from typing import IO

from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.terminal import printable
from tracegrade_scorers.gate.finished_reports import load_report
from tracegrade_scorers.gate.report import Report
from tracegrade_scorers.gate.report_fields import Estimate, ReportData
from tracegrade_scorers.gate.variants import NamedReport, compare_variants
from tracegrade_scorers.statistics.formulas import total

MODEL = "model"
_MOST_VARIANTS = 32
_OWN_OPTIONS = ("--matrix", "--out", "--url", "--budget")  # each takes a value
_VERDICT_CODES = (0, 1, 3)

Settings = Mapping[str, str]


def variants_of(axes: Sequence[str], agent: str) -> list[Settings]:
    """Every combination, in the order in which the values were given."""
    values: dict[str, list[str]] = {}
    for axis in axes:
        name, equals, listed = (part.strip() for part in axis.partition("="))
        choices = [choice.strip() for choice in listed.split(",")]
        if not (equals and re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)):
            raise TracegradeError(f"--matrix {axis}: write NAME=a,b for an environment variable, or model=a,b")
        if name in values or len(set(choices)) < len(choices):
            raise TracegradeError(f"--matrix {axis}: give each name and each value once")
        if name == MODEL and "" in choices:
            raise TracegradeError(f"--matrix {axis}: a model's name is missing")
        if name != MODEL and agent.lower().startswith(("http://", "https://")):
            raise TracegradeError(
                f"--matrix {axis}: a running service does not see this process's environment. "
                "Run one eval for each setting, and give their reports to 'tracegrade compare'"
            )
        values[name] = choices
    if not 2 <= (count := prod(map(len, values.values()))) <= _MOST_VARIANTS:
        raise TracegradeError(f"--matrix needs from 2 to {_MOST_VARIANTS} variants, and these values make {count}")
    return [dict(zip(values, chosen, strict=True)) for chosen in product(*values.values())]


def run_matrix(variants: Sequence[Settings], out: Path, budget: float | None) -> Report:
    """The first variant's report, with the comparison added. They run in turn, so that their times can be compared."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    reports = []
    for number, settings in enumerate(variants, 1):
        name, folder = _name_and_folder(number, settings)
        print(f"Variant {number} of {len(variants)}: {printable(name)}", file=sys.stderr, flush=True)
        shares = [] if budget is None else ["--budget", str(budget / len(variants))]
        if (
            _run(settings, ["--out", str(out / folder), "--url", "", "--json", "--variant", name, *shares])
            not in _VERDICT_CODES
        ):
            raise TracegradeError(f"the variant {name} could not be run")
        reports.append(NamedReport(name, folder, load_report(out / folder)))
        if MODEL in settings:
            _check_swap(settings[MODEL], reports[-1])
    first: ReportData = json.loads((out / "report.json").read_bytes())
    comparison = compare_variants(reports)
    first["variants"], first["disagreements"] = comparison["variants"], comparison["disagreements"]
    first["notes"] += [*comparison["notes"], f"The verdict is that of the first variant, {reports[0].name}."]
    spends = [one.report.spend for one in reports]
    first["spend"] = {
        "live_calls": sum(spend.live_calls for spend in spends),
        "replayed_calls": sum(spend.replayed_calls for spend in spends),
        "usd": total(spend.usd for spend in spends),
    }
    if unrecorded := [one.name for one in reports[1:] if one.report.cassettes and one.report.cassettes.misses]:
        first["notes"].append(
            f"Runs with no recording count as failures of {', '.join(unrecorded)}. Record them first."
        )
    return Report(first)


def estimate_matrix(variants: Sequence[Settings], out: Path, budget: float | None) -> Estimate:
    """The sum of the variants' own estimates."""
    parts: list[Estimate] = []
    shares = [] if budget is None else ["--budget", str(budget / len(variants))]
    for number, settings in enumerate(variants, 1):
        name, folder = _name_and_folder(number, settings)
        with tempfile.TemporaryFile() as printed:
            if _run(settings, ["--out", str(out / folder), "--json", "--variant", name, *shares], printed):
                raise TracegradeError(f"the variant {name} could not be estimated")
            printed.seek(0)
            parts.append(json.load(printed)["estimate"])
    return {
        "runs": sum(part["runs"] for part in parts),
        "live_runs": sum(part["live_runs"] for part in parts),
        "usd": total(part["usd"] for part in parts),
        "usd_without_cassettes": total(part["usd_without_cassettes"] for part in parts),
        "duration_ms": total(part["duration_ms"] for part in parts),
        "concurrency": parts[0]["concurrency"],
        "sources": dict(sum((Counter(part["sources"]) for part in parts), Counter())),
        "paid_usd": total(part["paid_usd"] for part in parts),
    }


def _name_and_folder(number: int, settings: Settings) -> tuple[str, str]:
    name = " ".join(f"{key}={value}" for key, value in settings.items())
    return name, "." if number == 1 else f"variants/{number}-{re.sub(r'[^A-Za-z0-9.]+', '-', name)[:60].strip('-.')}"


def _check_swap(model: str, variant: NamedReport) -> None:
    """Otherwise one model would be compared with itself under two names."""
    if variant.report.tasks and model not in variant.report.models:
        used = ", ".join(variant.report.models) or "no model that was traced"
        raise TracegradeError(
            f"the variant {variant.name} called {used}. Only a request that Tracegrade sees at the HTTP client can "
            "have its model swapped. Let the agent read its model from a variable, and use --matrix NAME=a,b"
        )


def _run(settings: Settings, options: list[str], stdout: IO[bytes] | int = subprocess.DEVNULL) -> int:
    environment = {key: value for key, value in os.environ.items() if key != "GITHUB_STEP_SUMMARY"}
    environment |= {key: value for key, value in settings.items() if key != MODEL}
    model = ["--model", settings[MODEL]] if MODEL in settings else []
    command = [sys.executable, "-P", "-m", "tracegrade", "eval", *options, *model, *_other_arguments(sys.argv[2:])]
    with subprocess.Popen(command, env=environment, stdout=stdout) as process:
        try:
            return process.wait()
        except KeyboardInterrupt:
            process.terminate()
            process.wait()
            raise


def _other_arguments(arguments: Sequence[str]) -> Iterator[str]:
    rest = iter(arguments)
    for argument in rest:
        if argument in _OWN_OPTIONS:
            next(rest, None)
        elif argument.partition("=")[0] not in _OWN_OPTIONS:
            yield argument
