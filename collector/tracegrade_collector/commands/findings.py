"""`tracegrade findings`."""

from typing import Annotated

import typer

from tracegrade_collector.client import DEFAULT_URL, Client, Url
from tracegrade_collector.commands import shared
from tracegrade_collector.production.wording import counted, money, percent


def findings(
    since: shared.Since = "24h",
    until: shared.Until = None,
    service: shared.Service = None,
    agent: shared.Agent = None,
    version: shared.Version = None,
    environment: shared.Environment = None,
    tenant: shared.Tenant = None,
    limit: Annotated[int, typer.Option(min=1, max=1000, help="The most findings.")] = 10,
    url: Url = DEFAULT_URL,
    as_json: shared.Json = False,
) -> None:
    """Rank where the money and the failures go, with example runs."""
    names = {"service": service, "agent": agent, "version": version, "environment": environment, "tenant": tenant}
    with Client(url) as client:
        result = client.get("/api/findings", since=since, until=until, limit=limit, **names)
    if as_json:
        return shared.print_json(result)
    screen, period = shared.Screen(), shared.period_text(since, until)
    if not result["tasks"]:
        return screen.say(f"No runs {period}.")
    sums = f"{money(result['cost'])} spent, {money(result['waste'])} wasted"
    unpriced = f"{percent(result['unpriced_share'])} of calls unpriced"
    screen.say(f"{counted(result['tasks'], 'task')} {period}: {sums}, {unpriced}", "dim")
    for rank, finding in enumerate(result["findings"], 1):
        screen.say()
        screen.say(finding["title"], "bold", indent=4, lead=f"{rank}. ")
        if finding["error"]:
            screen.say(finding["error"], "red", indent=4)
        looped = f" ({finding['loops']:,.0f} looped)" if finding.get("loops") else ""
        examples = finding["examples"][: max(1, (screen.width - 40) // 34)]
        screen.say(f"{counted(finding['runs'], 'run')}{looped}, such as {', '.join(examples)}", "dim", indent=4)
    screen.say()
    if result["findings"]:
        screen.say("To make a golden case of one: tracegrade promote TRACE_ID --suite DIR", "dim")
    else:
        screen.say("Nothing failed, and nothing was wasted.")
