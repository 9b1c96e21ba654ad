"""`tracegrade compare`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from tracegrade._shared.collector_address import DEFAULT_URL
from tracegrade._shared.collector_client import Client, Url
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.formatting import Unit, counted, figure, percent
from tracegrade_collector.analysis.fields import Comparison, Movement
from tracegrade_collector.commands import shared
from tracegrade_collector.commands.screen import Screen, print_json
from tracegrade_scorers.metrics import SCORE_PREFIX, SHOWN_UNLESS_GATED, metric_named, spellings

_ENDINGS = {"passed": (0, "green"), "regressed": (1, "red"), "inconclusive": (3, "yellow")}
_MARKS = {"same": "", "unknown": "too few"}
_STYLES = {"worse": "red", "better": "green"}


def compare(
    before: Annotated[
        str | None,
        typer.Argument(
            help="The old side: a service.version, a time window such as 48h..24h, or an eval's report.json."
        ),
    ] = None,
    after: Annotated[
        str | None, typer.Argument(help="The new side, in the same form. 24h.. means the last day.")
    ] = None,
    more: Annotated[list[Path] | None, typer.Argument(help="More reports.", show_default=False)] = None,
    since: shared.Since = "7d",
    service: shared.Service = None,
    agent: shared.AgentName = None,
    environment: shared.Environment = None,
    tenant: shared.Tenant = None,
    tolerance: Annotated[
        float, typer.Option(min=0, max=100, help="How much worse a metric may get, as a share of its old value.")
    ] = 0.1,
    min_sample: Annotated[int, typer.Option(min=2, help="How many scored tasks each side needs for a verdict.")] = 30,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Leave this metric or score out of the verdict. Repeatable."),
    ] = None,
    gate: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Let latency, a signal or any signal decide too. Repeatable."),
    ] = None,
    fail_on_shift: Annotated[
        bool, typer.Option("--fail-on-shift", help="Also fail if the agent's sequences of tools have shifted.")
    ] = False,
    html: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="For reports: also write the comparison, with a chart, to this page."),
    ] = None,
    url: Url = DEFAULT_URL,
    as_json: shared.Json = False,
) -> None:
    """Compare two versions or time windows to gate a canary, or the reports of evals.

    With no arguments, it compares the two newest versions.

    Exit codes: 0 no regression, 1 regression, 2 bad input, 3 inconclusive.
    """
    if any(map(_is_report, filter(None, (before, after)))):
        from tracegrade_scorers.commands.compare_reports import compare_reports

        raise typer.Exit(compare_reports([*map(Path, filter(None, (before, after))), *(more or ())], as_json, html))
    if more or html:
        raise TracegradeError("a third side and --html are only for the reports of evals")
    names = {"service": service, "agent": agent, "environment": environment, "tenant": tenant}
    with Client(url) as client:
        strictness = {"tolerance": tolerance, "min_sample": min_sample, "ignore": ignore, "gate": gate}
        result: Comparison = client.get("/api/compare", before=before, after=after, since=since, **strictness, **names)
    compared = [entry["name"] for entry in result["metrics"]]
    if strange := [name for name in ignore or () if all(name not in spellings(each) for each in compared)]:
        known = (metric_named(each).name.removeprefix(SCORE_PREFIX) for each in compared)
        raise TracegradeError(f"--ignore: there is no metric '{strange[0]}'. Known: {', '.join(known)}")
    if fail_on_shift and result["transitions"]["shifted"] and result["verdict"] != "regressed":
        result |= {"verdict": "regressed", "reason": "the mix of transitions has shifted"}
    if as_json:
        print_json(result)
    else:
        _print(result)
    raise typer.Exit(_ENDINGS[result["verdict"]][0])


def _is_report(side: str) -> bool:
    return side.lower().endswith(".json") or os.path.isfile(os.path.join(side, "report.json"))


def _print(result: Comparison) -> None:
    screen = Screen()
    old, new = (f"{side['name']} ({counted(side['tasks'], 'task')})" for side in (result["before"], result["after"]))
    screen.say(f"{result['service'] + ': ' if result['service'] else ''}{new} against {old}", "bold")
    screen.say()
    header = ("Before", "After", "Change, 95%", "")
    rows, styles = [], []
    for entry in result["metrics"]:
        unknown = f" ({percent(entry['unknown_share'])} unknown)" if entry["unknown_share"] else ""
        mark = _MARKS.get(entry["verdict"], entry["verdict"]) if entry["gated"] else "ignored"
        metric = metric_named(entry["name"])
        if not entry["gated"] and metric in SHOWN_UNLESS_GATED.values():
            mark = f"{entry['verdict']}, not gated" if entry["verdict"] in _STYLES else "not gated"
        rows.append((metric.label + unknown, *_figures(entry, metric.unit), mark))
        styles.append(_STYLES.get(mark, ""))
    screen.table(("Metric", *header), rows, styles=styles)
    for entry in (entry for entry in result["metrics"] if "judge" in entry):
        screen.say(f"{entry['name'].removeprefix(SCORE_PREFIX)} is a judge, {entry['judge']}.", "dim")
    transitions = result["transitions"]
    screen.say()
    if moves := [move for move in transitions["changes"] if move["shifted"]]:
        screen.say(f"The mix of transitions has shifted: {percent(transitions['distance'])} of it differs.")
        shifts = [(f"{move['from']} → {move['to']}", *_figures(move, "share")) for move in moves]
        screen.table(("Tasks with the transition", *header[:-1]), shifts)
    elif all(entry["verdict"] == "unknown" for entry in result["metrics"]):
        screen.say("There are too few tasks to compare the mix of transitions.")
    else:
        screen.say("The mix of transitions shows no significant shift.")
    screen.say()
    screen.say(f"{result['verdict'].upper()}: {result['reason']}.", f"bold {_ENDINGS[result['verdict']][1]}")


def _figures(entry: Movement, unit: Unit) -> tuple[str, str, str]:
    ends = (f"{'+' * (end > 0)}{figure(end, unit)}" for end in entry["interval"] or ())
    return figure(entry["before"], unit), figure(entry["after"], unit), " to ".join(ends)
