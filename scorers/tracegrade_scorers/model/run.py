"""A run: what an agent did in one trace. Scorers see this and never a span."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from tracegrade._shared.usage import Usage
from tracegrade_scorers.model.score import OutsideScore

EARLIEST_REAL_NS = 10**9  # transcripts have no times; their spans count nanoseconds from zero

ActionStatus = Literal["succeeded", "failed", "pending"]


def status_of(ok: bool | None) -> ActionStatus:
    return "pending" if ok is None else "succeeded" if ok else "failed"


@dataclass(slots=True, eq=False)
class ModelCall:
    span_id: str
    agent: str | None
    start_ns: int
    end_ns: int
    model: str | None = None
    response_model: str | None = None
    provider: str | None = None
    response_id: str | None = None
    usage: Usage = field(default_factory=Usage)
    reported_cost: float | None = None
    reported_output_cost: float | None = None
    estimated_usage: Usage | None = None  # from the length of the messages, where no usage was reported
    ok: bool = True
    error: str | None = None
    http_retries: int = 0
    reply_digest: int | None = None  # only where `Run.reply_keys` needs it
    text: str | None = None  # the reply's words; None where they were not recorded
    finish_reason: str | None = None
    unprompted_ids: tuple[str, ...] | None = ()  # see `reading.assembly.unprompted_ids`
    parent: Action | None = None  # the tool call below which a sub-agent made this call
    unread_address: str | None = None  # of a request to a provider in a format that is not read
    address: str | None = None  # the host that was called, perhaps with its port and a path
    billed: float | None = None  # by the provider's own word, where `reported_cost` may be a library's estimate


@dataclass(slots=True, eq=False)
class Action:
    """One tool call. Actions with the same `asked_by` are parallel."""

    tool: str
    arguments: Any  # parsed; None when not recorded
    ok: bool | None  # None while it is pending: it waits for approval, was interrupted, or never ran
    agent: str | None = None
    result: str | None = None
    error: str | None = None
    span_id: str | None = None  # None when the call is known only from messages
    start_ns: int = 0
    end_ns: int = 0
    asked_by: ModelCall | None = None
    parent: Action | None = None
    arguments_key: str | None = None  # equal for equal arguments; None when they are unknown
    result_key: str | None = None
    reattempt: bool = False  # the code tried a failed call again, with no model call between
    repeatable: bool = False
    handover: bool = False
    side_effects: bool = False
    writes: bool = False  # it has side effects, or its name says that it changes something
    unprompted_ids: tuple[str, ...] | None = ()  # only looked for where it writes
    awaits_approval: bool = False
    stubbed: bool = False  # a replay answered for the tool, or refused it
    hosted: bool = False  # the provider ran it
    call_id: str | None = None
    steers: bool = False  # the framework's own tool, which only hands over to another agent or ends the run

    @property
    def ran(self) -> bool:
        """Whether the real tool seems to have run, with any outcome."""
        return self.ok is not None and not self.stubbed and (self.ok or self.hosted or self.span_id is not None)


@dataclass(slots=True, eq=False)
class UserMessage:
    text: str
    may_be_scripted: bool = False  # seen only in a prompt within one run of an agent, where a framework may have put it


Step = ModelCall | Action | UserMessage


class ChatMessage(NamedTuple):
    role: str  # system, user, assistant or tool
    text: str


@dataclass(slots=True)
class Label:
    """What a benchmark's file says of a recorded run."""

    task_id: str
    trial: int | None
    success: bool | None
    expected_actions: list[dict[str, Any]]  # each {"tool": ..., "arguments": {...}}


@dataclass(slots=True, eq=False)
class Run:
    trace_id: str
    steps: list[Step]
    service: str | None = None
    version: str | None = None
    environment: str | None = None
    agent: str | None = None
    session_id: str | None = None
    user: str | None = None
    tenant: str | None = None
    metadata: dict[str, str] = field(default_factory=dict)
    complete: bool = True
    ok: bool | None = True  # None when the root never arrived
    error: str | None = None
    input: str | None = None
    output: str | None = None
    history: tuple[ChatMessage, ...] = ()  # what the first prompt held before the request, instructions included
    history_elsewhere: bool = False  # the provider keeps a part of the prompt, such as the earlier turns
    start_ns: int = 0  # 0 when the source has no times
    duration_ms: float | None = None
    span_count: int = 0
    interventions: list[str] = field(default_factory=list)  # reasons given to `human_intervention`
    limit_reached: bool = False  # a model call was refused by a limit on spending
    late_results: list[Action] = field(default_factory=list)  # of calls that an earlier trace asked for
    outside_scores: list[OutsideScore] = field(default_factory=list)
    label: Label | None = None
    replay: bool = False
    side_calls: list[ModelCall] = field(default_factory=list)  # billed too, but not counted as steps
    several_tenants: bool = False  # a span names another tenant than the run's
    several_services: bool = False  # an agent, a model call or a tool call ran in another service than the run's
    only_model_calls: bool = False  # another trace may report the same calls
    error_texts: list[str] = field(default_factory=list)  # of every span that failed, uncut and with tracebacks

    @property
    def actions(self) -> list[Action]:
        return [step for step in self.steps if type(step) is Action]

    @property
    def model_calls(self) -> list[ModelCall]:
        return [step for step in self.steps if type(step) is ModelCall]

    @property
    def instructions(self) -> str | None:
        return "\n".join([message.text for message in self.history if message.role == "system"]) or None

    @property
    def path(self) -> list[str]:
        return [action.tool for action in self.actions]

    @property
    def call_keys(self) -> list[str]:
        """One key for each model call that has a response id.

        A run with `only_model_calls` is a duplicate if a fuller run shares its key, or another such run with a lower
        trace id does. A short id is not trusted alone: local servers draw theirs from a few hundred.
        """
        return [
            call.response_id if len(call.response_id) >= 24 else f"{call.response_id}/{call.usage.output}"
            for call in self.model_calls
            if call.response_id
        ]

    @property
    def reply_keys(self) -> list[str]:
        """For calls that a framework reports without a response id: the reply, its size and the second it began.

        A run with `only_model_calls` is also a duplicate if a fuller run shares one of these. Two such runs that share
        one may just be two equal requests.
        """
        return [
            f"{call.reply_digest}/{call.usage.output}/{call.start_ns // 10**9 + later}"
            for call in self.model_calls
            if call.reply_digest is not None
            for later in ((0,) if self.only_model_calls else (0, 1))
        ]
