"""Writes the audit log. A route with a parameter of the type `InjectedAudit` records its own action."""

import logging
import threading
import time
from collections import OrderedDict
from dataclasses import dataclass
from typing import Annotated

import anyio
from fastapi import Depends, Request

from tracegrade._shared.terminal import one_line
from tracegrade_collector.store.access.audit import Action, AuditEntry, add_entry
from tracegrade_collector.store.engine.database import StoreError, time_text
from tracegrade_collector.web.app_state import AppState, InjectedState

logger = logging.getLogger(__name__)

_FILES = (".csv", ".jsonl")
# Other filters can name a person, who must not stay in the log once her traces are deleted.
_LOGGED_FILTERS = {"since", "until", "service", "tenant", "agent", "version", "environment", "by"}
_SAME_TRANSFER_SECONDS = 600
_REMEMBERED = 1000


def address_of(request: Request) -> str:
    return request.client.host if request.client else ""


class RecentEntries:
    """What this collector remembers of its entries."""

    def __init__(self) -> None:
        self._last: OrderedDict[object, float] = OrderedDict()
        self._lock = threading.Lock()
        self._latest_ns = 0

    def later_than_last(self, now_ns: int) -> int:
        """Two entries with the same time would count as one."""
        with self._lock:
            self._latest_ns = max(now_ns, self._latest_ns + 1)
            return self._latest_ns

    def goes_on(self, key: object) -> bool:
        """Whether this was last done a short while ago."""
        with self._lock:
            now, last = time.monotonic(), self._last.pop(key, None)
            self._last[key] = now
            if len(self._last) > _REMEMBERED:
                self._last.popitem(last=False)
        return last is not None and now - last < _SAME_TRANSFER_SECONDS


@dataclass(frozen=True)
class Audit:
    state: AppState
    address: str
    recent: RecentEntries

    def record(self, action: Action, detail: str) -> None:
        """A store that cannot be written to, as on a full disk, must not prevent a backup or a deletion."""
        principal = self.state.principal
        self.recent.goes_on((action, principal.name, self.address))
        entry: AuditEntry = {
            "time": time_text(self.recent.later_than_last(int(self.state.clock() * 1e9))),
            "actor": principal.name,
            "action": action,
            "detail": one_line(detail, 1000),
            "address": self.address,
            "tenant": principal.narrowing.tenant,
            "service": principal.narrowing.service,
        }
        try:
            add_entry(self.state.whole_store, entry)
        except StoreError as error:
            logger.error("the audit log did not take %s: %.200s", entry, error)

    def record_piece(self, action: Action, table: str) -> None:
        """The pieces of a transfer share its entry. One that is asked for by itself gets its own."""
        if not self.recent.goes_on((action, self.state.principal.name, self.address)):
            self.record(action, f"a piece of {table}")


async def _audit(state: InjectedState, request: Request) -> Audit:
    return Audit(state, address_of(request), request.app.state.recent_entries)


InjectedAudit = Annotated[Audit, Depends(_audit)]


async def record_exports(audit: InjectedAudit, request: Request) -> None:
    """Runs before every route, so that a new kind of file is recorded too."""
    if request.method == "GET" and request.scope["route"].path.endswith(_FILES):
        asked = request.query_params.multi_items()
        filters = [f"{name}={value if name in _LOGGED_FILTERS else '…'}" for name, value in asked]
        await anyio.to_thread.run_sync(audit.record, "export", " ".join([request.scope["path"], *filters]))
