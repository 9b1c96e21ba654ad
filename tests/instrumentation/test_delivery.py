"""What becomes of spans while the collector is away, slow or unwilling."""

import gzip
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from tests.instrumentation.test_process import dead_url, program  # noqa: F401
from tracegrade._export import backlog
from tracegrade._export.backlog import Batch, MemoryBacklog, Spool


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers["content-length"]))
        body = gzip.decompress(body) if self.headers["content-encoding"] == "gzip" else body
        server.requests.append((time.monotonic(), self.headers))
        status = server.script.pop(0) if server.script else 200
        if status == "hang":
            server.over.wait(60)
            return
        time.sleep(server.delay)
        if status == 200 and self.path == "/v1/traces":
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                server.spans += [span.span_id for scope in resource.scope_spans for span in scope.spans]
        server.scores += status == 200 and self.path == "/v1/logs"
        self.send_response(status)
        if status == 429:
            self.send_header("Retry-After", "2")
        self.end_headers()
        self.wfile.write(server.reply)


@pytest.fixture
def collector():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.script, server.requests, server.spans, server.scores = [], [], [], 0
        server.delay, server.reply, server.over = 0, b"", threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.over.set()
        server.shutdown()


def test_a_batch_that_fails_is_sent_again_and_arrives_once(collector):
    collector.script = [503, 502, 429]
    source = """
        import logging
        logging.basicConfig(level=logging.INFO)
        tracegrade.init()
        for number in range(20):
            run(number)
            time.sleep(0.02)
        print(tracegrade.flush(60))
    """
    done = program(source, collector.url, OTEL_BSP_SCHEDULE_DELAY="30", OTEL_EXPORTER_OTLP_COMPRESSION="gzip")
    assert (done.stdout, done.stderr) == ("True\n", "")
    assert len(collector.spans) == len(set(collector.spans)) == 40
    assert collector.requests[3][0] - collector.requests[2][0] >= 2


def test_exit_waits_while_the_collector_keeps_answering(collector):
    collector.delay = 0.25
    done = program("tracegrade.init(); [run(n) for n in range(60)]", collector.url, OTEL_BSP_MAX_EXPORT_BATCH_SIZE="10")
    assert (done.stderr, len(set(collector.spans))) == ("", 120)


def test_what_is_dropped_is_counted_in_the_log_and_told_to_the_collector_once(collector):
    collector.script = [400]
    source = "tracegrade.init(); print([(run(n), tracegrade.flush(30))[1] for n in range(3)])"
    done = program(source, collector.url, OTEL_BSP_SCHEDULE_DELAY="60000")
    assert done.stdout == "[False, True, True]\n" and done.stderr.endswith("At exit: 2 dropped\n")
    assert [headers["x-tracegrade-dropped"] for _, headers in collector.requests] == [None, "2", None]


def test_spans_that_the_collector_rejects_fail_the_flush(collector):
    partial = {"rejected_spans": 1, "error_message": "too old"}
    collector.reply = ExportTraceServiceResponse(partial_success=partial).SerializeToString()
    done = program("tracegrade.init(); step(1); print(tracegrade.flush(30))", collector.url)
    assert done.stdout == "False\n" and "(too old)" in done.stderr


@pytest.mark.parametrize("ending", ["pass", "os.kill(os.getpid(), 15); time.sleep(60)"])
@pytest.mark.parametrize("hangs", [False, True])
def test_a_later_process_sends_the_spool(collector, dead_url, tmp_path, hangs, ending):  # noqa: F811
    collector.script = ["hang", "hang"] * hangs
    spool = {"TRACEGRADE_SPOOL_DIR": str(tmp_path / "spool"), "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "4"}
    source = f"tracegrade.init(); [run(n) for n in range(5)]; tracegrade.score('paid', 1, trace_id='ab' * 16); {ending}"
    first = program(source, collector.url if hangs else dead_url, **spool)
    assert "At exit: 10 kept in" in first.stderr
    assert {path.stat().st_mode & 0o077 for path in (tmp_path / "spool").iterdir()} == {0}
    collector.script = []
    assert program("tracegrade.init()", collector.url, **spool).stderr == ""
    assert (len(collector.spans), len(set(collector.spans)), collector.scores) == (10, 10, 1)
    assert not list((tmp_path / "spool").iterdir())


def test_no_file_is_claimed_once_the_process_has_given_up(dead_url, tmp_path):  # noqa: F811
    source = """
        tracegrade.init()
        run(1)
        processor = tracegrade._export.provider.processor
        processor.shutdown(0.3)
        claims = []
        processor._spans._backlog.oldest = lambda: claims.append(1)
        processor.shutdown(0.3)
        print(len(claims))
    """
    assert program(source, dead_url, TRACEGRADE_SPOOL_DIR=str(tmp_path)).stdout == "0\n"
    assert len(Spool(tmp_path, "traces")) == 2


def test_a_replay_neither_sends_nor_fills_the_spool(collector, tmp_path):
    Spool(tmp_path, "traces").add(Batch(b"from production", 1))
    program("tracegrade.init(); run(1)", collector.url, TRACEGRADE_SPOOL_DIR=str(tmp_path), TRACEGRADE_REPLAY="1")
    assert (len(collector.spans), len(Spool(tmp_path, "traces"))) == (2, 1)


def test_a_spool_that_cannot_be_written_leaves_the_spans_in_memory(collector, tmp_path):
    (tmp_path / "file").touch()
    collector.script = [503]
    source = "tracegrade.init(); run(1); print(tracegrade.flush(30))"
    done = program(source, collector.url, TRACEGRADE_SPOOL_DIR=str(tmp_path / "file" / "spool"))
    assert (done.stdout, len(collector.spans)) == ("True\n", 2) and "in memory only" in done.stderr


def test_a_damaged_file_is_counted_and_holds_up_nothing(collector, tmp_path):
    Spool(tmp_path, "traces").add(Batch(b"spans", 7))
    next(tmp_path.iterdir()).write_bytes(b"half a fi")
    done = program("tracegrade.init(); run(1)", collector.url, TRACEGRADE_SPOOL_DIR=str(tmp_path))
    assert len(collector.spans) == 2 and "damaged" in done.stderr and "7 dropped" in done.stderr


def test_two_processes_never_hold_the_same_file_and_a_dead_ones_claim_expires(tmp_path, monkeypatch):
    for body in (b"first", b"second"):
        Spool(tmp_path, "traces").add(Batch(body, 1))
    one, other = Spool(tmp_path, "traces"), Spool(tmp_path, "traces")
    assert (len(one), len(other)) == (2, 2)
    assert [one.oldest().body, other.oldest().body, Spool(tmp_path, "traces").oldest()] == [b"first", b"second", None]
    monkeypatch.setattr(backlog, "_CLAIM_SECONDS", -1)
    assert Spool(tmp_path, "traces").oldest().body == b"first"


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_backlog_is_bounded_and_keeps_its_order(tmp_path, monkeypatch, on_disk):
    monkeypatch.setattr(backlog, "MAX_MEMORY_BYTES", 100)
    monkeypatch.setattr(backlog, "MAX_SPOOL_BYTES", 20_000)
    kept = Spool(tmp_path, "traces") if on_disk else MemoryBacklog()
    added = [number for number in range(50) if kept.add(Batch(bytes([number]), 1))]
    assert 1 < len(added) == len(kept) < 50
    for number in added:
        assert kept.oldest().body == bytes([number])
        kept.remove_oldest()
    assert kept.oldest() is None and kept.add(Batch(b"room again", 1))
