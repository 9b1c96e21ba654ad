"""A ClickHouse server, a cluster, and another program's table."""

import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.collector.traces import EXPORTERS_TABLE, chat, root, run, trace_id
from tests.support.clickhouse import TIME_ZONE, run_on
from tests.support.collector import FakeClock, database_on, in_process, own_endpoint
from tests.support.command import tracegrade
from tracegrade._shared.errors import TracegradeError
from tracegrade_collector.pipeline.worker import jobs_of
from tracegrade_collector.store.engine.connection import ServerEngine
from tracegrade_collector.store.migrations import runner
from tracegrade_collector.store.schema.layout import Layout
from tracegrade_collector.store.schema.tables import ACCESS_TABLES, ARRIVALS, RUNS, SPANS, TABLES


@pytest.mark.long
@pytest.mark.parametrize("clustered", [False, True])
def test_the_collector_works_on_a_server_and_on_a_cluster(tmp_path, request, clustered):
    endpoint = request.getfixturevalue("cluster" if clustered else "server")
    store_url = database_on(endpoint.url, tmp_path)
    with in_process(
        tmp_path / "unused", clickhouse=store_url, cluster=endpoint.cluster if clustered else None
    ) as local:
        local.send(run(1, "talk"))
        local.send([span for number in range(2, 302) for span in run(number)])
        local.http.post("/api/scores", json={"trace_id": trace_id(1), "name": "thumb", "value": 1})
        local.advance()
        assert local.sql("SELECT count(), sum(llm_calls) FROM tasks") == [[301, 602]]
        assert local.sql("SELECT name, session_id FROM scores WHERE source = 'api'") == [["thumb", "talk"]]
        assert local.value("SELECT sum(Spans) FROM arrivals") == local.get("/api/status")["spans_last_hour"] == 1204
        assert local.record(trace_id(1))["path"] == ["refund"]
        assert local.metric("decode_fallbacks_total") == 0
        assert local.value("SELECT countIf(engine = 'Distributed') FROM system.tables") == clustered * (
            len(TABLES | ACCESS_TABLES) + 1
        )
        assert "Deleted 1 " in tracegrade("delete", "--session", "talk", "--url", local.url).stdout
        assert (
            local.value("SELECT uniqExact(TraceId) FROM otel_traces") == local.value("SELECT count() FROM tasks") == 300
        )
    assert not (tmp_path / "unused").exists()
    if clustered:
        for cluster, words in ((None, "made with --cluster"), ("other", "knows no cluster")):
            with (
                pytest.raises(TracegradeError, match=words),
                in_process(tmp_path, clickhouse=store_url, cluster=cluster),
            ):
                pass


def test_on_a_cluster_everything_is_everywhere_and_replicated():
    statements = runner.statements(runner.MIGRATIONS[0], Layout("main"), "team")
    assert all(re.match(r"CREATE [A-Z ]+ \w+ ON CLUSTER 'main' ", statement) for statement in statements)
    engines = re.findall(r"ENGINE = (\w+)", " ".join(statements))
    assert set(engines) == {"ReplicatedMergeTree", "ReplicatedReplacingMergeTree", "Distributed", "Null"}
    keys = dict(re.findall(r"'(\w+)_local', cityHash64\((\w+)\)", "".join(statements)))
    assert {keys[table] for table in ("span_rows", "log_rows", "arrivals")} == {"TraceId"}
    assert "('/clickhouse/tables/{shard}/team/run_rows', '{replica}', revision)" in "".join(statements)


@pytest.mark.long
@pytest.mark.parametrize("layout", ["server", "cluster"])
def test_an_exporters_table_is_scored_in_place(tmp_path, request, layout, caplog):
    endpoint = request.getfixturevalue(layout)
    server, store_url = endpoint.url, database_on(endpoint.url, tmp_path)
    cluster = endpoint.cluster if layout == "cluster" else None
    database = store_url.rpartition("/")[2] + "_otel"
    table = f"{database}.otel_traces"
    everywhere = Layout(cluster).on_cluster
    run_on(server, f"CREATE DATABASE {database}{everywhere}")
    run_on(server, f"CREATE TABLE {table}{Layout(cluster).local_suffix}{everywhere} {EXPORTERS_TABLE}")
    if cluster:
        engine = f"Distributed('{cluster}', '{database}', 'otel_traces_local', cityHash64(TraceId))"
        run_on(server, f"CREATE TABLE {table}{everywhere} AS {table}_local ENGINE = {engine}")
    definition = run_on(server, f"SHOW CREATE TABLE {table}")

    def export(spans, status="{}"):
        rows = (
            {
                "Timestamp": f"{span.start_ns // 10**9}.000000000",
                "TraceId": span.trace_id,
                "SpanId": span.span_id,
                "ParentSpanId": span.parent_id,
                "SpanKind": "SPAN_KIND_SERVER" if "_" in status else "",
                "ServiceName": "shop",
                "ResourceAttributes": span.resource,
                "SpanAttributes": span.attributes | {"gen_ai.tool.call.result": "?"},
                "Duration": 10**8,
                "StatusCode": status.format(span.status.upper() if "_" in status else ""),
            }
            for span in spans
        )
        insert = f"INSERT INTO {table} SETTINGS distributed_foreground_insert = 1 FORMAT JSONEachRow\n"
        run_on(server, insert + "\n".join(map(json.dumps, rows)))

    def score():
        local.clock.now = max(local.clock.now, time.time())
        local.advance(2)

    export(run(1, "talk", ok=False, at=-86400 * 40), "STATUS_CODE_{}")
    for flags, words in [
        ({"clickhouse": f"{server}/{database}"}, "another program's otel_traces"),
        ({"clickhouse": store_url, "otel_table": f"{database}.missing"}, "has no table"),
        ({"clickhouse": store_url, "otel_table": "system.one"}, "it has no Timestamp"),
    ]:
        with pytest.raises(TracegradeError, match=words), in_process(tmp_path, cluster=cluster, **flags):
            pass
    settings = {"clickhouse": store_url, "cluster": cluster, "otel_table": table, "settle": 0}
    with in_process(tmp_path, clock=FakeClock(time.time()), **settings) as local:
        export([*run(2, "talk") * 2, root(3)])
        local.send([chat(3, 2)])
        score()
        assert local.sql("SELECT llm_calls FROM runs ORDER BY trace_id") == [[2], [1]]
        local.clock.now += 1
        jobs_of(local.context, local.extensions, local.loop.progress)[-1].run()
        score()
        assert local.sql("SELECT turns, failed_tool_calls, retries FROM tasks WHERE task_id = 'talk'") == [[2, 1, 1]]
        assert local.sql("SELECT (SELECT count() FROM otel_traces), count() FROM span_rows") == [[10, 1]]
        for number, kinds, statuses in ((1, {2}, {None, 2}), (2, {None}, {None})):
            spans = local.get(f"/api/traces/{trace_id(number)}")["resourceSpans"][0]["scopeSpans"][0]["spans"]
            assert ({span.get("kind") for span in spans}, {span["status"].get("code") for span in spans}) == (
                kinds,
                statuses,
            )
        assert local.get(f"/api/traces/{trace_id(2)}/waterfall/{spans[0]['spanId']}")["attributes"]
        assert local.http.post("/sql", content=f"SELECT * FROM {table}").status_code == 403
        deleted = tracegrade("delete", "--trace", trace_id(2), "--url", local.url)
        assert table in deleted.stderr and local.record(trace_id(2)) is None
    assert run_on(server, f"SHOW CREATE TABLE {table}") == definition
    assert run_on(server, f"SELECT count() FROM {table}") == "13\n"
    assert "not a Distributed table" not in caplog.text


@own_endpoint
@pytest.mark.slow
def test_the_endpoint_is_not_in_utc_and_each_shard_holds_whole_traces(tmp_path, cluster):
    store_url = database_on(cluster.url, tmp_path)
    database = store_url.rpartition("/")[2]
    with in_process(tmp_path, clickhouse=store_url, cluster=cluster.cluster) as local:
        local.send([span for number in range(1, 21) for span in run(number)])
        local.advance()
        assert local.value("SELECT timezone()") == TIME_ZONE
    held = []
    for node in cluster.nodes:
        spans, arrivals, runs = (
            set(run_on(node, f"SELECT {table.trace_column} FROM {database}.{table.name}_local").split())
            for table in (SPANS, ARRIVALS, RUNS)
        )
        assert spans and spans == arrivals == runs
        held += spans
    assert sorted(held) == [trace_id(number) for number in range(1, 21)]


@own_endpoint
@pytest.mark.slow
def test_an_exporters_table_that_misses_shards_gets_a_warning(tmp_path, cluster, caplog):
    store_url = database_on(cluster.url, tmp_path)
    database, everywhere = store_url.rpartition("/")[2] + "_otel", Layout(cluster.cluster).on_cluster
    run_on(cluster.url, f"CREATE DATABASE {database}{everywhere}")
    run_on(cluster.url, f"CREATE TABLE {database}.otel_traces{everywhere} {EXPORTERS_TABLE}")
    with in_process(tmp_path, clickhouse=store_url, cluster=cluster.cluster, otel_table=f"{database}.otel_traces"):
        assert "otel_traces is not a Distributed table" in caplog.text


def test_a_server_from_2018_is_refused_by_its_version():
    class Old(BaseHTTPRequestHandler):
        """Answers as Debian's 18.16 does."""

        def do_POST(self):
            query = self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200 if query == b"SELECT version()" else 404)
            self.end_headers()
            self.wfile.write(b"18.16.1\n" if query == b"SELECT version()" else b"Code: 47, Unknown identifier")

    with HTTPServer(("127.0.0.1", 0), Old) as old:
        threading.Thread(target=old.serve_forever, daemon=True).start()
        with pytest.raises(TracegradeError, match=r"is version 18\.16; 24\.8 or newer is needed"):
            ServerEngine(f"http://127.0.0.1:{old.server_port}")
        old.shutdown()
