"""`tracegrade promote`."""

import hashlib
import re
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from tracegrade._shared.collector_address import DEFAULT_URL
from tracegrade._shared.collector_client import Client, Url
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.formatting import counted
from tracegrade_collector.commands import shared
from tracegrade_collector.commands.screen import Screen, print_json
from tracegrade_collector.scripting.trace_ids import checked_trace_id, whole_trace_id

_SHOULD, _CHECK, _WHICH = "What should have happened", "Check it", "Which runs"
_CANDIDATES = 1000  # the latest matches, among which a sample is drawn


def _tools(help: str) -> Any:
    return typer.Option(help=help, metavar="TOOLS", rich_help_panel=_SHOULD)


def promote(
    suite: Annotated[Path, typer.Option(metavar="DIR", help="The golden suite to add the case to.")],
    trace_id: Annotated[
        str | None, typer.Argument(help="The run's id, or its first 8 digits. Its whole conversation is taken.")
    ] = None,
    uncovered: Annotated[
        int | None,
        typer.Option(
            min=1, max=200, metavar="N", help="Instead, take one run from each of the N largest uncovered paths."
        ),
    ] = None,
    sample: Annotated[
        int | None,
        typer.Option(min=1, max=200, metavar="N", help="Instead, draw N of the runs that match, with no two alike."),
    ] = None,
    single: Annotated[
        bool, typer.Option("--single", help="Take only this turn, with the earlier ones as history.")
    ] = False,
    case_id: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="The name of the case and of its file.")
    ] = None,
    replace: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="Also replace this text, as personal data. Repeatable.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite the file if it exists.")] = False,
    expect: Annotated[
        list[str] | None, _tools('The tools that should be called, in order, with commas. "" means none.')
    ] = None,
    forbid: Annotated[list[str] | None, _tools("The tools that must not be called, with commas.")] = None,
    until_turn: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="End the scenario after this turn.", rich_help_panel=_SHOULD)
    ] = None,
    agent: Annotated[
        str | None,
        typer.Option(
            metavar="SPEC",
            help="Replay the new case against this agent, to see whether it fails today.",
            rich_help_panel=_CHECK,
        ),
    ] = None,
    iterations: Annotated[int, typer.Option(min=1, help="How often to replay it.", rich_help_panel=_CHECK)] = 15,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The config file, in place of ./tracegrade.toml.", rich_help_panel=_CHECK),
    ] = None,
    since: shared.Since = "7d",
    service: shared.Service = None,
    version: shared.Version = None,
    tenant: shared.Tenant = None,
    signal: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only runs with this signal, or any.", rich_help_panel=_WHICH)
    ] = None,
    failed_score: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only runs that failed this check.", rich_help_panel=_WHICH)
    ] = None,
    failed_reviews: Annotated[
        bool, typer.Option("--failed-reviews", help="Only tasks that a reviewer failed.", rich_help_panel=_WHICH)
    ] = False,
    topic: Annotated[
        str | None,
        typer.Option(
            metavar="ID", help="Only runs of this topic: its id, or words of its name.", rich_help_panel=_WHICH
        ),
    ] = None,
    url: Url = DEFAULT_URL,
    as_json: shared.Json = False,
) -> None:
    """Make a golden case of a production run.

    The tools' recorded results become its stubs, and personal data is replaced.
    """
    from tracegrade_collector.commands.suite_additions import Additions

    options = {"expect": _names(expect), "forbid": _names(forbid), "until_turn": until_turn}
    if [trace_id, uncovered, sample].count(None) != 2:
        raise TracegradeError("give either a trace id or --uncovered N or --sample N")
    if trace_id is None and (case_id or any(value is not None for value in options.values())):
        many = "--uncovered" if uncovered else "--sample"
        raise TracegradeError(f"--id, --expect, --forbid and --until-turn are about one run, not about {many}")
    if (signal or failed_score or failed_reviews or topic) and not sample:
        raise TracegradeError("--signal, --failed-score, --failed-reviews and --topic choose the runs for --sample N")
    scope = shared.CommandFilter(since=since, service=service, version=version, tenant=tenant)
    if trace_id is not None:
        trace_id = checked_trace_id(trace_id)
    if both := set(_names(expect) or ()) & set(_names(forbid) or ()) - {""}:
        raise TracegradeError(f"{min(both)} cannot be both expected and forbidden")
    additions = Additions(suite, force)
    with Client(url) as client:
        if trace_id:
            trace_id = whole_trace_id(client, trace_id)
            document = client.get(f"/api/runs/{trace_id}/case", conversation=not single, replace=replace, **options)
            additions.add(trace_id, document, case_id)
        elif sample:
            query = {**scope.query, "signal": signal, "failed_score": failed_score}
            query["topic"] = topic and _topic_id(client, scope, topic.strip().lower())
            if not (candidates := _candidates(client, query, failed_reviews)):
                raise TracegradeError(f"no run {scope.period} matches")
            additions.add_sample(
                candidates,
                sample,
                lambda id: client.get(f"/api/runs/{id}/case", conversation=not single, replace=replace),
            )
        else:
            live = client.get("/api/paths", **scope.query)
            if not live["runs"]:
                raise TracegradeError(f"there are {scope.why_empty(client)}")
            additions.add_uncovered(
                live, uncovered or 0, lambda example: client.get(f"/api/runs/{example}/case", replace=replace)
            )
    try:
        if agent and additions.written:
            with redirect_stdout(sys.stderr):  # what the agent prints
                additions.replay(agent, iterations, config)
    finally:
        if as_json:
            print_json({"cases": additions.written, "skipped": additions.skipped, "alike": additions.alike})
        else:
            _print(additions.written, additions.skipped, len(additions.alike))


def _candidates(client: Client, query: dict[str, str | None], failed_reviews: bool) -> list[str]:
    """In a random order that is the same every time."""
    if failed_reviews:
        ids = [
            review["trace_id"] for review in client.get("/api/reviews", **query)["reviews"] if review["passed"] is False
        ]
    else:
        ids = [run["trace_id"] for run in client.get("/api/runs", limit=_CANDIDATES, **query)["runs"]]
    return sorted(set(ids[-_CANDIDATES:]), key=lambda id: hashlib.sha256(id.encode()).digest())


def _topic_id(client: Client, scope: shared.CommandFilter, wanted: str) -> str:
    if re.fullmatch("[0-9a-f]{8,32}", wanted):
        return whole_trace_id(client, wanted)
    topics = client.get("/api/topics", **scope.query)["topics"]
    words = set(wanted.replace(",", " ").split())
    named = [topic for topic in topics if words <= set(topic["name"].lower().replace(",", " ").split())]
    if len(named) != 1:
        known = "; ".join(f"{topic['id'][:8]} ({topic['name']})" for topic in (named or topics)[:10]) or "none"
        raise TracegradeError(f"--topic: {'more than one' if named else 'no'} topic is named '{wanted}'. Ids: {known}")
    return str(named[0]["id"])


def _names(given: list[str] | None) -> list[str] | None:
    names = [name.strip() for text in given or () for name in text.split(",") if name.strip()]
    return None if given is None else names or [""]


def _print(written: list[dict[str, Any]], skipped: list[str], alike: int) -> None:
    screen = Screen()
    for case in written:
        screen.say(f"Wrote {case['file']}", "bold")
        for note in case["notes"]:
            screen.say(note, indent=2)
        if replayed := case["replay"]:
            failed = replayed["runs"] - replayed["successes"]
            if failed:
                screen.say(f"It fails today, in {failed} of {replayed['runs']} runs:", "bold red", indent=2)
            else:
                screen.say(f"It passes today, in all {replayed['runs']} runs: it reproduces no fault.", "yellow", 2)
            for reason in replayed["reasons"]:
                screen.say(reason, indent=4)
    for reason in skipped:
        screen.say(f"Skipped {reason}", "yellow")
    if alike:
        screen.say(f"Left out {counted(alike, 'run')} much like a case that the suite has.")
    if written:
        screen.say("Read it before you commit it: patterns miss some personal data. See --replace.", "dim")
    elif not (skipped or alike):
        screen.say("There is no uncovered path.")
