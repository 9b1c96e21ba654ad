"""Keeps what a narrowed token sends within its tenant and service."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tracegrade._shared import attribute_names as names
from tracegrade_collector.common.principals import Narrowing
from tracegrade_collector.ingest.refusals import NotAllowed, Unavailable
from tracegrade_collector.ingest.validation import ValidRequest
from tracegrade_collector.store.access.owners import holdings, sessions_without_tenant
from tracegrade_collector.store.engine.database import Database, StoreError
from tracegrade_scorers.model.span import Attributes
from tracegrade_scorers.reading.assembly.identity import session_in, tenants_of
from tracegrade_scorers.reading.otlp.protobuf import attributes_from

_SERVICE = "service.name"
_NO_SERVICE = "unknown_service"  # how OpenTelemetry's SDKs begin the name of a service that has none


class _Record(NamedTuple):
    span_id: str  # of a span; empty for a log record
    attributes: Attributes
    resource: Attributes


class Confinement:
    def __init__(self, database: Database, clock: Callable[[], float]) -> None:
        self._database, self._clock = database, clock

    def apply(self, checked: ValidRequest, narrowing: Narrowing) -> ValidRequest:
        """Fills in the names that are missing, and rejects each trace that oversteps. Raises Refusal if all do."""
        is_spans = checked.signal == "traces"
        request: Any = (ExportTraceServiceRequest if is_spans else ExportLogsServiceRequest).FromString(checked.payload)
        lists, traces = [], defaultdict(list)
        for sender in request.resource_spans if is_spans else request.resource_logs:
            resource = _stamped(sender.resource.attributes, narrowing)
            for scoped in sender.scope_spans if is_spans else sender.scope_logs:
                lists.append(scoped.spans if is_spans else scoped.log_records)
                for each in lists[-1]:
                    record = _Record(each.span_id.hex() if is_spans else "", attributes_from(each.attributes), resource)
                    traces[each.trace_id.hex()].append(record)
        try:
            faults = self._faults(traces, narrowing)
        except StoreError as error:
            raise Unavailable("the store did not answer") from error
        rejected = sum(len(traces[trace_id]) for trace_id in faults)
        why = f"this token sends only for {narrowing}: {next(iter(faults.values()), '')}"
        if rejected == checked.records:
            raise NotAllowed(why)
        for records in lists if faults else ():
            kept = [each for each in records if each.trace_id.hex() not in faults]
            del records[:]
            records.extend(kept)
        return replace(
            checked,
            payload=request.SerializeToString(),
            records=checked.records - rejected,
            rejected=checked.rejected + rejected,
            why_rejected=f"{rejected:,} rejected, as {why}" if faults else checked.why_rejected,
        )

    def _faults(self, traces: dict[str, list[_Record]], narrowing: Narrowing) -> dict[str, str]:
        """By trace id, why it is rejected."""
        faults = {}
        for trace_id, records in traces.items():
            if kind := next(filter(None, (_other_name(record, narrowing) for record in records)), None):
                faults[trace_id] = f"the trace {trace_id} names another {kind}"
        # Outside a trace, only such a verdict is stored, and it would go to whoever made that model call.
        if any("gen_ai.evaluation.name" in record.attributes for record in traces.get("", ())):
            faults[""] = "a verdict must name its trace"
        for trace_id, held in holdings(self._database, narrowing, traces.keys() - {"", *faults}).items():
            if not held.may_add or any(record.span_id in held.others_spans for record in traces[trace_id]):
                faults[trace_id] = f"the trace {trace_id} was begun by another sender"
        if narrowing.tenant:
            turns = defaultdict(set)
            for trace_id, records in traces.items():
                for record in records:
                    if record.span_id and (session := session_in([record.attributes])):
                        turns[record.resource.get(_SERVICE, ""), session].add(trace_id)
            for taken in turns.keys() & sessions_without_tenant(self._database, turns, int(self._clock() * 1000)):
                faults |= dict.fromkeys(turns[taken], f"the session {taken[1][:80]!r} has turns of another sender")
        return faults


def _stamped(pairs: Any, narrowing: Narrowing) -> Attributes:
    """Gives the resource the token's names where it has none. Returns its attributes."""
    resource = attributes_from(pairs)
    for key, name in ((names.TENANT, narrowing.tenant), (_SERVICE, narrowing.service)):
        given = resource.get(key, "")
        if name and (given in ("", name) or (key == _SERVICE and given.startswith(_NO_SERVICE))):
            kept = [pair for pair in pairs if pair.key != key]  # also a repeat of the key, with another name
            del pairs[:]
            pairs.extend(kept)
            pairs.add(key=key).value.string_value = resource[key] = name
    return resource


def _other_name(record: _Record, narrowing: Narrowing) -> str | None:
    if narrowing.service and record.resource[_SERVICE] != narrowing.service:
        return "service"
    if narrowing.tenant and {record.resource[names.TENANT], *tenants_of(record.attributes, {})} != {narrowing.tenant}:
        return "tenant"
    return None
