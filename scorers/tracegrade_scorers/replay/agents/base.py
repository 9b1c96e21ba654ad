"""What the replay needs of an agent, wherever it runs."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from tracegrade._shared import attribute_names
from tracegrade._shared.interception import PROTECTION_KEY, RUN_KEY
from tracegrade._shared.protection import Protection
from tracegrade_scorers.model.span import Trace
from tracegrade_scorers.replay.ids import new_id
from tracegrade_scorers.replay.stubs import RunStubs

# Every OpenTelemetry SDK copies the trace state to its spans, so it marks a replay in any language.
TRACE_STATE = attribute_names.REPLAY_TRACE_STATE.partition("=")[::2]
MAX_ANSWER_SIZE = 16 * 2**20
_ANSWER_KEYS = (
    *("final_output", "output", "output_text", "answer", "response", "reply", "result"),
    *("choices", "messages", "delta", "message", "content", "text", "token"),
)


@dataclass(slots=True)
class AgentRequest:
    """One message to the agent, which makes one trace."""

    input: str
    history: list[dict[str, Any]]
    session_id: str
    context: dict[str, Any]
    stubs: RunStubs
    kept: dict[str, Any]  # whatever an adapter keeps from turn to turn of one conversation
    trace_id: str = field(default_factory=lambda: new_id(32))
    span_id: str = field(default_factory=lambda: new_id(16))

    @property
    def fields(self) -> dict[str, Any]:
        return {"input": self.input, "history": self.history, "session_id": self.session_id, "context": self.context}

    @property
    def propagation(self) -> dict[str, str]:
        return {"traceparent": f"00-{self.trace_id}-{self.span_id}-01", "tracestate": "=".join(TRACE_STATE)}

    @property
    def baggage(self) -> dict[str, str]:
        """It names what is protected, so that whoever cannot ask the replay still withholds those tools."""
        protection = self.stubs.protection
        named = {} if protection == Protection() else {PROTECTION_KEY: protection.to_text()}
        return {RUN_KEY: self.trace_id, **named}


class AgentFailed(Exception):
    """An agent in another process gave an error in place of an answer."""


class Disturbed(Exception):
    """The run could not go on, because of another run. It is played again."""


class Agent(Protocol):
    def ask(self, request: AgentRequest, timeout: float) -> str:
        """The answer. TracegradeError means that the set-up is wrong; any other exception, that the run failed."""

    def trace_of(self, request: AgentRequest, answered: bool) -> Trace:
        """Called once after each `ask`."""

    def notes(self, has_conversations: bool) -> Iterator[str]:
        """What the report should say about how the agent was connected."""

    def why_unsent(self, field: str) -> str | None:
        """Why a case's `history` or `context` does not reach the agent. None if it does."""

    def close(self) -> None: ...


def answer_text(answer: object) -> str:
    """The text in whatever an agent returned; failing that, all of it."""
    if (text := text_in(answer)) is not None:
        return text
    if isinstance(answer, dict | list):
        return json.dumps(answer, ensure_ascii=False, default=str)
    return "" if answer is None else str(answer)


def text_in(answer: object, depth: int = 0) -> str | None:
    if isinstance(answer, str):
        return answer
    if isinstance(answer, bytes):
        return answer.decode(errors="replace")
    if answer is None or depth > 5:
        return None
    if isinstance(answer, list):
        parts = [text for part in answer if (text := text_in(part, depth + 1)) is not None]
        return "".join(parts) if parts and depth else None
    for key in _ANSWER_KEYS:
        inner = answer.get(key) if isinstance(answer, Mapping) else getattr(answer, key, None)
        if key == "messages" and isinstance(inner, list):
            inner = inner[-1:]
        if (text := text_in(inner, depth + 1)) is not None:
            return text
        if inner is not None and key in ("final_output", "output"):
            return answer_text(inner)
    return None
