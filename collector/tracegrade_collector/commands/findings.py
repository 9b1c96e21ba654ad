"""`tracegrade findings`."""

from typing import Annotated

import typer

from tracegrade._shared.collector_address import DEFAULT_URL
from tracegrade._shared.collector_client import Client, Url
from tracegrade._shared.formatting import counted, money, percent
from tracegrade_collector.analysis.fields import Findings
from tracegrade_collector.commands import shared
from tracegrade_collector.commands.screen import Screen, print_json

_ERRORS_SHOWN = 5


@shared.scoped(since="24h")
def findings(
    scope: shared.CommandFilter,
    limit: Annotated[int, typer.Option(min=1, max=1000, help="Show at most this many findings.")] = 10,
    url: Url = DEFAULT_URL,
    as_json: shared.Json = False,
) -> None:
    """Rank where the money and the failures go, with example runs."""
    with Client(url) as client:
        result: Findings = client.get("/api/findings", limit=limit, **scope.query)
        if as_json:
            return print_json(result)
        screen = Screen()
        if not result["runs"]:
            return screen.say(f"There are {scope.why_empty(client)}.")
    least = "at least " * bool(result["unpriced_share"] and result["waste"] is not None)
    sums = f"{least}{money(result['cost'])} spent, {least}{money(result['waste'])} wasted"
    unpriced = f"{percent(result['unpriced_share'])} of calls unpriced"
    screen.say(f"{counted(result['runs'], 'run')} {scope.period}: {sums}, {unpriced}", "dim")
    for rank, finding in enumerate(result["findings"], 1):
        screen.say()
        screen.say(finding["title"], "bold", indent=4, lead=f"{rank}. ")
        errors = finding.get("errors", [])
        for each in errors[:_ERRORS_SHOWN]:
            facts = f"{counted(each['calls'], 'call')}, {money(each['waste'])} wasted"
            screen.say(f"{each['error'] or '(no message)'} ({facts})", "red", indent=4)
        if len(errors) > _ERRORS_SHOWN:
            screen.say("--json has more of its errors.", "dim", indent=4)
        if finding["error"] and not errors:
            screen.say(finding["error"], "red", indent=4)
        looped = f" ({finding['loops']:,.0f} looped)" if finding.get("loops") else ""
        examples = finding["examples"][: max(1, (screen.width - 40) // 34)]
        screen.say(f"{counted(finding['runs'], 'run')}{looped}, such as {', '.join(examples)}", "dim", indent=4)
    screen.say()
    if result["findings"]:
        screen.say("To make a golden case of one: tracegrade promote TRACE_ID --suite DIR", "dim")
    else:
        screen.say("Nothing failed, and nothing was wasted.")
