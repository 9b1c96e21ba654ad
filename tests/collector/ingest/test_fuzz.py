"""Any one part of a good OTLP/JSON request or suite file, replaced by anything: it is read, or refused clearly."""

import copy
import json
from contextlib import suppress

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tracegrade._shared.errors import TracegradeError
from tracegrade_collector.ingest.masking import TaggingMasker, masked
from tracegrade_collector.ingest.refusals import Refusal
from tracegrade_collector.ingest.validation import check
from tracegrade_scorers.config.collector import Masking
from tracegrade_scorers.reading.otlp.protobuf import logs_from_request, spans_from_request
from tracegrade_scorers.suite.loading import load_suite

ODD = [
    "",
    "-1",
    "1e999",
    "NaN",
    "(",
    "\ud800",
    "\0",
    "9" * 5000,
    "a@example.com",
    "ab" * 16,
    2**64,
    -(2**63) - 1,
    1e308,
]
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=12) | st.sampled_from(ODD)
KEYS = st.text(max_size=5) | st.sampled_from(["values", "key", "value", "intValue", "tool", "regex", "error", "id"])
ANYTHING = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3))

VALUES = [{"stringValue": "a"}, {"intValue": "1"}, {"doubleValue": 0.5}, {"boolValue": True}, {"bytesValue": "YQ=="}]
NESTED = {"kvlistValue": {"values": [{"key": "inner", "value": {"arrayValue": {"values": VALUES}}}]}}
PAIRS = {"attributes": [{"key": "outer", "value": NESTED}]}
IDS = {"traceId": "ab" * 16, "spanId": "cd" * 8}
SPAN = {**IDS, **PAIRS, "parentSpanId": "ef" * 8, "name": "chat", "kind": 3, "flags": 1, "links": [IDS]}
SPAN |= {"startTimeUnixNano": "1", "endTimeUnixNano": 2, "status": {"code": 2, "message": "no"}}
SPAN |= {"events": [{"name": "exception", "timeUnixNano": "1"}]}
RECORD = {**IDS, "timeUnixNano": "1", "severityNumber": 9, "eventName": "note", "body": NESTED}
REQUESTS = {
    "traces": {"resourceSpans": [{"resource": {}, "scopeSpans": [{"scope": {"name": "a"}, "spans": [SPAN]}]}]},
    "logs": {"resourceLogs": [{"resource": PAIRS, "scopeLogs": [{"logRecords": [RECORD]}]}]},
}
CASE = {"id": "one", "input": "hi", "expectedEntities": ["a"], "forbiddenActions": ["b"], "maxCalls": {"c": 1}}
CASE |= {"expectedActions": ["c", {"tool": "d", "arguments": {"e": [1]}}], "match": "any_order", "maxCost": 0.1}
CASE |= {"tags": ["x"], "history": [{"role": "user", "content": "a"}], "tools": {"c": {"result": 1}}}
SCENARIO = {"id": "two", "turns": [{"user": "hi", "expectedActions": ["c"], "rescue": "go on"}], "minQuality": 0.5}
SCENARIO |= {"checklist": [{"contains": "a"}, {"regex": "a+"}, {"action": "c"}], "optimalTokens": 10}
SUITE = {"unit/cases": [CASE], "scenarios/talk": SCENARIO, "thresholds": {"minAccuracy": 0.5, "maxCostRatio": 3}}


def places(node):
    """Each container below and including `node`, with each of its keys."""
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


@st.composite
def changed(draw, document):
    document = copy.deepcopy(document)
    holders = list(places(document))
    holder, key = holders[draw(st.integers(0, len(holders) - 1))]
    holder[key] = draw(ANYTHING)
    return document


def records_in(signal, document):
    checked = masked(check(signal, json.dumps(document).encode(), True), TaggingMasker(Masking(rules=["pii"]), "key"))
    if signal == "traces":
        records = list(spans_from_request(ExportTraceServiceRequest.FromString(checked.payload)))
    else:
        records = list(logs_from_request(ExportLogsServiceRequest.FromString(checked.payload)))
    assert len(records) == checked.records
    return records


def tasks_in(folder, files, suffix):
    for name, document in files.items():
        path = folder / f"{name}.{suffix}"
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(document) if suffix == "json" else yaml.safe_dump(document))
    return load_suite(folder).tasks


def test_the_samples_are_good(tmp_path):
    assert [len(records_in(*each)) for each in REQUESTS.items()] == [1, 1]
    assert len(tasks_in(tmp_path, SUITE, "json")) == 2


@pytest.mark.parametrize("signal", REQUESTS)
@given(data=st.data())
def test_otlp_json(signal, data):
    with suppress(Refusal):
        assert all(len(each.trace_id) in (0, 32) for each in records_in(signal, data.draw(changed(REQUESTS[signal]))))


@pytest.mark.parametrize("suffix", ["json", "yaml"])
@given(files=changed(SUITE))
def test_suite_files(tmp_path, suffix, files):
    try:
        assert tasks_in(tmp_path, files, suffix)
    except TracegradeError as error:
        assert str(tmp_path) in str(error)
