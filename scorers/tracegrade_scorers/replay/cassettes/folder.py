"""The folder of cassettes, as one replay uses it.

A variant writes only below its own name, so variants can run side by side and prune for themselves. Each may use the
others' recordings, and then keeps a copy.
"""

import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.replay.cassettes.files import (
    Cassette,
    Iteration,
    Recording,
    file_name,
    is_cassette,
    read_cassette,
    write_cassette,
)
from tracegrade_scorers.reports.files import prepare_folder

SHARED = "_shared"  # the cassette of embeddings, and of calls that belong to no run
_VARIANTS = "variants"
_SAVE_EVERY_SECONDS = 20


@dataclass(frozen=True)
class CassetteOptions:
    folder: Path | None = None
    offline: bool = False
    refresh: bool = False
    prune: bool = False

    def __post_init__(self) -> None:
        if self.folder is None and (
            chosen := [name for name in ("offline", "refresh", "prune") if getattr(self, name)]
        ):
            raise TracegradeError(f"--{chosen[0]} needs the folder of the recordings: add --cassettes DIR")
        if self.offline and self.refresh:
            raise TracegradeError("--refresh calls the provider and --offline never does, so give only one of them")


class CassetteFolder:
    """Every file that the replay may need is read now, so that a damaged one is refused before the first run.

    A case of None stands for the shared cassette.
    """

    def __init__(self, options: CassetteOptions, variant: str | None, cases: Iterable[str]) -> None:
        assert options.folder is not None
        self.options = options
        self.pruned = 0
        root = options.folder.absolute()  # the agent may change the working directory
        self._home = root / _VARIANTS / file_name(variant) if variant else root
        if options.offline and not root.is_dir():
            raise TracegradeError(f"{options.folder}: no such folder of cassettes. Record it once without --offline.")
        if not options.offline:
            prepare_folder(root, "cassettes")
        others = [folder for folder in (root, *sorted(root.glob(f"{_VARIANTS}/*/"))) if folder != self._home]
        self._own: dict[str | None, Cassette] = {}
        self._others: dict[str | None, list[Cassette]] = {}
        for case in (None, *cases):
            own, *theirs = (folder / _name_of(case) for folder in (self._home, *others))
            self._own[case] = read_cassette(own) if own.exists() else Cassette(case)
            self._others[case] = [read_cassette(path) for path in theirs if path.exists() and not options.refresh]
        self._used: dict[tuple[str | None, int], set[Recording]] = {}
        self._changed: set[str | None] = set()
        self._saved_at = time.monotonic()
        self._lock = threading.Lock()

    def sources(self, case: str | None, iteration: int) -> list[Iteration]:
        """Where to look for a recording, in order."""
        cassettes = () if self.options.refresh else (self._own[case], *self._others[case])
        return [one.iterations[iteration] for one in cassettes if iteration in one.iterations]

    def iterations_of(self, case: str) -> dict[int, Iteration]:
        """This variant's own."""
        return self._own[case].iterations

    def iterations_within_reach(self, case: str) -> set[int]:
        """The whole ones of this variant, and of those whose recordings it has copied or has yet to try."""
        own = self._own[case]
        lenders = [other for other in self._others[case] if not own.iterations or _has_copied(own, other)]
        return {number for one in (own, *lenders) for number, played in one.iterations.items() if played.duration_ms}

    def has_request(self, start: str) -> bool:
        cassettes = (*self._own.values(), *(one for others in self._others.values() for one in others))
        calls = (call for one in cassettes for iteration in one.iterations.values() for call in iteration.calls)
        return any(call.request.line.startswith(start) for call in calls)

    def keep(self, case: str | None, iteration: int, played: Iteration, is_whole: bool) -> None:
        """`played` has the recordings that a run used or made. One that was cut short replaces and prunes nothing."""
        with self._lock:
            iterations = self._own[case].iterations
            before = iterations.get(iteration, Iteration())
            if is_whole:
                self._used[case, iteration] = set(played.calls)
            known = set(before.calls)
            new = [call for call in played.calls if call not in known]
            if self.options.offline or (self.options.refresh and before.calls and not is_whole):
                return
            if self.options.refresh:
                anew = {call.request.key for call in new}
                others = [call for call in before.calls if case is None and call.request.key not in anew]
                iterations[iteration] = replace(played, calls=others + new)
            elif new:
                iterations[iteration] = replace(played, calls=before.calls + new)
            else:
                return
            self._changed.add(case)
            if time.monotonic() - self._saved_at > _SAVE_EVERY_SECONDS:  # what was paid for outlives a killed process
                self._save()

    def unused(self, iterations: int, is_whole_suite: bool) -> list[tuple[str | None, int, Recording]]:
        """The recordings that a run did without, and those of iterations past the last."""
        with self._lock:
            return [
                (case, number, call)
                for case, cassette in self._own.items()
                for number, iteration in cassette.iterations.items()
                for call in iteration.calls
                if (case is not None or is_whole_suite)
                and (number > iterations or call not in self._used.get((case, number), (call,)))
            ]

    def prune(self, iterations: int, is_whole_suite: bool) -> None:
        for case, number, call in self.unused(iterations, is_whole_suite):
            self._own[case].iterations[number].calls.remove(call)
            self._changed.add(case)
            self.pruned += 1
        for path in self._of_deleted_cases() if is_whole_suite else ():
            self.pruned += sum(len(one.calls) for one in read_cassette(path).iterations.values())
            write_cassette(Cassette(None), path)

    def save(self) -> None:
        with self._lock:
            self._save()

    def _of_deleted_cases(self) -> Sequence[Path]:
        names = set(map(_name_of, self._own))
        return [path for path in sorted(self._home.glob("*.json")) if path.name not in names and is_cassette(path)]

    def _save(self) -> None:
        while self._changed:
            case = self._changed.pop()
            write_cassette(self._own[case], self._home / _name_of(case))
        self._saved_at = time.monotonic()


def _has_copied(own: Cassette, other: Cassette) -> bool:
    theirs = {call.request.key for played in other.iterations.values() for call in played.calls}
    return any({call.request.key for call in played.calls} <= theirs for played in own.iterations.values())


def _name_of(case: str | None) -> str:
    return f"{SHARED if case is None else file_name(case)}.json"
