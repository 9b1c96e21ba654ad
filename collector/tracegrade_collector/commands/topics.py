"""`tracegrade topics`, and the output of `coverage --by topic`."""

from pathlib import Path
from typing import Annotated

import typer

from tracegrade._shared.collector_address import DEFAULT_URL
from tracegrade._shared.collector_client import Client, Url
from tracegrade._shared.formatting import counted, money, percent
from tracegrade._shared.terminal import one_line
from tracegrade_collector.analysis.topics.fields import Topic, TopicCoverage, TopicFigures, Topics
from tracegrade_collector.commands import shared
from tracegrade_collector.commands.accuracy_table import share_cell
from tracegrade_collector.commands.screen import Screen, print_json


@shared.scoped(since="7d")
def topics(
    scope: shared.CommandFilter,
    limit: Annotated[int, typer.Option(min=1, help="Show at most this many topics.")] = 20,
    examples: Annotated[bool, typer.Option("--examples", help="Also show typical requests of each topic.")] = False,
    url: Url = DEFAULT_URL,
    as_json: shared.Json = False,
) -> None:
    """Group tasks by what the user asked for, with the cost, signals and reviews of each topic.

    The collector needs the 'topics' extra. The first time, it downloads a model, which can take minutes.
    """
    with Client(url) as client:
        result: Topics = client.get("/api/topics", **scope.query)
        shown, screen = result["topics"][:limit], Screen()
        if as_json:
            return print_json({**result, "topics": shown})
        if not result["tasks"]:
            return screen.say(f"There are {scope.why_empty(client)}.")
    _print_size(screen, result, scope.period)
    rows = [(topic["name"], topic["id"][:8], *_cells(topic)) for topic in shown]
    rest = (("(too rare for a topic)", result["other"]), ("(request not recorded)", result["unrecorded"]))
    rows += [(name, "", *_cells(part)) for name, part in rest if part["tasks"]]
    screen.table(("Topic", "Id", "Tasks", "Cost", "Errors", "Signals", "Failed reviews"), rows)
    if hidden := len(result["topics"]) - len(shown):
        screen.say(f"--limit hides {counted(hidden, 'smaller topic')}.", "dim")
    if any(topic["cost"] is not None and topic["unpriced_share"] for topic in shown):
        screen.say("A cost with + leaves out tasks that have no price.", "dim")
    for topic in shown:
        if topic["failure_rate"] is not None:
            estimate = share_cell(topic["failure_rate"], [topic["low"] or 0, topic["high"] or 0])
            screen.say(f"Estimated failure rate of '{topic['name']}': {estimate}")
    for topic in shown if examples else ():
        screen.say()
        screen.say(topic["name"], "bold cyan")
        for example in topic["examples"]:
            screen.say(one_line(example["request"], 150), indent=4, lead="- ")
    if shown:
        screen.say()
        screen.say("To make cases of one: tracegrade promote --sample 3 --topic ID --suite DIR", "dim")


def print_coverage(result: TopicCoverage, limit: int, scope: shared.CommandFilter, suite: Path) -> None:
    screen, uncovered = Screen(), result["uncovered"]
    _print_size(screen, result, scope.period)
    spend = "" if uncovered["cost_share"] is None else f" and {percent(uncovered['cost_share'])} of spend"
    screen.say(f"{percent(uncovered['task_share'])} of tasks{spend} are in topics that no case resembles.", "bold")
    for part, why in ((result["other"], "is too rare for a topic"), (result["unrecorded"], "was not recorded")):
        if part["tasks"]:
            screen.say(f"{percent(part['task_share'])} of tasks were not examined: their request {why}.", "yellow")
    gaps = [topic for topic in result["topics"] if not topic["cases"]]
    if gaps:
        screen.say()
        screen.say("Not covered", "bold cyan")
    for topic in gaps[:limit]:
        screen.say(_summary(topic), indent=2)
        screen.say(one_line(topic["examples"][0]["request"], 150), "dim", indent=4)
    if len(gaps) > limit:
        screen.say(f"--limit hides {counted(len(gaps) - limit, 'smaller topic')}.", "dim", indent=2)
    if covered := [topic for topic in result["topics"] if topic["cases"]]:
        screen.say()
        rows = (
            (each["name"], f"{each['tasks']:,.0f}", f"{len(each['cases']):,}", each["cases"][0]) for each in covered
        )
        screen.table(("Covered", "Tasks", "Cases", "Nearest"), rows)
    if result["stale_cases"]:
        screen.say()
        stale = result["stale_cases"]
        more = f" and {len(stale) - limit:,} more" if len(stale) > limit else ""
        screen.say(f"Cases that resemble no topic: {', '.join(stale[:limit])}{more}")
    if gaps:
        names = "".join(f" --{key} {scope.query[key]}" for key in ("since", "service") if key in scope.query)
        screen.say()
        command = f"tracegrade promote --sample 3 --topic {gaps[0]['id'][:8]}{names} --suite {suite}"
        screen.say(f"To cover the largest: {command}", "dim")


def _print_size(screen: Screen, result: Topics | TopicCoverage, period: str) -> None:
    sample = f", estimated from a sample of {result['examined']:,}" if result["sampled"] else ""
    screen.say(
        f"{counted(result['tasks'], 'task')} {period}, in {counted(len(result['topics']), 'topic')}{sample}", "dim"
    )


def _summary(topic: Topic) -> str:
    return f"{topic['name']} ({topic['id'][:8]}): {counted(topic['tasks'], 'task')}, {percent(topic['task_share'])}"


def _cells(part: TopicFigures) -> tuple[str, ...]:
    cost = money(part["cost"]) + ("+" if part["cost"] is not None and part["unpriced_share"] else "")
    reviews = f"{part['failed_reviews']:,} of {part['reviewed']:,}" if part["reviewed"] else "-"
    return f"{part['tasks']:,.0f}", cost, percent(part["error_rate"]), percent(part["signal_rate"]), reviews
