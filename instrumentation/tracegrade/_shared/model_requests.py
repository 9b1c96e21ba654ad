"""A model request as the model door sees it, and the way to change it, answer it or keep its reply."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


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


class Interceptor:
    """Takes part in every model request of the process. What `rewrite` and `answer` raise reaches the agent."""

    def rewrite(self, request: ModelRequest) -> ModelRequest:
        """The request to make in its place, with another body or URL. Changing one that `is_fixed` is an error."""
        return request

    def answer(self, request: ModelRequest) -> ModelResponse | None:
        """A response to give without asking the provider."""
        return None

    def record(self, request: ModelRequest, response: ModelResponse) -> None:
        """The provider's response, once it has come whole."""


interceptors: list[Interceptor] = []
is_own_traffic: ContextVar[bool] = ContextVar("tracegrade.own_traffic", default=False)


@contextmanager
def own_traffic() -> Iterator[None]:
    """Requests that Tracegrade makes itself, such as a judge's, are not the agent's: the door leaves them alone."""
    token = is_own_traffic.set(True)
    try:
        yield
    finally:
        is_own_traffic.reset(token)
