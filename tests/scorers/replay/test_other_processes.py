import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.captures import REPOSITORY
from tests.support.collector import serve
from tests.support.command import tracegrade
from tests.support.ports import listens, reserved_port
from tests.support.replay import case, completion, reasons, serving, write
from tracegrade_scorers import TracegradeError, evaluate
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.replay.agents.base import AgentFailed
from tracegrade_scorers.replay.agents.http_answers import streamed_answer
from tracegrade_scorers.replay.agents.http_service import RemoteOptions
from tracegrade_scorers.replay.session import Options, replay
from tracegrade_scorers.suite.loading import suite_of

EXAMPLES = REPOSITORY / "examples"
STARTER = REPOSITORY / "scorers/tracegrade_scorers/suite/starter"


def support_model(path, headers, body):
    said = [message["content"] for message in body["messages"] if message["role"] == "user"]
    last_user = max(at for at, message in enumerate(body["messages"]) if message["role"] == "user")
    results = [message["content"] for message in body["messages"][last_user:] if message["role"] == "tool"]
    orders = re.findall(r"[A-Z]-\d+", " ".join(said))
    plan = ["find_order", "refund_order"][: bool(orders) * (1 + ("refund" in said[-1]))]
    if len(results) < len(plan):
        return completion(tool=plan[len(results)], order_id=orders[-1])
    return completion(" ".join(results) or "Which order?")


def evaluated(*arguments, **options):
    result = tracegrade("eval", STARTER, "--iterations", 2, "--json", *arguments, **options)
    assert result.stdout, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize(("model", "verdict"), [(support_model, "passed"), (lambda *_: (503, {}), "inconclusive")])
def test_the_openai_example(model, verdict):
    with serving(model) as url:
        report = evaluated(
            "--agent", f"{EXAMPLES}/openai_agent.py:agent", env={"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "x"}
        )
    assert report["verdict"] == verdict
    assert report["cases"][1]["input_tokens"] == 3000 or verdict == "inconclusive"


@contextmanager
def example_service(model_url, spans_port, **variables):
    port = reserved_port()
    variables |= {"OPENAI_BASE_URL": model_url, "OPENAI_API_KEY": "x", "OTEL_BSP_SCHEDULE_DELAY": "50"}
    variables["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{spans_port}"
    command = [sys.executable, "-m", "uvicorn", "--app-dir", EXAMPLES, "fastapi_service:app", "--port", str(port)]
    with subprocess.Popen(command, env=os.environ | variables) as service:
        try:
            while service.poll() is None and not listens(port):
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}/chat"
        finally:
            service.kill()


def test_the_streaming_service_obeys_stubs_when_started_for_replay():
    port = reserved_port()
    with serving(support_model) as model, example_service(model, port, TRACEGRADE_REPLAY="1") as url:
        report = evaluated("--agent", url, "--listen", port)
    assert (report["passed"], report["cases"][1]["input_tokens"]) == (True, 3000)


@pytest.mark.slow
def test_a_production_service_refuses_side_effects_and_its_collector_keeps_the_replay_apart(tmp_path):
    with serve(tmp_path) as collector, serving(support_model) as model:
        with example_service(model, collector.url.rpartition(":")[2]) as url:
            report = evaluated("--agent", url, "--spans-from", collector.url, "--url", collector.url)
        collector.wait_until_scored()
        assert collector.get("/api/runs")["runs"] == []
        (stored,) = collector.get("/api/evals", suite="starter")["evals"]
        assert collector.get(f"/api/evals/{stored['id']}")["report"] == report
    assert [case["success_rate"] for case in report["cases"]] == [1, 0, 1]
    assert "TRACEGRADE_REPLAY=1" in report["cases"][1]["failures"][0]["reasons"][0]


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
def test_the_node_example():
    report = evaluate(f"cmd:node {shlex.quote(str(EXAMPLES / 'node_agent.mjs'))}", STARTER, iterations=1)
    assert (report.passed, report["cases"][1]["input_tokens"]) == (True, 300)


def python_command(source):
    return f"cmd:{shlex.quote(sys.executable)} {write({'agent.py': source}, '.') / 'agent.py'}"


def test_a_python_command_is_traced_and_stubbed():
    agent = python_command("""
import json, sys, tracegrade
tracegrade.init()
refund = tracegrade.tool(name="refund", side_effects=True)(lambda order: open("refunded", "w"))
print(json.dumps({"output": refund(json.load(sys.stdin)["input"])}))
""")
    cases = [case(expectedActions=["refund"], tools={"refund": {"result": "R-1"}}, checklist=[{"equals": "R-1"}])]
    assert evaluate(agent, cases, iterations=1).passed
    assert not Path("refunded").exists()


@pytest.mark.parametrize(
    ("source", "timeout", "reason"),
    [("import time; time.sleep(99)", 0.5, "no answer within 0.5 s"), ("exit('broke')", 60, "exit code 1: broke")],
)
def test_a_command_that_hangs_or_breaks_fails_its_run(source, timeout, reason):
    assert reason in reasons(evaluate(python_command(source), [case()], iterations=1, timeout=timeout))[0]


def replay_service(url, **remote):
    options = Options(iterations=1, remote=RemoteOptions(**{"listen": "0", "span_wait": 0.3, **remote}))
    return replay(url, suite_of([case(expectedOutput="hello")]), Config(), options)


def test_a_wrong_set_up_is_not_a_failed_gate():
    with pytest.raises(TracegradeError, match="cannot be run"):
        evaluate("cmd:no-such-program-here", [case()])
    with serving(lambda *request: "hello") as url:
        with pytest.raises(TracegradeError, match="no span of its run came"):
            replay_service(url)
        with pytest.raises(TracegradeError, match="cannot listen"):
            replay_service(url, listen=url.removeprefix("http://"))
    with pytest.raises(TracegradeError, match="cannot be reached"):
        replay_service(url)


@pytest.mark.parametrize("named", ["by the flag", "in the environment"])
def test_a_service_of_another_shape_with_its_spans_in_a_collector(named, monkeypatch):
    seen = {}

    def respond(path, headers, body):
        if path == "/chat":
            seen.update(body=body, key=headers["x-key"], parent=headers["traceparent"].split("-"))
            return {"text": "decoy", "data": [{"said": "hello"}]}
        _, trace_id, parent_id, _ = seen["parent"]
        assert path == f"/api/traces/{trace_id}"
        facts = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "look_up"}
        attributes = [{"key": key, "value": {"stringValue": value}} for key, value in facts.items()]
        span = {"traceId": trace_id, "spanId": "1" * 16, "parentSpanId": parent_id, "attributes": attributes}
        return {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}

    with serving(respond) as url:
        shape = {"body": '{"q": "Say {{input}}", "past": "{{history}}"}', "answer_path": "data[0].said"}
        if named == "by the flag":
            shape |= {"spans_from": url, "span_wait": 20}
        else:
            monkeypatch.setenv("TRACEGRADE_URL", url)
        assert replay_service(f"{url}/chat", headers={"x-key": "k"}, **shape).passed
    assert (seen["body"], seen["key"]) == ({"q": "Say one", "past": []}, "k")


@pytest.mark.parametrize(
    "stream",
    [
        "data: el\r\n\r\n: ping\r\n\r\ndata:  21\r\n\r\ndata: [DONE]\r\n\r\n",
        'data: {"choices": [{"delta": {"content": "el 21"}}]}\n\ndata: {"choices": [], "usage": {}}',
        'data: {"token": "el"}\n\ndata: {"token": " 21"}\n\nevent: end\ndata: {"output": "el 21"}\n\n',
    ],
)
def test_streams_of_events(stream):
    assert streamed_answer(stream, None, server_sent=True) == "el 21"
    with pytest.raises(AgentFailed):
        streamed_answer(stream + "\n\nevent: error\ndata: broke\n\n", None, server_sent=True)


def test_a_service_that_wants_another_request_is_no_failed_gate():
    refusal = 422, {"detail": [{"type": "missing", "loc": ["body", "message"]}]}
    with serving(lambda *request: refusal) as url, pytest.raises(TracegradeError, match="--body"):
        replay_service(url)


def test_a_command_that_sends_no_span_is_pointed_out():
    report = evaluate(python_command("print(1)"), [case(expectedActions=[])], iterations=1)
    assert "sent no span" in report["notes"][0]
