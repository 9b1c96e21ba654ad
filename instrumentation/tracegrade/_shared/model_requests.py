"""A model request as the model door sees it, and what a replay may say about it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from tracegrade._shared.masking import MaskRules


@dataclass(frozen=True, slots=True)
class ModelRequest:
    """It has no headers, and its URL has no query and no user name, so it holds no credentials."""

    method: str
    url: str
    body: bytes | None  # None if the program streams it, so that reading it would use it up
    is_fixed: bool = False  # it is signed, compressed or streamed, and so must go out as it is


@dataclass(frozen=True, slots=True)
class ModelResponse:
    status: int
    content_type: str
    chunks: Sequence[bytes]  # not compressed, and in the pieces in which they came
    headers: tuple[tuple[str, str], ...] = ()  # only those that say what was billed
    duration_ms: float = 0.0  # how long the provider took, where that was measured


# What a request is for. A `service` is anything else that a provider does, such as moderation or counting tokens.
Purpose = Literal["chat", "embeddings", "service", "judge", "simulated_user"]


@dataclass(frozen=True, slots=True)
class ModelPlan:
    model: str | None = None  # to be asked in place of the agent's own
    has_cassettes: bool = False
    is_offline: bool = False


class ReplayedModels(Protocol):
    """What a replay says about the model requests of one run. `masks` are the rules of the process that asks."""

    def plan(self) -> ModelPlan: ...

    def answer(self, request: ModelRequest, purpose: Purpose, masks: MaskRules) -> ModelResponse | None:
        """The recording that fits. Offline, it raises `ToolRefused` if there is none."""

    def record(self, request: ModelRequest, purpose: Purpose, masks: MaskRules, response: ModelResponse) -> None: ...

    def charge(self, model_call: Mapping[str, Any]) -> None:
        """Count a finished model call, given as its span's attributes."""


def is_json_lines(content_type: str) -> bool:
    return any(word in content_type.lower() for word in ("ndjson", "jsonl", "stream+json"))


def refuses_credentials(status: int, complaint: bytes) -> bool:
    """Google answers a wrong key with 400."""
    return status in (401, 403) or (status == 400 and b"API_KEY_INVALID" in complaint)


def refusal_of(provider: str | None, answer: str, whose: str = "agent") -> str:
    """It leaves out the provider's own words, which may quote the key."""
    return (
        f"{provider or 'the model provider'} refused the {whose}'s credentials ({answer}), so the eval was stopped. "
        "Check the key, and that it may use this model."
    )


is_own_traffic: ContextVar[bool] = ContextVar("tracegrade.own_traffic", default=False)


@contextmanager
def own_traffic() -> Iterator[None]:
    """Requests that Tracegrade makes itself, such as a judge's, are not the agent's: the door leaves them alone."""
    token = is_own_traffic.set(True)
    try:
        yield
    finally:
        is_own_traffic.reset(token)
