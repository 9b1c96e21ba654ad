"""Remembers a deletion for the runs that were open at the time. Whose a run is often shows only in its last span."""

import hmac
import secrets
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from typing import Literal

from tracegrade_collector.common.principals import Narrowing
from tracegrade_collector.store.admin.deletion import in_groups, last_erased, note_erasure
from tracegrade_collector.store.admin.subjects import Subject, deletable, identities
from tracegrade_collector.store.engine.database import DAY_MS, Database, instant
from tracegrade_collector.store.spans.arrivals import Arrived, look_up, rows_of
from tracegrade_collector.store.spans.rows import without_root
from tracegrade_collector.store.state.values import load_states, save_state
from tracegrade_scorers.model.run import Run

REMEMBERED_DAYS = 7
_PREFIX = "deletion/"
_LATEST_TRACES = 10_000  # whose conversations may go on in an open run


@dataclass
class Deletion:
    """It holds digests, so that no id is left in the store."""

    at: int
    by: Subject | Literal["trace"]
    narrowing: Sequence[str]
    salt: str
    named: list[str]
    sessions: list[str]  # of the deleted traces, for a turn that names nobody
    unfinished: list[str]  # deleted traces of which more will come

    def digest(self, *parts: str | None) -> str:
        text = "\0".join(part or "" for part in parts).encode(errors="replace")
        return hmac.digest(self.salt.encode(), text, "sha256")[:12].hex()


def remember(
    database: Database, at: int, by: Subject | Literal["trace"], values: Collection[str], narrowing: Narrowing
) -> Deletion:
    """Call it before looking for the traces, or one could end between the two."""
    deletion = Deletion(at, by, list(narrowing), secrets.token_hex(8), [], [], [])
    deletion.named = [deletion.digest(value) for value in values]
    _save(database, deletion)
    return deletion


def remember_traces(database: Database, deletion: Deletion, trace_ids: Collection[str]) -> None:
    """Call it before they are erased."""
    arrived = (trace for group in in_groups(trace_ids) for trace in look_up(database, group))
    recent = [trace for trace in arrived if trace.stamps[-1] > deletion.at - REMEMBERED_DAYS * DAY_MS]
    recent = sorted(recent, key=lambda trace: trace.stamps[-1])[-_LATEST_TRACES:]
    rootless = {trace.trace_id for trace in recent if not trace.has_root} | without_root(database, recent)
    deletion.unfinished = list(map(deletion.digest, rootless))
    if deletion.by in ("user", "tenant"):
        runs = (run for run, _ in identities(database, [trace.trace_id for trace in recent]) if run.session_id)
        deletion.sessions = list({deletion.digest(run.service, run.session_id) for run in runs})
    if deletion.unfinished or deletion.sessions:
        _save(database, deletion)


def forget_deletions(database: Database) -> None:
    for key, saved in load_states(database, _PREFIX).items():
        if saved:
            save_state(database, key, None)
            note_erasure(database)


def has_open_traces(database: Database, since: int) -> bool:
    rootless = f"SELECT 1 FROM arrivals WHERE ArrivedAt > {instant(since)} GROUP BY TraceId HAVING NOT max(HasRoot)"
    return bool(database.rows(f"{rootless} LIMIT 1"))


def _save(database: Database, deletion: Deletion) -> None:
    save_state(database, _PREFIX + deletion.salt, asdict(deletion))
    note_erasure(database)


class RememberedDeletions:
    """A scorer's view of them. It reads them again whenever something has been erased."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._read_at: int | None = None
        self._deletions: list[Deletion] = []

    def among(self, arrived: Sequence[Arrived], now: int) -> set[str]:
        """The traces that were asked to be deleted before they ended."""
        if (erased := last_erased(self._database)) != self._read_at:
            self._deletions = [Deletion(**saved) for saved in load_states(self._database, _PREFIX).values() if saved]
            self._read_at = erased
        for expired in [each for each in self._deletions if each.at < now - REMEMBERED_DAYS * DAY_MS]:
            save_state(self._database, _PREFIX + expired.salt, None)
            self._deletions.remove(expired)
        return {trace_id for deletion in self._deletions for trace_id in self._meant_by(deletion, arrived)}

    def _meant_by(self, deletion: Deletion, arrived: Sequence[Arrived]) -> set[str]:
        named, sessions, unfinished = set(deletion.named), set(deletion.sessions), set(deletion.unfinished)
        found = {trace.trace_id for trace in arrived if unfinished and deletion.digest(trace.trace_id) in unfinished}
        were_open = self._open_at(deletion.at, arrived)
        if deletion.by == "trace":
            found |= {trace_id for trace_id in were_open if deletion.digest(trace_id) in named}
        else:
            names: dict[str, list[Run]] = {}
            for run, trace_ids in identities(self._database, were_open):
                for trace_id in trace_ids:
                    names.setdefault(trace_id, []).append(run)
            for trace_id, runs in names.items():
                whose = {deletion.digest(name) for run in runs if (name := getattr(run, deletion.by))}
                in_sessions = {deletion.digest(run.service, run.session_id) for run in runs}
                if whose & named or (not whose and in_sessions & sessions):
                    found.add(trace_id)
        return deletable(self._database, found, Narrowing(*deletion.narrowing))

    def _open_at(self, at: int, arrived: Sequence[Arrived]) -> set[str]:
        """A part had arrived by then, or it was running by its own clock. A finished run that is sent anew is not."""
        found = {trace.trace_id for trace in arrived if trace.stamps[0] <= at}
        begun = [each for each in arrived if each.stamps[0] > at and min(each.slots, default=at) * 10_000 <= at]
        if begun:
            running = self._database.column(
                f"""WITH toUnixTimestamp64Milli(Timestamp) AS start SELECT TraceId FROM span_rows WHERE {rows_of(begun)}
                GROUP BY TraceId HAVING min(start) <= {at} AND max(start + Duration / 1e6) > {at}"""
            )
            found.update(running)
        return found
