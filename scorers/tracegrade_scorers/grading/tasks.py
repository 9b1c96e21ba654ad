"""A task is a run or, where runs of one service share a session id, the whole conversation."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from tracegrade_scorers.model.run import Run


def tasks_of(runs: Iterable[Run]) -> Iterator[list[Run]]:
    conversations: dict[tuple[str | None, str], list[Run]] = defaultdict(list)
    for run in runs:
        if run.session_id is None:
            yield [run]
        else:
            conversations[run.service, run.session_id].append(run)
    yield from conversations.values()
