"""The questions that every dialect answers about a span."""

from dataclasses import dataclass
from enum import Enum
from typing import Any, Protocol

from tracegrade._shared.messages import Message, ToolResult
from tracegrade._shared.usage import Usage
from tracegrade_scorers.model.span import Span


class Role(Enum):
    MODEL = "model"
    SIDE_CALL = "side call"  # billed by a provider, but not a model call
    TOOL = "tool"
    AGENT = "agent"
    WORKFLOW = "workflow"  # a framework's own grouping; the outermost stands in for a missing agent span
    OTHER = "other"

    __hash__ = object.__hash__  # Enum's own is written in Python, and every span is filed by role


@dataclass(slots=True)
class ModelReport:
    usage: Usage
    model: str | None = None
    response_model: str | None = None
    provider: str | None = None
    response_id: str | None = None
    cost: float | None = None
    output_cost: float | None = None
    billed: float | None = None
    address: str | None = None
    first_hand: bool = False  # from the provider's own SDK, whose counts win over a wrapper's
    sequel: bool = False  # the end of a stream whose request an earlier span reports


@dataclass(slots=True)
class ToolReport:
    name: str
    arguments: Any
    result: ToolResult
    call_id: str | None = None


class Dialect(Protocol):
    @property
    def markers(self) -> tuple[str, ...]:
        """A span with one of these attributes is written in this dialect."""

    def role(self, span: Span) -> Role: ...

    def model(self, span: Span) -> ModelReport:
        """Also asked of agent spans, which may carry the only usage there is."""

    def inputs(self, span: Span) -> list[Message]: ...

    def outputs(self, span: Span) -> list[Message]: ...

    def finish_reason(self, span: Span) -> str | None: ...

    def tool(self, span: Span) -> ToolReport: ...

    def name(self, span: Span) -> str | None:
        """Of the agent, or of the function that a span with no role stands for."""

    def request(self, span: Span) -> str | None: ...

    def answer(self, span: Span) -> str | None: ...
