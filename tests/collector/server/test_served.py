"""A real `tracegrade serve`, and real clients."""

import gzip
import json
import resource
import socket
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import clickhouse_connect
import grpc
import httpx
import pytest
import zstandard
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.proto.collector.logs.v1.logs_service_pb2_grpc import LogsServiceStub
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from tests.collector.traces import NOW_NS, run, span, trace_id
from tests.support.collector import SERVER, embedded_only, serve
from tests.support.command import tracegrade
from tracegrade_scorers.model.span import LogRecord
from tracegrade_scorers.reading.otlp.protobuf import request_from_logs, request_from_spans


def body_of(spans):
    return request_from_spans(spans).SerializeToString()


def stored(served, trace):
    return served.value(f"SELECT count() FROM otel_traces WHERE TraceId = '{trace}'")


@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_stock_exporters_deliver_a_six_megabyte_result(served, protocol):
    provider = TracerProvider()
    exporter = GrpcExporter(served.grpc_url) if protocol == "grpc" else HttpExporter(f"{served.url}/v1/traces")
    provider.add_span_processor(BatchSpanProcessor(exporter))
    tracer = provider.get_tracer("test")
    with tracer.start_as_current_span("agent") as agent:
        for size in [6_000_000] + [5] * 98:
            attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "read"}
            tracer.start_span("read", attributes={**attributes, "gen_ai.tool.call.result": "x" * size}).end()
    provider.shutdown()
    trace = trace_id(agent.context.trace_id)
    served.wait_until_scored()
    assert stored(served, trace) == 100
    assert len(served.record(trace)["actions"]) == 99


@pytest.mark.parametrize(
    ("number", "encoding", "pack", "path"),
    [
        (1, "gzip", gzip.compress, "/api/public/otel/v1/traces"),
        (2, "deflate", zlib.compress, "/otel/v1/traces"),
        (3, "zstd", zstandard.compress, "/v1/traces"),
    ],
)
def test_compressed_bodies(served, number, encoding, pack, path):
    headers, packed = {"Content-Encoding": encoding}, pack(body_of(run(number)))
    cut = served.post(packed[:-6], path, **headers)
    assert (cut.status_code, stored(served, trace_id(number))) == (400, 0)
    assert encoding in Status.FromString(cut.content).message
    assert served.post(pack(bytes(65 * 2**20)), path, **headers).status_code == 413
    assert served.post(packed, path, **headers).status_code == 200
    assert stored(served, trace_id(number)) == 4


def test_json_joins_protobuf_and_logs_come_over_grpc(served):
    trace = trace_id(0xABC)
    served.send([span(0xABC, 1)])
    child = {"traceId": trace.upper(), "spanId": "00000000000000FF", "parentSpanId": "0" * 15 + "1", "novel": 1}
    document = {"resourceSpans": [{"scopeSpans": [{"spans": [child, {"traceId": "abc"}]}]}]}
    reply = served.post(json.dumps(document), **{"Content-Type": "application/json; charset=utf-8"})
    assert reply.json()["partialSuccess"]["rejectedSpans"] == "1"
    with grpc.insecure_channel(served.grpc_target) as channel:
        LogsServiceStub(channel).Export(request_from_logs([LogRecord(trace, "", NOW_NS, "note", "hi", {}, {})]))
    fetched = served.get(f"/api/traces/{trace}")
    spans = [s for resource in fetched["resourceSpans"] for s in resource["scopeSpans"][0]["spans"]]
    assert [s["spanId"] for s in spans] == ["00000000000000ff", "0000000000000001"]
    assert fetched["resourceLogs"][0]["scopeLogs"][0]["logRecords"][0]["traceId"] == trace


def test_what_agents_have_dropped_is_counted_for_the_operator(served):
    for count in ("7", "-3", "many", "9" * 400):
        assert served.post(b"", **{"X-Tracegrade-Dropped": count}).status_code == 200
    with grpc.insecure_channel(served.grpc_target) as channel:
        export = channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")
        export(b"", metadata=[("x-tracegrade-dropped", "5")])
    assert served.http.get("/api/status").json()["dropped_spans"] == 12
    assert 'tracegrade_dropped_by_senders_total{signal="traces"} 12.0' in served.http.get("/metrics").text


def test_bad_requests_are_refused_with_the_cause(served):
    reply = served.post(body_of([span(0, 1), *run(20)]))
    assert ExportTraceServiceResponse.FromString(reply.content).partial_success.rejected_spans == 1
    assert stored(served, trace_id(20)) == 4
    assert served.post(b"\x0a\xff").status_code == 400
    wrong = served.post('{"resourceSpans": 3}', **{"Content-Type": "application/json"})
    assert (wrong.status_code, "resourceSpans" in wrong.json()["message"]) == (400, True)
    assert served.post(b"", **{"Content-Type": "text/plain"}).status_code == 415
    assert served.post(b"", "/v1/metrics").status_code == 200
    assert served.http.get("/v1/traces").status_code == 405
    with grpc.insecure_channel(served.grpc_target) as channel, pytest.raises(grpc.RpcError) as refused:
        channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")(b"\x0a\xff")
    assert refused.value.code() is grpc.StatusCode.INVALID_ARGUMENT


def test_sql_only_reads_our_tables(served, tmp_path):
    secret, target = tmp_path / "secret.csv", tmp_path / "written"
    secret.write_text("swordfish")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        for query in [
            f"SELECT file('{secret}')",
            f"""SELECT "fi\\x6ce" /* */ ('{secret}')""",
            f"SELECT * APPLY file FROM (SELECT '{secret}')",
            f"SELECT arrayMap(file, ['{secret}'])",
            f"SELECT count() OVER w FROM runs WINDOW w AS (ORDER BY file('{secret}'))",
            f"SELECT * FROM '{secret}'",
            f"SELECT * FROM default.`{secret}`",
            f"SELECT 'swordfish' IN default.`{secret}`",
            f"DESCRIBE file('{secret}')",
            f"SELECT 1 IN url('http://{address}/', CSV, 'a UInt8')",
            f"SELECT * FROM remote('{address}', system.one)",
            f"SELECT hasColumnInTable('{address}', 'a', 'b', 'c')",
            f"SELECT 1 INTO OUTFILE '{target}'",
            f"SELECT 1; SELECT 1 INTO OUTFILE '{target}'",
            f"SELECT * FROM (EXPLAIN SELECT file('{secret}'))",
            "SELECT 1 SETTINGS max_execution_time = 0",
            "SELECT 1 FORMAT Template",
            "SELECT * FROM system.disks",
            "SELECT * FROM information_schema.tables",
            "SELECT * FROM merge('system', 'disks')",
            "SELECT * FROM {t:Identifier}",
            "WITH 1 AS a INSERT INTO state SELECT 'a', 'b', 1",
            "INSERT INTO state VALUES ('a', 'b', 1)",
            "DROP VIEW runs",
        ]:
            reply = served.http.post("/sql?param_t=runs", content=query)
            assert reply.status_code == 403 or "Syntax error" in reply.text, (query, reply.text)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert not target.exists()
    ours = [[served.database_name]]
    assert served.sql("SELECT DISTINCT database FROM system.columns") == served.sql("SHOW DATABASES") == ours
    assert (
        served.value("WITH a AS (SELECT 'file(x); SETTINGS' AS url) SELECT url FROM a -- note") == "file(x); SETTINGS"
    )
    for headers in ({"Origin": "http://pages.test"}, {"Origin": "null"}, {"Host": "pages.test"}):
        assert served.http.post("/sql", content="SELECT 1", headers=headers).status_code == 403
    assert served.http.post("/sql", content="SELECT 1;", headers={"Origin": served.url}).text == "1\n"


def test_sql_answers_grafana_and_clickhouse_connect(served):
    def grafana(query):
        url = "/sql?client_protocol_version=54460&database=tracegrade&default_format=Native&max_execution_time=64"
        return served.http.post(url, content=query, auth=("default", "")).raise_for_status().content

    hello = grafana("SELECT displayName(), version(), revision(), timezone()")
    assert hello.startswith(bytes.fromhex("01 00 02 ff ff ff ff 00 04 01"))
    assert b"\x0arevision()\x06UInt32\0\0\0\0\0\x0atimezone()" in hello
    assert grafana("SELECT 1") == b"\x01\x01\x011\x05UInt8\x01"
    assert b"otel_traces" in grafana(f'SHOW TABLES FROM "{served.database_name}"')
    assert b"Events.Name" in grafana(f'DESC TABLE "{served.database_name}"."otel_traces"')
    assert grafana("SELECT name FROM system.functions")
    served.send(run(30, service="o'shop"))
    served.wait_until_scored()
    client = clickhouse_connect.get_client(host="127.0.0.1", port=httpx.URL(served.url).port, proxy_path="sql")
    query = "SELECT path, llm_calls, toYear(started_at) FROM runs WHERE service = {service:String}"
    assert client.query(query, {"service": "o'shop"}).result_rows == [(["refund"], 2, 2027)]


def test_import_and_sql_commands(served, tmp_path):
    transcript = tmp_path / "chat.json"
    transcript.write_text(json.dumps([{"role": "user", "content": "¿IVA?"}, {"role": "assistant", "content": "21%"}]))
    for _ in range(2):
        assert "Imported 1 trace" in tracegrade("import", transcript, "--url", served.url).stdout
    served.wait_until_scored()
    query = "SELECT output, started_at > now() - 600 FROM runs WHERE input = '¿IVA?'"
    assert tracegrade("sql", query, env={"TRACEGRADE_URL": served.url}).stdout == "21%\t1\n"
    failed = tracegrade("sql", "SELECT nothing", "--url", served.url)
    assert (failed.returncode, failed.stderr.count("\n"), "nothing" in failed.stderr) == (2, 1, True)


@embedded_only
def test_a_taken_port_or_folder_is_one_line(served, tmp_path):
    for flags, words in [
        (["--data", tmp_path, "--http-port", httpx.URL(served.url).port], "already in use"),
        (["--data", served.log.parent / "data", "--http-port", 0], "in use by another collector"),
    ]:
        result = tracegrade("serve", "--grpc-port", 0, *flags)
        assert (result.returncode, result.stderr.count("\n"), words in result.stderr) == (2, 1, True), result.stderr


def test_acknowledged_spans_survive_a_kill_and_are_scored_once(tmp_path):
    acknowledged = set()
    with serve(tmp_path) as first:

        def send(number):
            try:
                first.send(run(number))
            except httpx.TransportError:
                return
            acknowledged.add(trace_id(number))
            if len(acknowledged) >= 60:
                first.process.kill()

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(send, range(1, 200)))
    with serve(tmp_path) as second:
        second.wait_until_scored()
        runs = [row[0] for row in second.sql("SELECT trace_id FROM runs WHERE llm_calls = 2")]
    assert len(acknowledged) >= 60
    assert acknowledged <= set(runs) and len(runs) == len(set(runs))
    assert second.process.returncode == 0
    assert {path.name for path in tmp_path.iterdir()} == ({"serve.log"} if SERVER else {"data", "serve.log"})


@pytest.mark.slow
def test_sigterm_answers_the_requests_under_way(tmp_path):
    body = body_of(run(1))
    head = f"POST /v1/traces HTTP/1.1\r\nContent-Type: application/x-protobuf\r\nContent-Length: {len(body)}\r\n\r\n"
    with serve(tmp_path) as first, socket.create_connection(("127.0.0.1", httpx.URL(first.url).port), 30) as sender:
        sender.sendall(head.encode() + body[:-1])
        while not first.metric("queued_bytes"):
            time.sleep(0.05)
        first.process.terminate()
        with pytest.raises(httpx.TransportError):
            while True:
                first.http.get("/healthz")
        sender.sendall(body[-1:])
        assert sender.recv(12) == b"HTTP/1.1 200"
        assert first.process.wait(30) == 0
    with serve(tmp_path) as second:
        assert second.value("SELECT count() FROM otel_traces") == 4


@embedded_only
@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
@pytest.mark.slow
def test_senders_are_told_to_retry_while_no_file_can_grow(tmp_path):
    with serve(tmp_path) as served:
        before = resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, (1000, before[1]))
        assert served.post(body_of(run(1))).status_code == 503
        resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, before)
        served.send(run(1))
        served.wait_until_scored()
        assert served.sql("SELECT llm_calls FROM runs") == [[2]]
