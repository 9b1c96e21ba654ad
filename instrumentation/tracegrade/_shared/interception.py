"""What the tool door and the model door ask before they let a call through: is this a replay, and what does it say?

A replayed run is named in OpenTelemetry baggage. The stubs stay with the replay, which answers for each call: directly
in its own process, and over HTTP in its workers and in a process that was started with TRACEGRADE_REPLAY=1.
"""

import base64
import json
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Protocol

from opentelemetry import baggage
from opentelemetry.context import Context

from tracegrade._shared.errors import LimitExceeded
from tracegrade._shared.masking import MaskRules
from tracegrade._shared.model_requests import ModelPlan, ModelRequest, ModelResponse, Purpose, ReplayedModels
from tracegrade._shared.protection import Protection, protection_from

RUN_KEY = "tracegrade.replay"
STUBS_URL_KEY = "tracegrade.replay.stubs"
PROTECTION_KEY = "tracegrade.replay.protected"
ENVIRONMENT_SWITCH = "TRACEGRADE_REPLAY"
ENVIRONMENT_STUBS_URL = "TRACEGRADE_REPLAY_STUBS"  # for a command, whose whole process is one run
ENVIRONMENT_PROTECTION = "TRACEGRADE_REPLAY_PROTECTED"  # for the processes that a replayed agent starts
ENVIRONMENT_MODEL = "TRACEGRADE_REPLAY_MODEL"  # likewise

STARTED_FOR_REPLAY = os.environ.get(ENVIRONMENT_SWITCH, "").strip().lower() in ("1", "true", "yes", "on")
_PROCESS_STUBS_URL = os.environ.get(ENVIRONMENT_STUBS_URL) if STARTED_FOR_REPLAY else None
_PROCESS_PROTECTION = os.environ.get(ENVIRONMENT_PROTECTION, "") if STARTED_FOR_REPLAY else ""
_PROCESS_MODEL = (os.environ.get(ENVIRONMENT_MODEL) or None) if STARTED_FOR_REPLAY else None
_ASK_TIMEOUT_SECONDS = 10
_NO_RUN = "this process is replaying and the call belongs to no replayed run (was its context lost in a thread?)"


@dataclass(frozen=True, slots=True)
class Stubbed:
    result: object


class StubbedError(RuntimeError):
    """A tool failure that the replay asked for."""


class ToolRefused(RuntimeError):
    """The replay did not let a tool run."""


class Replay(Protocol):
    """What a replay answers about one run."""

    @property
    def models(self) -> ReplayedModels: ...

    def tool_call(self, tool: str, arguments: Mapping[str, object], side_effects: bool, nested: bool) -> Stubbed | None:
        """See `intercept`."""

    def protected(self, tools: Collection[str], or_stubbed: bool = False) -> list[str]:
        """Those of the tools that must not really run. Where side effects are allowed, a stub does not protect."""

    def stop(self, reason: str) -> None:
        """End the whole replay, because it cannot go on safely."""

    def allow_model_call(self) -> None:
        """Raises `LimitExceeded` if the budget is spent."""

    def charge(self, model_call: Mapping[str, Any]) -> None:
        """Count a finished model call, given as its span's attributes, against the budget."""


@dataclass(frozen=True, slots=True)
class _NoRecordings:
    is_offline: bool

    def plan(self) -> ModelPlan:
        return ModelPlan(_PROCESS_MODEL, has_cassettes=self.is_offline, is_offline=self.is_offline)

    def answer(self, request: ModelRequest, purpose: Purpose, masks: MaskRules) -> None:
        raise ToolRefused(
            f"the model was not called: the replay is offline, and this process cannot ask it for a recording. It was "
            f"started without {ENVIRONMENT_SWITCH}=1, or the call belongs to no replayed run"
        )

    def record(self, request: ModelRequest, purpose: Purpose, masks: MaskRules, response: ModelResponse) -> None:
        pass

    def charge(self, model_call: Mapping[str, Any]) -> None:
        pass


@dataclass(frozen=True, slots=True)
class Unattended:
    """Stands in where no replay can be asked. It withholds protected tools, and has no stubs."""

    protection: Protection
    cause: str = _NO_RUN
    on_stop: Callable[[str], None] | None = None
    outside_runs: ReplayedModels | None = None  # in the replay's own process

    @property
    def models(self) -> ReplayedModels:
        return self.outside_runs or _NoRecordings(self.protection.providers)

    def tool_call(self, tool: str, arguments: Mapping[str, object], side_effects: bool, nested: bool) -> None:
        if self.protection.covers(tool, side_effects):
            fact = "has side effects" if side_effects else "is protected in this replay"
            raise ToolRefused(f"{tool} {fact} and was not run: {self.cause.replace('TOOL', json.dumps(tool))}")

    def protected(self, tools: Collection[str], or_stubbed: bool = False) -> list[str]:
        return [tool for tool in tools if self.protection.covers(tool)]

    def stop(self, reason: str) -> None:
        if self.on_stop:
            self.on_stop(reason)

    def allow_model_call(self) -> None:
        pass

    def charge(self, model_call: Mapping[str, Any]) -> None:
        if self.outside_runs:
            self.outside_runs.charge(model_call)


@dataclass(frozen=True, slots=True)
class _Remote:
    """A replay in another process. A call that it does not answer for is not made."""

    url: str

    @property
    def models(self) -> ReplayedModels:
        return self

    def plan(self) -> ModelPlan:
        return ModelPlan(*self._ask({"plan": True}, "the model was not called")["plan"])

    def answer(self, request: ModelRequest, purpose: Purpose, masks: MaskRules) -> ModelResponse | None:
        found = self._ask({"request": request_fields(request, purpose, masks)}, "the model was not called")["response"]
        return response_from(found) if found else None

    def record(self, request: ModelRequest, purpose: Purpose, masks: MaskRules, response: ModelResponse) -> None:
        question = {"request": request_fields(request, purpose, masks), "response": response_fields(response)}
        self._ask(question, "a reply was not recorded")

    def tool_call(self, tool: str, arguments: Mapping[str, object], side_effects: bool, nested: bool) -> Stubbed | None:
        question = {"tool": tool, "arguments": dict(arguments), "side_effects": side_effects, "nested": nested}
        answer = self._ask(question, f"{tool} was not run")
        if "result" in answer:
            return Stubbed(answer["result"])
        if "error" in answer:
            raise StubbedError(answer["error"])
        if answer.get("run") is True:
            return None
        raise ToolRefused(f"{tool} was not run")

    def protected(self, tools: Collection[str], or_stubbed: bool = False) -> list[str]:
        question = {"protected": list(tools), "or_stubbed": or_stubbed}
        return list(self._ask(question, "the model call was given up")["protected"])

    def stop(self, reason: str) -> None:
        self._ask({"stop": reason}, reason)

    def allow_model_call(self) -> None:
        answer = self._ask({"model_call": True}, "the model was not called")
        if "limit" in answer:
            raise LimitExceeded(answer["limit"])

    def charge(self, model_call: Mapping[str, Any]) -> None:
        self._ask({"charge": dict(model_call)}, "a model call was not counted")

    def _ask(self, question: Mapping[str, object], consequence: str) -> dict[str, Any]:
        try:
            answer = dict(json.loads(post(self.url, json.dumps(question, default=_plain).encode(), "application/json")))
        except (OSError, TypeError, ValueError) as error:
            raise ToolRefused(f"{consequence}: the replay at {self.url} did not answer ({error})") from error
        if "refused" in answer:
            raise ToolRefused(answer["refused"])
        return answer


@dataclass(slots=True)
class ReplayHost:
    """The process that replays an agent within itself, as it and its worker processes know it."""

    url: str | None = None
    is_elsewhere: bool = False

    def run_url(self, run: object) -> str:
        return f"{self.url}/runs/{run}"


# As the endpoint of `init`: record every span and export none.
KEEP_IN_PROCESS = "in-process:"
# While there is a listener, ended spans go to it in place of the collector.
span_listeners: list[Callable[[Any], None]] = []
# The rules that `init` was last given. A replay also masks what it saves from outside the spans, such as the answer.
agents_mask_rules: list[str | tuple[str, int]] = []
# The runs being replayed by this process, by the name that their baggage carries.
local_runs: dict[str, Replay] = {}
host = ReplayHost()
# One entry for each replay under way in this process.
_guards: list[Unattended] = []


def is_replaying(context: Context | None = None) -> bool:
    return bool(STARTED_FOR_REPLAY or _guards or baggage.get_baggage(RUN_KEY, context))


def current_replay(context: Context | None = None) -> Replay | None:
    """Who answers for a call that is made now. None outside a replay."""
    if _PROCESS_STUBS_URL:
        return _Remote(_PROCESS_STUBS_URL)
    run = baggage.get_baggage(RUN_KEY, context)
    if run is None:
        if _guards:
            return _guards[-1]
        return Unattended(protection_from(_PROCESS_PROTECTION)) if STARTED_FOR_REPLAY else None
    if host.is_elsewhere:
        return _Remote(f"{host.run_url(run)}/stubs")
    if local := local_runs.get(str(run)):
        return local
    protection = protection_from(str(baggage.get_baggage(PROTECTION_KEY, context) or ""))
    if not STARTED_FOR_REPLAY:
        # Anyone can send baggage, so here it can withhold a tool but never supply a result.
        cause = f"the call is part of a replay that is over, or this process was started without {ENVIRONMENT_SWITCH}=1"
        return Unattended(replace(protection, marked=True), cause)
    if url := baggage.get_baggage(STUBS_URL_KEY, context):
        return _Remote(str(url))
    return Unattended(protection, 'the case has no stub for it. Add "tools": {TOOL: {"result": ...}}')


def intercept(tool: str, arguments: Mapping[str, object], side_effects: bool, nested: bool = False) -> Stubbed | None:
    """None means that the real tool may run. In any doubt, a protected one may not.

    `nested` is for an inner layer of a call that has been asked about already. It may be refused, but uses no stub.
    """
    replay = current_replay()
    return replay.tool_call(tool, arguments, side_effects, nested) if replay else None


@contextmanager
def guarding(
    protection: Protection, on_stop: Callable[[str], None], models: ReplayedModels | None = None
) -> Iterator[None]:
    """Treat the whole process as replaying, so that a call which lost its context is still refused."""
    guard = Unattended(protection, on_stop=on_stop, outside_runs=models)
    _guards.append(guard)
    try:
        yield
    finally:
        _guards.remove(guard)


def request_fields(request: ModelRequest, purpose: Purpose, masks: MaskRules) -> list[object]:
    body = None if request.body is None else base64.b64encode(request.body).decode()
    return [request.method, request.url, body, purpose, masks]


def request_from(fields: list[Any]) -> tuple[ModelRequest, Purpose, MaskRules]:
    method, url, body, purpose, masks = fields
    rules = tuple(rule if isinstance(rule, str) else tuple(rule) for rule in masks)
    return ModelRequest(method, url, None if body is None else base64.b64decode(body)), purpose, rules


def response_fields(response: ModelResponse) -> list[object]:
    body = base64.b64encode(b"".join(response.chunks)).decode()
    return [response.status, response.content_type, body, response.headers, response.duration_ms]


def response_from(fields: list[Any]) -> ModelResponse:
    status, content_type, body, headers, duration_ms = fields
    return ModelResponse(status, content_type, [base64.b64decode(body)], tuple(map(tuple, headers)), duration_ms)


def post(url: str, body: bytes, content_type: str) -> bytes:
    """With the standard library's client, which no proxy setting diverts and the model door does not watch."""
    import http.client
    from urllib.parse import urlsplit

    address = urlsplit(url)
    try:
        connection = http.client.HTTPConnection(address.netloc, timeout=_ASK_TIMEOUT_SECONDS)
        try:
            connection.request("POST", address.path, body, {"Content-Type": content_type})
            return connection.getresponse().read()
        finally:
            connection.close()
    except http.client.HTTPException as error:
        raise OSError(error) from error


def _plain(value: object) -> object:
    dump = getattr(value, "model_dump", None)
    return dump() if callable(dump) else str(value)
