"""What a tool wrapper asks before it runs a tool: is this a golden replay, and does a stub answer instead?

A replayed run is named in OpenTelemetry baggage. The stubs stay with the replay, which answers for each call: directly
in its own process, over HTTP in a process that was started with TRACEGRADE_REPLAY=1.
"""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from opentelemetry import baggage
from opentelemetry.context import Context

from tracegrade._shared.caseless import caseless

RUN_KEY = "tracegrade.replay"
STUBS_URL_KEY = "tracegrade.replay.stubs"
ENVIRONMENT_SWITCH = "TRACEGRADE_REPLAY"
ENVIRONMENT_STUBS_URL = "TRACEGRADE_REPLAY_STUBS"  # for a command, whose whole process is one run

STARTED_FOR_REPLAY = os.environ.get(ENVIRONMENT_SWITCH, "").strip().lower() in ("1", "true", "yes", "on")
_PROCESS_STUBS_URL = os.environ.get(ENVIRONMENT_STUBS_URL) if STARTED_FOR_REPLAY else None
_ASK_TIMEOUT_SECONDS = 10


@dataclass(frozen=True, slots=True)
class Stubbed:
    result: object


class StubbedError(RuntimeError):
    """A tool failure that the replay asked for."""


class ToolRefused(RuntimeError):
    """The replay did not let a tool run."""


StubSource = Callable[[str, Mapping[str, object], bool], Stubbed | None]

# As the endpoint of `init`: record every span and export none.
KEEP_IN_PROCESS = "in-process:"
# While there is a listener, ended spans go to it in place of the collector.
span_listeners: list[Callable[[Any], None]] = []
# The runs being replayed by this process, by the name that their baggage carries.
local_runs: dict[str, StubSource] = {}
# One entry for each replay under way in this process.
_guards: list[None] = []
# The tools that a replay's config says have side effects. They stay, since a run that timed out may wake at any time.
_configured: set[str] = set()


def is_replaying(context: Context | None = None) -> bool:
    return bool(STARTED_FOR_REPLAY or _guards or baggage.get_baggage(RUN_KEY, context))


def intercept(tool: str, arguments: Mapping[str, object], side_effects: bool) -> Stubbed | None:
    """None means that the real tool may run. In any doubt, one with side effects may not."""
    if _PROCESS_STUBS_URL:
        return _ask(_PROCESS_STUBS_URL, tool, arguments, side_effects)
    run = baggage.get_baggage(RUN_KEY)
    if run is None:
        if not (_guards or STARTED_FOR_REPLAY):
            return None
        cause = "this process is replaying and the call belongs to no replayed run (was its context lost in a thread?)"
    elif source := local_runs.get(str(run)):
        return source(tool, arguments, side_effects)
    elif not STARTED_FOR_REPLAY:
        # Anyone can send baggage, so here it can withhold a side effect but never supply a result.
        cause = f"the call is part of a replay that is over, or this process was started without {ENVIRONMENT_SWITCH}=1"
    elif url := baggage.get_baggage(STUBS_URL_KEY):
        return _ask(str(url), tool, arguments, side_effects)
    else:
        cause = f'the case has no stub for it. Add "tools": {{{json.dumps(tool)}: {{"result": ...}}}}'
    if side_effects or caseless(tool) in _configured:
        raise ToolRefused(f"{tool} has side effects and was not run: {cause}")
    return None


@contextmanager
def guarding(side_effect_tools: frozenset[str]) -> Iterator[None]:
    """Treat the whole process as replaying, so that a call which lost its context is still refused."""
    _configured.update(map(caseless, side_effect_tools))
    _guards.append(None)
    try:
        yield
    finally:
        _guards.pop()


def _ask(url: str, tool: str, arguments: Mapping[str, object], side_effects: bool) -> Stubbed | None:
    import http.client
    from urllib.parse import urlsplit

    try:
        question = json.dumps(
            {"tool": tool, "arguments": dict(arguments), "side_effects": side_effects}, default=_plain
        )
        address = urlsplit(url)
        connection = http.client.HTTPConnection(address.netloc, timeout=_ASK_TIMEOUT_SECONDS)
        try:
            connection.request("POST", address.path, question.encode(), {"Content-Type": "application/json"})
            answer = json.loads(connection.getresponse().read())
        finally:
            connection.close()
    except (OSError, TypeError, ValueError, http.client.HTTPException) as error:
        raise ToolRefused(f"{tool} was not run: the replay at {url} did not answer ({error})") from error
    if "result" in answer:
        return Stubbed(answer["result"])
    if "error" in answer:
        raise StubbedError(answer["error"])
    if answer.get("run") is True:
        return None
    raise ToolRefused(answer.get("refused", f"{tool} was not run"))


def _plain(value: object) -> object:
    dump = getattr(value, "model_dump", None)
    return dump() if callable(dump) else str(value)
