"""A small client of a collector, for scripts and notebooks. Needs nothing from the `server` extra."""

import logging
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any, Self, Unpack

from tracegrade._shared import collector_client
from tracegrade._shared.collector_address import DEFAULT_URL, url_from_environment
from tracegrade._shared.errors import TracegradeError
from tracegrade_collector.analysis.fields import Finding
from tracegrade_collector.analysis.outcome.fields import Outcome
from tracegrade_collector.scripting.rows import Filters, Json, RunDetail, RunRow, message_rows, run_row
from tracegrade_collector.scripting.trace_ids import whole_trace_id

_PAGE = 1000
_logger = logging.getLogger(__name__)


class Client:
    """Reads from the collector at `url`. The defaults are `TRACEGRADE_URL` and `TRACEGRADE_READ_TOKEN`.

    Whatever goes wrong raises `TracegradeError`.
    """

    def __init__(self, url: str | None = None, *, token: str | None = None) -> None:
        self._http = collector_client.Client(url or url_from_environment() or DEFAULT_URL, token=token)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def runs(
        self,
        *,
        limit: int | None = None,
        sort: str = "started_at",
        warn: Callable[[str], object] | None = None,
        **filters: Unpack[Filters],
    ) -> Iterator[RunRow]:
        """Every match, or the first `limit`, the highest of `sort` first. Pages are fetched as they are needed.

        If a search by `q` could not look at everything, what it left out is logged, or else given to `warn`.
        """
        query, seen = _query(filters), set[str]()
        offset: int | None = 0
        while offset is not None and (limit is None or len(seen) < limit):
            size = _PAGE if limit is None else min(_PAGE, limit - len(seen))
            page = self._http.get("/api/runs", sort=sort, limit=size, offset=offset, **query)
            if not offset and (note := page.get("search_note")):
                (warn or _logger.warning)(note)
            for record in page["runs"]:
                # A run that arrives meanwhile pushes the others down, so a page may repeat some.
                if (trace_id := record["trace_id"]) not in seen:
                    seen.add(trace_id)
                    yield run_row(record, page["in_task"][trace_id]["waste"])
            offset = page["next_offset"]

    def run(self, trace_id: str) -> RunDetail:
        """One run, with the messages and tool results of its conversation. The first 8 digits of its id are enough."""
        address = f"/api/runs/{whole_trace_id(self._http, trace_id)}"
        conversation = self._http.get(f"{address}/conversation", whole=True)
        return {"record": self._http.get(address), "messages": message_rows(conversation)}

    def case(self, trace_id: str) -> Json:
        """The golden case or scenario that `tracegrade promote` would write."""
        case: Json = self._http.get(f"/api/runs/{whole_trace_id(self._http, trace_id)}/case", conversation=True)
        return case

    def findings(self, *, limit: int = 20, **filters: Unpack[Filters]) -> list[Finding]:
        """Where the money and the failures go, the worst first. Without `since`, in the last 24 hours."""
        found: list[Finding] = self._http.get("/api/findings", limit=limit, **_query(filters))["findings"]
        return found

    def outcome(self, **filters: Unpack[Filters]) -> Outcome:
        """The estimated failure rate, and how far each check can be trusted."""
        outcome: Outcome = self._http.get("/api/outcome", **_query(filters))
        return outcome

    def sql(self, query: str, **parameters: object) -> list[dict[str, Any]]:
        """The rows of one read-only query. `{name:Type}` in it takes the parameter of that name."""
        return self._http.sql(query, **parameters)


def _query(filters: Filters) -> dict[str, object]:
    """The collector would ignore a filter that it does not know, and answer for all runs."""
    if unknown := filters.keys() - Filters.__annotations__:
        raise TracegradeError(f"there is no filter '{min(unknown)}'. Known: {', '.join(Filters.__annotations__)}")
    return {
        name: value.astimezone().isoformat() if isinstance(value, datetime) else value
        for name, value in filters.items()
    }
