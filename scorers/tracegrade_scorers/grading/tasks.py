"""A task is a run or, where runs of one service and tenant share a session id, the whole conversation."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from tracegrade_scorers.model.run import Run

Turn = TypeVar("Turn")


def tasks_of(runs: Iterable[Run]) -> Iterator[list[Run]]:
    sessions: dict[tuple[str | None, str], list[Run]] = defaultdict(list)
    for run in runs:
        if run.session_id is None:
            yield [run]
        else:
            sessions[run.service, run.session_id].append(run)
    for turns in sessions.values():
        yield from split_by_tenant(turns, lambda run: run.tenant).values()


def split_by_tenant(turns: list[Turn], tenant_of: Callable[[Turn], str | None]) -> dict[str, list[Turn]]:
    """The tasks of one session. While at most one tenant uses it there is one, under the empty name.

    Otherwise each tenant has its own, and the turns that name no tenant form one more, under the empty name.
    """
    by_tenant: dict[str, list[Turn]] = defaultdict(list)
    for turn in turns:
        by_tenant[tenant_of(turn) or ""].append(turn)
    return by_tenant if len(by_tenant.keys() - {""}) > 1 else {"": turns}
