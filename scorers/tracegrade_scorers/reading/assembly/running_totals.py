"""CrewAI keeps one count of tokens for each agent, and its spans carry that count as it stands after each task."""

import re
from collections import defaultdict

from tracegrade._shared.usage import COUNTS, Usage
from tracegrade_scorers.reading.assembly.tree import Node
from tracegrade_scorers.reading.dialects.base import ModelReport

_CREW_USAGE = "crewai.crew.token_usage"
_REQUESTS = re.compile(r"successful_requests['\"]?[=:] ?(\d{1,9})")
_MAX_CALLS = 1000


def has_running_totals(agent: Node) -> bool:
    return "crewai" in agent.span.scope


def own_reports(agents: list[Node]) -> dict[Node, ModelReport]:
    """What each span added to its agent's count. A count that has fallen was started anew."""
    reports = {}
    earlier: dict[str | None, Usage] = {}
    for agent in sorted(agents, key=lambda agent: agent.span.end_ns):
        report = agent.dialect.model(agent.span)
        total = report.usage
        if total.input is None:
            continue
        identity = agent.span.attributes.get("gen_ai.agent.id") or agent.agent
        before, earlier[identity] = earlier.get(identity), total
        if before and total.input >= (before.input or 0) and (total.output or 0) >= (before.output or 0):
            report.usage = Usage()
            for name in COUNTS:
                if (count := getattr(total, name)) is not None:
                    setattr(report.usage, name, max(0, count - (getattr(before, name) or 0)))
            report.cost = None
        reports[agent] = report
    return reports


def calls_behind(reports: dict[Node, ModelReport]) -> dict[Node, int]:
    """The crew's span says how many calls there were in all. They are shared out by tokens, at least one to a task."""
    crews: dict[Node | None, list[Node]] = defaultdict(list)
    for agent in reports:
        crew = agent.owner
        while crew and _CREW_USAGE not in crew.span.attributes:
            crew = crew.owner
        crews[crew].append(agent)
    calls = dict.fromkeys(reports, 1)
    for crew, agents in crews.items():
        if crew and (stated := _REQUESTS.search(crew.span.attributes[_CREW_USAGE])):
            for _ in range(min(int(stated[1]), _MAX_CALLS) - len(agents)):
                calls[max(agents, key=lambda agent: (reports[agent].usage.input or 0) / calls[agent])] += 1
    return calls


def shares_of(usage: Usage, calls: int) -> list[Usage]:
    """Even ones, which add up to the whole."""
    shares = [Usage() for _ in range(calls)]
    for name in COUNTS:
        if (count := getattr(usage, name)) is not None:
            for place, share in enumerate(shares):
                setattr(share, name, (count + place) // calls)
    return shares
