"""Whose a stored trace is, scored or not."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from tracegrade._shared import attribute_names as names
from tracegrade_collector.common.principals import Narrowing
from tracegrade_collector.store.admin.deletion import in_groups
from tracegrade_collector.store.engine.database import DAY_MS, Database, literal, literals
from tracegrade_collector.store.results.rows import stored_traces
from tracegrade_collector.store.schema.tables import TASK_DAYS
from tracegrade_collector.store.spans.arrivals import look_up, rows_of
from tracegrade_collector.store.spans.links import find_links, link_key
from tracegrade_collector.store.spans.rows import span_source
from tracegrade_scorers.reading.assembly.identity import JSON_METADATA_KEY, TENANT_IN_JSON_PATTERN, TENANT_KEY_PATTERN


def tenants_sql(attributes: str) -> str:
    """As `tenants_of`, for a row of spans or log records with this column of attributes. It gives an array."""
    stated, shared = (f"{column}[{literal(names.TENANT)}]" for column in (attributes, "ResourceAttributes"))
    in_keys = f"mapValues(mapFilter((k, v) -> match(k, {literal(TENANT_KEY_PATTERN)}) AND v != '', {attributes}))"
    in_json = f"""arrayMap(p -> p.2, arrayFilter(p -> match(p.1, {literal(TENANT_IN_JSON_PATTERN)}) AND p.2 != '',
        JSONExtractKeysAndValues({attributes}[{literal(JSON_METADATA_KEY)}], 'String')))"""
    return f"arrayFirst(n -> notEmpty(n) AND n != [''], [[{stated}], arrayConcat({in_keys}, {in_json}), [{shared}]])"


def not_of_others(narrowing: Narrowing, attributes: str) -> str:
    """The condition for a span or log record that names no other tenant or service."""
    parts = [f"ServiceName = {literal(narrowing.service)}"] if narrowing.service else []
    if narrowing.tenant:
        parts.append(f"arrayAll(t -> t = {literal(narrowing.tenant)}, {tenants_sql(attributes)})")
    return " AND ".join(parts)


@dataclass
class Holding:
    """What is stored of one trace, as seen by one narrowed token."""

    has_own: bool = False  # something in it names the token's tenant and service
    has_other_tenant: bool = False
    has_other_service: bool = False
    others_spans: set[str] = field(default_factory=set)  # the ids of the spans that do not name them

    @property
    def may_add(self) -> bool:
        return self.has_own and not self.has_other_tenant

    @property
    def has_others(self) -> bool:
        return self.has_other_tenant or self.has_other_service


def holdings(database: Database, narrowing: Narrowing, trace_ids: Collection[str]) -> dict[str, Holding]:
    """By trace id. A trace of which nothing is stored is left out. `database` is the whole store."""
    found: dict[str, Holding] = defaultdict(Holding)

    def note(trace_id: str, service: str, tenants: Collection[str], span_ids: Collection[str] = ()) -> None:
        holding = found[trace_id]
        other_service = bool(narrowing.service) and service != narrowing.service
        other_tenant = bool(narrowing.tenant) and any(tenant != narrowing.tenant for tenant in tenants)
        holding.has_other_service |= other_service
        holding.has_other_tenant |= other_tenant
        if other_service or other_tenant or (narrowing.tenant and not tenants):
            holding.others_spans.update(span_ids)
        else:
            holding.has_own = True

    for group in in_groups(trace_ids):
        if not (arrived := look_up(database, group)):
            continue
        sources = [(span_source(arrived), "SpanAttributes", "groupUniqArray(SpanId)")]
        if with_logs := [trace for trace in arrived if trace.logs]:
            sources.append((f"log_rows WHERE {rows_of(with_logs)}", "LogAttributes", literals(())))
        for source, attributes, span_ids in sources:
            named = f"TraceId, ServiceName, {tenants_sql(attributes)}"
            for row in database.rows(f"SELECT {named}, {span_ids} FROM {source} GROUP BY 1, 2, 3"):
                note(*row)
        for trace_id, stored in stored_traces(database, arrived).items():  # it outlasts the spans
            if stored.outcome == "run":
                note(trace_id, stored.service, [stored.tenant] if stored.tenant else [])
    return dict(found)


def sessions_without_tenant(
    database: Database, sessions: Collection[tuple[str, str]], now_ms: int
) -> set[tuple[str, str]]:
    """Those of these (service, session id) that have a recent turn which names no tenant.

    A new tenant's turn would join such a turn's task, or split it off. Other sessions are kept apart by tenant.
    """
    links = find_links(database, ["task"], {link_key(*session) for session in sessions})
    since = now_ms - TASK_DAYS * DAY_MS
    turns = {link.trace_id for linked in links.values() for link in linked if link.first_arrived > since}
    rows = stored_traces(database, look_up(database, turns)).values()
    return {(row.service, row.session_id) for row in rows if row.outcome == "run" and not row.tenant}
