"""`tracegrade outcome`."""

from typing import Annotated

import typer

from tracegrade._shared.collector_address import DEFAULT_URL
from tracegrade._shared.collector_client import Client, Url
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.formatting import counted, money, percent
from tracegrade_collector.analysis.outcome.fields import CheckOutcome, FailureRate, Outcome
from tracegrade_collector.commands import shared
from tracegrade_collector.commands.accuracy_table import ACCURACY_HEADER, accuracy_cells, kappa_cell, share_cell
from tracegrade_collector.commands.screen import Screen, print_json


@shared.scoped(since="7d")
def outcome(
    scope: shared.CommandFilter,
    check: Annotated[
        str | None, typer.Option(metavar="NAME", help="List the tasks on which this check and the reviewers disagree.")
    ] = None,
    url: Url = DEFAULT_URL,
    as_json: shared.Json = False,
) -> None:
    """Estimate how often tasks fail, and how far each check can be trusted.

    The estimate comes from reviews of tasks that 'tracegrade review --sample N' has drawn.
    """
    with Client(url) as client:
        result: Outcome = client.get("/api/outcome", **scope.query)
        if as_json:
            return print_json(result)
        screen = Screen()
        if not result["tasks"]:
            return screen.say(f"There are {scope.why_empty(client)}.")
    if check:
        return _disagreements(screen, result["checks"], check, client.url)
    screen.say(f"{counted(result['tasks'], 'task')} {scope.period}", "dim")
    screen.say(result["headline"], "bold")
    for note in result["notes"]:
        screen.say(note)
    if result["cost_per_success_interval"]:
        low, high = result["cost_per_success_interval"]
        spread = f"{money(low)} to {money(high)}" if high else f"at least {money(low)}"
        gap = f" That leaves out {percent(share)} of tasks, unpriced." if (share := result["unpriced_share"]) else ""
        costs = f"{money(result['cost_per_success'])} ({spread}), against {money(result['cost_per_task'])} for any task"
        screen.say(f"A successful task costs {costs}.{gap}")
    if result["failure_rate"] is None:
        screen.say("To draw tasks for review: tracegrade review --sample 50")
    if len(result["versions"]) > 1:
        screen.say()
        rows = ((each["version"] or "(none)", *_rate_cells(each)) for each in result["versions"])
        screen.table(("Version", "Tasks", "Reviews", "Failure rate", "Error rate", "Cost per success"), rows)
    _checks(screen, result["checks"])
    if result["reviewers"]:
        screen.say()
        pairs = (
            (
                " and ".join(pair["reviewers"]),
                f"{pair['tasks']:,}",
                percent(pair["agreement"]),
                kappa_cell(pair["kappa"], pair["kappa_interval"]),
            )
            for pair in result["reviewers"]
        )
        screen.table(("Reviewers", "Tasks", "Agreement", "Kappa"), pairs)


def _rate_cells(rate: FailureRate) -> tuple[str, ...]:
    estimate = share_cell(rate["failure_rate"], [rate["low"] or 0, rate["high"] or 0])
    counts = f"{rate['tasks']:,.0f}", f"{rate['reviewed']:,}"
    return *counts, estimate, percent(rate["error_rate"]), money(rate["cost_per_success"])


def _checks(screen: Screen, checks: list[CheckOutcome]) -> None:
    rows = []
    for check in checks:
        for each in check["versions"] if check["flagged"] or check["kind"] != "signal" else ():
            version = f" {each['version'] or 'unversioned'}" if len(check["versions"]) > 1 else ""
            flagged = f"{each['flagged']:,.0f} of {each['tasks']:,.0f}"
            rows.append((f"{check['name']} ({check['kind']}{version})", flagged, *accuracy_cells(each)))
    if rows:
        screen.say()
        screen.table(("Check", "Flagged", *ACCURACY_HEADER), rows)
    if any(check["disagreements"] for check in checks if check["flagged"] or check["kind"] != "signal"):
        screen.say("--check NAME lists the tasks on which a check and the reviewers disagree.", "dim")


def _disagreements(screen: Screen, checks: list[CheckOutcome], name: str, url: str) -> None:
    named = [check for check in checks if check["name"].casefold() == name.casefold()]
    if not named:
        raise TracegradeError(f"--check: there is no '{name}'. Known: {', '.join(check['name'] for check in checks)}")
    for each in (version for check in named for version in check["versions"]):
        version = f", version {each['version']}" if each["version"] else ""
        screen.say(f"{name}{version}: {counted(len(each['disagreements']), 'disagreement')}", "bold")
        for task in each["disagreements"]:
            print(f"{'false alarm' if task['flagged'] else 'missed':<12} {url}/runs/{task['trace_id']}/conversation")
