"""The real OpenTelemetry Collector: in front of ours with deploy/otel-collector.yaml, and as the writer of a table."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import grpc
import httpx
import pytest
from pytest import approx

from tests.support.clickhouse import clickhouse_node, run_on
from tests.support.collector import PROTOBUF, serve
from tests.support.go_clients import go_program
from tests.support.otelcol import deployed_config, otelcol, to_clickhouse
from tests.support.ports import reserved_port
from tests.support.traces import Chat, Script, conversation, registration
from tracegrade_scorers.model.span import Event, Link, LogRecord
from tracegrade_scorers.reading.otlp.protobuf import request_from_logs, request_from_spans

pytestmark = pytest.mark.slow

TOKEN = "for-sending"
EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


def send(to, protocol, spans):
    body = request_from_spans(spans).SerializeToString()
    if protocol == "http":
        httpx.post(f"http://{to.http}/v1/traces", content=body, headers=PROTOBUF, trust_env=False).raise_for_status()
    else:
        with grpc.insecure_channel(to.grpc, [("grpc.enable_http_proxy", 0)]) as channel:
            channel.unary_unary(EXPORT)(body, timeout=30)


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def over_grpc(config):
    """The same settings for the gRPC exporter."""
    (settings,) = config["exporters"].values()
    config["exporters"] = {"otlp_grpc": settings | {"tls": {"insecure": True}, "compression": "gzip"}}
    for pipeline in config["service"]["pipelines"].values():
        pipeline["exporters"] = ["otlp_grpc"]
    return config


@pytest.mark.parametrize("onward", ["http", "grpc"])
def test_nothing_is_lost_or_doubled_when_either_collector_is_killed(tmp_path, onward):
    go_program("otelcol")
    ports = {"http": reserved_port(), "grpc": reserved_port()}
    config = deployed_config() if onward == "http" else over_grpc(deployed_config())
    address = f"http://127.0.0.1:{ports[onward]}"
    env = {"TRACEGRADE_INGEST_TOKEN": TOKEN, "TRACEGRADE_URL": address}
    sent, protocols = [], itertools.cycle(["grpc", "http"])

    def ours():
        flags = ["--http-port", ports["http"], "--grpc-port", ports["grpc"]]
        return serve(tmp_path / "ours", *flags, env={"TRACEGRADE_INGEST_TOKEN": TOKEN})

    def send_runs(to, stop):
        while not stop.wait(0.01):
            script = conversation([("pay", {}, "!down")], [("pay", {}, "paid")], start_ns=time.time_ns())
            send(to, next(protocols), script.spans)
            sent.append(script)

    with otelcol(tmp_path / "theirs", config, env) as theirs, ThreadPoolExecutor(1) as pool, ExitStack() as stack:
        stop = threading.Event()
        stack.callback(stop.set)
        with ours() as first:
            sending = pool.submit(send_runs, theirs, stop)
            wait_for(lambda: first.metric('accepted_records_total{signal="traces"}') > 200 or sending.done())
            first.process.kill()
        before = len(sent)
        wait_for(lambda: len(sent) > before + 100 or sending.done())
        stop.set()
        sending.result()
        note = LogRecord(sent[0].trace_id, sent[0].spans[0].span_id, time.time_ns(), "note", "kept", {}, {})
        body = request_from_logs([note]).SerializeToString()
        httpx.post(f"http://{theirs.http}/v1/logs", content=body, headers=PROTOBUF, trust_env=False).raise_for_status()
        assert "deprecated" not in theirs.log.read_text().lower()

    # Both have now been killed, and the rest is only in the queue on disk.
    with otelcol(tmp_path / "theirs", config, env), ours() as second:
        wait_for(lambda: second.value("SELECT count() FROM runs") >= len(sent))
        wait_for(lambda: second.sql("SELECT Body FROM otel_logs") == [["kept"]])
        second.wait_until_scored()
        stored = second.sql("SELECT TraceId, SpanId FROM otel_traces")
        assert sorted(stored) == sorted([span.trace_id, span.span_id] for script in sent for span in script.spans)
        runs = second.sql("SELECT trace_id, spans, llm_calls, retries, cost_total FROM runs ORDER BY trace_id")
        cost = sent[0].record()["cost"]["total"]
        assert runs == [[script.trace_id, 6, 3, 1, approx(cost)] for script in sent]


def varied_runs():
    failed = Script(time.time_ns(), "tienda de María")
    with failed.agent(status="Error", status_message="gave\nup", kind="Server") as root:
        failed.reply(("look", {"name": "O'Brien \\ 🙂"}, "!no such name"))
    root.events = (Event("exception", root.start_ns + 1, {"exception.type": "KeyError"}),)
    root.links = (Link("ab" * 16, "cd" * 8, "a=b", {"why": "caused"}),)
    chat = Chat(session=failed.trace_id).turn("Pay it", [("pay", {}, "!down")], "Done.")
    return [registration(), failed, *chat.turn("Pay it", [("pay", {}, "paid")], "Paid.").scripts]


@pytest.mark.parametrize("protocol", ["tcp", "http"])
def test_runs_from_the_exporters_table_are_those_of_the_same_spans_sent_to_us(tmp_path, protocol):
    go_program("otelcol")
    earlier, later = varied_runs(), varied_runs()
    with (
        clickhouse_node(tmp_path / "clickhouse") as node,
        otelcol(tmp_path, to_clickhouse(f"{protocol}://127.0.0.1:{getattr(node.ports, protocol)}")) as theirs,
    ):
        send(theirs, "grpc", [span for script in earlier for span in script.spans])
        wait_for(lambda: int(run_on(node.url, "SELECT count() FROM otel.otel_traces")))
        with (
            serve(tmp_path / "a", "--clickhouse", node.url, "--otel-table", "otel.otel_traces") as in_place,
            serve(tmp_path / "b") as direct,
        ):
            send(theirs, "http", [span for script in later for span in script.spans])
            direct.send([span for script in earlier + later for span in script.spans])
            for collector in (in_place, direct):
                wait_for(lambda at=collector: at.value("SELECT sum(turns) FROM tasks") == len(earlier + later))
            for script in earlier + later:
                assert in_place.record(script.trace_id) == direct.record(script.trace_id)
            assert in_place.record(later[0].trace_id)["cost"] == later[0].record()["cost"]
            for query in (
                "SELECT task_id, turns, retries, cost_total, cost_waste, signals FROM tasks ORDER BY task_id",
                """SELECT toUnixTimestamp64Nano(Timestamp), * EXCEPT (Timestamp, `Events.Timestamp`)
                FROM otel_traces ORDER BY TraceId, SpanId""",
            ):
                assert in_place.sql(query) == direct.sql(query)
            assert in_place.value("SELECT count() FROM span_rows") == 0
