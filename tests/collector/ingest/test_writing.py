"""The two ways to write spans, back-pressure and limits."""

import json
import random
import socket
import struct

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import ScopeSpans

from tests.collector.traces import run, trace_id
from tests.support.collector import in_process
from tracegrade._shared.errors import TracegradeError
from tracegrade_collector.ingest import writer
from tracegrade_collector.ingest.refusals import Overloaded
from tracegrade_collector.ingest.validation import check
from tracegrade_collector.store.engine.database import StoreError
from tracegrade_collector.store.migrations.runner import migrate
from tracegrade_collector.store.spans.rows import fetch_trace
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.reading.otlp.protobuf import request_from_spans, spans_from_request

EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


def random_request(rng, trace, nested):
    def text():
        return "".join(rng.choices("aé\"\\/\n\t\0'😀\x7f" + "\x1f\u2028" * nested, k=rng.randrange(6)))

    def value(depth=0):
        double = rng.choice(
            [0.0, -0.0, 1e21, 1e-7, 0.1, float("nan"), float("-inf"), *struct.unpack("d", rng.randbytes(8))]
        )
        kinds = [{}, {"string_value": text()}, {"bool_value": rng.random() < 0.5}, {"double_value": double}]
        kinds.append({"int_value": rng.choice([0, -(2**63), 42])})
        if depth < 1 + nested:
            kinds.append({"array_value": {"values": [value(depth + 1) for _ in range(rng.randrange(not nested, 3))]}})
        if nested and depth < 2:
            kinds += [{"bytes_value": b"\xff"}, {"kvlist_value": {"values": [{"key": "k", "value": value(2)}]}}]
        return rng.choice(kinds)

    def pairs():
        return [{"key": rng.choice("abcd"), "value": value()} for _ in range(rng.randrange(4))]

    def moment():
        return rng.choice([0, 5, 1_700_000_000_123_456_789, 2**63 + 5, rng.getrandbits(62)])

    spans = [
        {
            "trace_id": trace.to_bytes(16),
            "span_id": number.to_bytes(8),
            "parent_span_id": rng.choice([b"", b"12345678"]),
            "name": text(),
            "kind": rng.choice([0, 3, 5, 9, -2]),
            "flags": rng.choice([0, 0x100, 0x301]),
            "start_time_unix_nano": moment(),
            "end_time_unix_nano": moment(),
            "attributes": pairs(),
            "status": {"code": rng.randrange(4), "message": text()},
            "events": [
                {"name": text(), "time_unix_nano": moment(), "attributes": pairs()} for _ in range(rng.randrange(3))
            ],
            "links": [
                {"trace_id": b"t" * 16, "span_id": b"s" * 8, "attributes": pairs()} for _ in range(rng.randrange(3))
            ],
        }
        for number in range(1, 150)
    ]
    scopes = [{"scope": {"name": text()}, "spans": spans}]
    return ExportTraceServiceRequest(resource_spans=[{"resource": {"attributes": pairs()}, "scope_spans": scopes}])


def test_either_way_of_writing_reads_back_as_the_spans_that_were_sent(local, monkeypatch):
    for trace, (nested, threshold) in enumerate([(False, 1), (False, 1), (False, 10**9), (True, 1)], 1):
        monkeypatch.setattr(writer, "ENGINE_SPANS", threshold)
        request = random_request(random.Random(trace), trace, nested)
        wrong_wire_type = b"\x08\x01"
        body = request.SerializeToString() + wrong_wire_type
        assert check("traces", body, False).engine_can_decode is not nested
        assert local.post(body).status_code == 200
        stored = sorted(fetch_trace(local.database, trace_id(trace)).spans, key=lambda span: span.span_id)
        assert stored == list(spans_from_request(request))
    assert local.metric("decode_fallbacks_total") == 0


def test_senders_are_told_to_retry_while_the_store_is_away(local, monkeypatch):
    def away(*_):
        raise StoreError("no space left")

    body = request_from_spans(run(1)).SerializeToString()
    with monkeypatch.context() as patch, grpc.insecure_channel(local.grpc_target) as channel:
        patch.setattr(local.database, "insert", away)
        reply = local.post(body)
        assert (reply.status_code, reply.headers["retry-after"]) == (503, "1")
        with pytest.raises(grpc.RpcError) as refused:
            channel.unary_unary(EXPORT)(body)
        assert refused.value.code() is grpc.StatusCode.UNAVAILABLE
        assert {"google.rpc.retryinfo-bin", "grpc-status-details-bin"} <= dict(refused.value.trailing_metadata()).keys()
    assert local.post(body).status_code == 200
    local.advance()
    assert local.value("SELECT count() FROM runs") == 1
    assert local.metric('refused_requests_total{reason="unavailable"}') == 2
    assert local.metric("queued_bytes") == 0

    local.database.insert_records("schema_versions", [{"version": 99}])
    with pytest.raises(TracegradeError, match="newer Tracegrade"):
        migrate(local.database)


def test_limits_refuse_and_count(tmp_path):
    limits = {"request_bytes": 5000, "queued_bytes": 4000, "read_seconds": 1.5, "query_rows": 10}
    with in_process(tmp_path, Config.model_validate({"collector": {"limits": limits}})) as local:
        assert local.post(bytes(5001)).status_code == local.post(bytes(5001), "/api/scores").status_code == 413
        with grpc.insecure_channel(local.grpc_target) as channel, pytest.raises(grpc.RpcError) as refused:
            channel.unary_unary(EXPORT)(bytes(5001))
        assert refused.value.code() is grpc.StatusCode.RESOURCE_EXHAUSTED
        assert "Limit for result exceeded" in local.http.post("/sql", content="SELECT * FROM numbers(11)").text

        address = ("127.0.0.1", local.collector.http_port)
        with socket.create_connection(address, 30) as slow, socket.create_connection(address, 30) as silent:
            head = b"POST /v1/traces HTTP/1.1\r\nContent-Type: application/json\r\nContent-Length: 4500\r\n\r\n"
            slow.sendall(head + b" " * 4200)
            assert any(local.post(b"").status_code == 503 for _ in range(20))
            assert local.http.get("/healthz").status_code == 200
            assert slow.recv(100).startswith(b"HTTP/1.1 503")
            assert silent.recv(100) == b""
        assert local.post(b"").status_code == 200
        assert local.metric('refused_requests_total{reason="too_large"}') == 3


def test_a_query_is_stopped_at_its_time_and_its_memory(tmp_path):
    limits = {"query_seconds": 1, "query_bytes": 2**26}
    with in_process(tmp_path, Config.model_validate({"collector": {"limits": limits}})) as local:
        for value, words in (("sum(sipHash64(number))", "TIMEOUT_EXCEEDED"), ("groupArray(number)", "MEMORY_LIMIT")):
            reply = local.http.post("/sql", content=f"SELECT {value} FROM numbers(1000000000000)")
            assert (reply.status_code, words in reply.text) == (400, True), reply.text
        reply = local.http.post("/sql", content="SELECT 1 FORMAT Null")
        assert (reply.status_code, reply.text) == (200, "")


def test_a_request_of_too_many_spans_is_refused(local):
    spans = b"\x12\x00" * 500_001
    request = ExportTraceServiceRequest(resource_spans=[{"scope_spans": [ScopeSpans.FromString(spans)]}])
    reply = local.post(request.SerializeToString())
    assert (reply.status_code, b"500,000 records" in reply.content) == (413, True)


def test_a_crowded_queue_refuses_before_reading_until_it_has_room(tmp_path):
    with in_process(tmp_path, Config.model_validate({"collector": {"limits": {"queued_bytes": 1000}}})) as local:
        intake = local.collector.state.intake
        with intake.admit() as hold:
            hold(600)
            with pytest.raises(Overloaded), intake.admit() as another:
                another(600)
            with pytest.raises(Overloaded), intake.admit():
                pass
            hold(-200)
            assert local.post(b"").status_code == 200


@pytest.mark.parametrize("text", ["ok \ud83d", "\ude00 ok", "\ud83d\ud83d ok", "\ud83d\n ok"], ids=range(4))
def test_half_of_an_emoji_does_not_cost_the_request(text):
    span = {"traceId": "a" * 32, "spanId": "b" * 16, "name": text + " \U0001f600"}
    body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).encode()
    assert span["name"].encode(errors="replace") in check("traces", body, is_json=True).payload
