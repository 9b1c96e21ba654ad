"""Whole programs, with a loopback receiver."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.instrumentation.task import records_of_requests
from tests.support.command import tracegrade
from tests.support.model_server import Reply
from tests.support.ports import reserved_port
from tracegrade._cli import diagnosis
from tracegrade._cli.run import run as run_command
from tracegrade._export.destination import resolve
from tracegrade._shared.service_name import default_service

PRELUDE = """
import os, sys, time, tracegrade
@tracegrade.tool
def step(value): return value
@tracegrade.agent
def run(value): return step(value)
"""
STATUS = {"version": "1", "settle_seconds": 10, "abandon_seconds": 600, "sample": 1}
STATUS |= dict.fromkeys(["runs_last_hour", "waiting_for_root", "settling", "sampled_out", "set_aside"], 0)
STATUS |= {"spans_last_hour": 9, "traces_last_hour": 3, "not_runs": 3, "rejected_spans": 0}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.headers = self.headers
        if self.path == "/v1/logs":
            self.server.logs.append(ExportLogsServiceRequest.FromString(body))
        else:
            self.server.traces.append(ExportTraceServiceRequest.FromString(body))
        self.send_response(self.server.status)
        self.end_headers()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(STATUS).encode())


@pytest.fixture
def receiver():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.traces, server.logs, server.status = [], [], 200
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def dead_url():
    return f"http://127.0.0.1:{reserved_port()}"


def program(source, url, **variables):
    return subprocess.run(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(source)],
        env={**os.environ, "OTEL_EXPORTER_OTLP_ENDPOINT": url, **variables},
        capture_output=True,
        text=True,
        timeout=90,
    )


def inputs(receiver):
    return sorted(run["input"] for run in records_of_requests(receiver.traces))


def test_a_script_that_ends_at_once_with_init_called_twice(receiver):
    source = """
        assert not {"opentelemetry.sdk.trace", "typer"} & set(sys.modules)
        tracegrade.init()
        tracegrade.init("advisor", mask="email")
        run("ana@example.com")
        tracegrade.score("paid", False, trace_id="ab" * 16)
    """
    done = program(source, receiver.url, TRACEGRADE_INGEST_TOKEN="t0", OTEL_EXPORTER_OTLP_HEADERS="x-team=tax")
    assert (done.returncode, done.stderr) == (0, "")
    [run] = records_of_requests(receiver.traces)
    assert (run["service"], run["input"], len(run["actions"])) == ("advisor", "[masked:email]", 1)
    assert (receiver.headers["authorization"], receiver.headers["x-team"]) == ("Bearer t0", "tax")
    [verdict] = receiver.logs[0].resource_logs[0].scope_logs[0].log_records
    assert (verdict.event_name, verdict.trace_id.hex()) == ("gen_ai.evaluation.result", "ab" * 16)
    assert "fail" in [attribute.value.string_value for attribute in verdict.attributes]


def test_sigterm_delivers_the_run_that_it_cut_short(receiver):
    source = """
        tracegrade.init()
        @tracegrade.agent
        def slow(value):
            step(1)
            os.kill(os.getpid(), 15)
            time.sleep(60)
        slow("cut short")
    """
    assert program(source, receiver.url).returncode == -signal.SIGTERM
    [run] = records_of_requests(receiver.traces)
    assert (run["ok"], run["complete"], len(run["actions"])) == (False, True, 1)


def test_forked_workers_send_their_own_spans_once(receiver):
    source = """
        import multiprocessing
        tracegrade.init()
        run("parent")
        fork = multiprocessing.get_context("fork")
        worker = fork.Process(target=run, args=["process"])
        worker.start()
        worker.join()
        with fork.Pool(2) as pool:
            pool.map(run, ["pool 1", "pool 2"])
        if os.fork() == 0:
            run("fork")
            sys.exit()
        os.wait()
    """
    assert program(source, receiver.url).returncode == 0
    assert inputs(receiver) == ["fork", "parent", "pool 1", "pool 2", "process"]
    scopes = [scope for request in receiver.traces for each in request.resource_spans for scope in each.scope_spans]
    assert sum(len(scope.spans) for scope in scopes) == 10


@pytest.mark.parametrize(("status", "said"), [(200, "True"), (401, "False")])
def test_flush_tells_the_truth(receiver, status, said):
    receiver.status = status
    done = program("tracegrade.init(); run('a'); print(tracegrade.flush(30), flush=True); os._exit(0)", receiver.url)
    assert (done.stdout.strip(), inputs(receiver)) == (said, ["a"])


def test_with_the_collector_down_memory_is_bounded_and_there_is_one_warning(dead_url):
    source = """
        tracegrade.init()
        for number in range(2500):
            step(f"{number:>16000}")
        print(tracegrade.flush(0.1))
        print(tracegrade._export.provider.processor._spans._bytes < 65 * 2**20)
    """
    done = program(source, dead_url)
    assert (done.returncode, done.stdout.split()) == (0, ["False", "True"])
    *warnings, at_exit = done.stderr.splitlines()
    assert len(warnings) <= 1 and all(dead_url in warning for warning in warnings)
    assert dead_url in at_exit and at_exit.endswith("At exit: 2,500 dropped")


@pytest.mark.parametrize("init_first", [False, True])
def test_the_programs_own_provider_keeps_its_spans_and_sees_no_secret(receiver, init_first):
    source = f"""
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider, export
        if {init_first}:
            tracegrade.init()
        own = TracerProvider()
        own.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter()))
        trace.set_tracer_provider(own)
        tracegrade.init()
        assert trace.get_tracer_provider() is own
        run("password=hunter2")
    """
    done = program(source, receiver.url)
    assert (done.returncode, done.stderr) == (0, "")
    assert "execute_tool step" in done.stdout and "hunter2" not in done.stdout
    assert inputs(receiver) == ["password=[masked:secret]"]


def test_a_replay_exports_nothing_even_if_the_agent_calls_init(receiver):
    source = """
        seen = []
        from tracegrade_scorers.replay.span_capture import capturing_spans
        with capturing_spans(seen.append):
            tracegrade.init()
            run("replayed")
        run("live")
        print(len(seen))
    """
    assert program(source, receiver.url).stdout.strip() == "2"
    assert inputs(receiver) == ["live"]


@pytest.mark.parametrize("switch", [{"OTEL_SDK_DISABLED": "true"}, {"OTEL_TRACES_EXPORTER": "none"}])
def test_otel_variables_switch_it_off(receiver, switch):
    done = program("tracegrade.init(); print(run('a'))", receiver.url, **switch)
    assert (done.stdout, done.stderr, receiver.traces) == ("a\n", "", [])


def test_grpc_when_asked_for():
    import grpc
    from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

    requests = []

    class Service(trace_service_pb2_grpc.TraceServiceServicer):
        def Export(self, request, context):
            requests.append(request)
            return trace_service_pb2.ExportTraceServiceResponse()

    server = grpc.server(ThreadPoolExecutor(1))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Service(), server)
    url = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    done = program("tracegrade.init(); run('a'); print(tracegrade.flush(30))", url, OTEL_EXPORTER_OTLP_PROTOCOL="grpc")
    server.stop(None)
    assert (done.stdout, [run["input"] for run in records_of_requests(requests)]) == ("True\n", ["a"])


def test_run_traces_an_unchanged_program(receiver, model, tmp_path):
    model.play([Reply("21%")])
    script = tmp_path / "advisor.py"
    script.write_text(
        "import sys, openai\n"
        f"client = openai.OpenAI(base_url='{model.url}/v1', api_key='test')\n"
        "client.chat.completions.create(model='gpt-4o', messages=[{'role': 'user', 'content': sys.argv[1]}])\n"
        "sys.exit(7)\n"
    )
    (tmp_path / "sitecustomize.py").write_text("print('their own start-up')")
    done = tracegrade(
        "run", "--url", receiver.url, "--", sys.executable, script, "--vat", env={"PYTHONPATH": str(tmp_path)}
    )
    assert (done.returncode, done.stderr, done.stdout.splitlines()[-1]) == (7, "", "their own start-up")
    [run] = records_of_requests(receiver.traces)
    assert (run["service"], run["input"], run["output"]) == ("advisor", "--vat", "21%")


def test_run_sends_to_the_collector_that_the_other_commands_use(monkeypatch):
    def endpoint(**variables):
        started = {}
        monkeypatch.setattr(os, "environ", {"TRACEGRADE_URL": "http://c.test:9", **variables})
        monkeypatch.setattr(os, "execve", lambda _program, _arguments, environment: started.update(environment))
        run_command([sys.executable])
        return started.get("TRACEGRADE_RUN_ENDPOINT")

    assert endpoint() == "http://c.test:9"
    assert endpoint(OTEL_EXPORTER_OTLP_ENDPOINT="http://own.test:9") is None
    assert endpoint(OTEL_EXPORTER_OTLP_PROTOCOL="grpc") is None


def test_doctor_accounts_for_replays_and_echoes():
    findings = list(diagnosis._pipeline(STATUS | {"not_runs": 0, "replays": 2, "echoes": 1}))
    assert [(level, text[:13]) for level, text in findings[1:]] == [
        ("note", "2 traces are "),
        ("note", "1 traces only"),
    ]


def test_run_refuses_a_missing_program(dead_url):
    done = tracegrade("run", "--url", dead_url, "--", "no-such-program")
    assert (done.returncode, done.stderr) == (2, "tracegrade: there is no program 'no-such-program' to run\n")


@pytest.mark.slow
def test_doctor_says_why_spans_are_not_runs(receiver):
    done = tracegrade("doctor", "--url", receiver.url)
    [problem] = [line for line in done.stdout.splitlines() if line.startswith("  problem")]
    assert done.returncode == 1 and "3 traces have no model call" in problem
    assert "LangGraph" in done.stdout and "takes spans" in done.stdout


def test_doctor_names_a_dead_collector_and_a_refused_token(receiver, dead_url):
    [(level, text)] = diagnosis._collector(resolve("traces", dead_url))
    assert level == "problem" and "tracegrade serve" in text
    receiver.status = 401
    assert "TRACEGRADE_INGEST_TOKEN" in next(diagnosis._collector(resolve("traces", receiver.url)))[1]


@pytest.mark.parametrize("given", ["c.test:9", "http://c.test:9/", "http://c.test:9/v1/traces"])
def test_an_endpoint_as_people_write_it(given):
    assert [resolve(name, given).url for name in ("traces", "logs")] == [
        "http://c.test:9/v1/traces",
        "http://c.test:9/v1/logs",
    ]


def test_the_sdks_attribute_limits_hold_for_tools(receiver):
    program("tracegrade.init(); step('x' * 100)", receiver.url, OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT="20")
    [span] = receiver.traces[0].resource_spans[0].scope_spans[0].spans
    assert max(len(attribute.value.string_value) for attribute in span.attributes) == 20


def test_an_unknown_client_or_version_warns_once_and_still_imports(receiver, tmp_path):
    (tmp_path / "xai_sdk.py").write_text("")
    (tmp_path / "flask").mkdir()
    (tmp_path / "flask" / "__init__.py").write_text("from flask import app")
    (tmp_path / "flask" / "app.py").write_text("")
    (tmp_path / "agents.py").write_text("")
    done = program(
        "tracegrade.init(); import agents, flask, xai_sdk; tracegrade.init()", receiver.url, PYTHONPATH=str(tmp_path)
    )
    version, client = done.stderr.splitlines()
    assert done.returncode == 0 and "Flask is not fully traced" in version and "tracegrade.llm_call" in client


@pytest.mark.parametrize(
    ("command", "service"),
    [
        ("/venv/bin/uvicorn --host 127.0.0.1 shop.main:app --reload", "shop"),
        ("gunicorn -b localhost:8000 shop:create_app()", "shop"),
        ("fastapi dev src/shop.py", "shop"),
        ("flask run", "flask"),
        ("advisor.py other.py", "advisor"),
    ],
)
def test_a_web_server_is_named_after_its_app(command, service, monkeypatch):
    monkeypatch.setattr(sys, "argv", command.split())
    assert default_service() == service


def test_a_spawned_worker_has_the_service_of_its_parent(receiver, tmp_path):
    script = tmp_path / "advisor.py"
    script.write_text(
        f"{PRELUDE}import multiprocessing\n"
        "if __name__ == '__main__':\n"
        "    multiprocessing.get_context('spawn').Process(target=run, args=['a']).start()\n"
    )
    tracegrade("run", "--url", receiver.url, "--", sys.executable, script)
    assert [run["service"] for run in records_of_requests(receiver.traces)] == ["advisor"]


def test_the_warning_gives_the_cause_in_a_few_words(dead_url):
    done = program("tracegrade.init(); run('a'); tracegrade.flush(1)", dead_url)
    assert f"{dead_url}/v1/traces (Connection refused). Run" in done.stderr
