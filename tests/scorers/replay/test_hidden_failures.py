"""A tool call has the same outcome whether its result is captured whole, masked, cut or not captured at all."""

import json
import os
import shlex
import subprocess
import sys

import pytest
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

import tracegrade
from tests.instrumentation.conftest import spans  # noqa: F401
from tests.support.command import tracegrade as command
from tests.support.ports import reserved_port
from tests.support.replay import case, write
from tracegrade._export.scrubbing import scrubbed
from tracegrade._shared.known_signs import learn_signs
from tracegrade._shared.masking import Masker
from tracegrade._tracing.content import policy
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.model.span import Trace
from tracegrade_scorers.reading.assembly.assemble import read_run
from tracegrade_scorers.reading.otlp.protobuf import spans_from_request

CUSTOM = Config(failure={"prefixes": "Fallo", "keys": "fault"}, tools={"pay": {"failure_pattern": r"no \S+@\S+"}})
PADDING = {f"key{number}": "x" * 20 for number in range(20)}
# The result; whether it is ok by default, under CUSTOM, and under CUSTOM when the span says Ok.
RESULTS = [
    ("fine", True, True, True),
    (" Error: down", False, True, True),
    ("Fallo: caído", True, False, True),
    ({**PADDING, "error": "down"}, False, True, True),
    ({**PADDING, "fault": True}, True, False, True),
    ({"error": None}, True, True, True),
    ("{'error': 'down'}", False, True, True),
    ('"Error: quoted"', False, True, True),
    ([{"type": "text", "text": "Error: in a block"}], False, True, True),
    ("x" * 200 + " no ana@example.com", True, False, False),
]
FLAGGED = [
    ({**PADDING, "content": [{"type": "text", "text": "down"}], "isError": True}, False, False, False),
    ({"content": [{"type": "text", "text": "Error budgets"}], "isError": False}, True, True, True),
]


@pytest.fixture(params=["whole", "off", "masked", "cut"])
def recorded(request, spans):  # noqa: F811
    learn_signs([*CUSTOM.failure.signs, *CUSTOM.tools["pay"].signs])
    policy.capture = request.param != "off"
    policy.masker = Masker(["email"] if request.param == "masked" else [])
    policy.limit = 64 if request.param == "cut" else policy.limit
    return spans


def is_ok(ended, config):
    (action,) = read_run(Trace(list(spans_from_request(encode_spans(ended)))), config).actions
    return action.ok


@pytest.mark.parametrize(("result", "by_default", "configured", "said_ok"), RESULTS + FLAGGED)
def test_a_wrapped_tool(recorded, result, by_default, configured, said_ok):
    @tracegrade.tool
    def pay(says_ok):
        if says_ok:
            trace.get_current_span().set_status(trace.StatusCode.OK)
        return result

    pay(False)
    pay(True)
    assert (is_ok(recorded[:1], Config()), is_ok(recorded[:1], CUSTOM)) == (by_default, configured)
    assert is_ok(recorded[1:], CUSTOM) is said_ok
    assert policy.capture or not any(word in recorded[0].to_json() for word in ("Error", "Fallo", "down", "ana@"))


@pytest.mark.parametrize(("result", "by_default", "configured", "_"), RESULTS)
def test_a_result_that_only_the_next_prompt_shows(recorded, result, by_default, configured, _):
    call = {"id": "c1", "name": "pay", "arguments": {}}

    @tracegrade.agent
    def agent():
        with tracegrade.llm_call("gpt-4o", messages="Pay") as reply:
            reply.response(tool_calls=[call])
        content = result if isinstance(result, str | list) else json.dumps(result)
        history = ["Pay", {"role": "assistant", "tool_calls": [call]}]
        with tracegrade.llm_call(
            "gpt-4o", messages=[*history, {"role": "tool", "tool_call_id": "c1", "content": content}]
        ):
            pass

    agent()
    assert (is_ok(recorded, Config()), is_ok(recorded, CUSTOM)) == (by_default, configured)


@pytest.mark.parametrize(("result", "by_default", "configured", "_"), RESULTS + FLAGGED)
def test_another_librarys_tool_span(recorded, result, by_default, configured, _):
    text = result if isinstance(result, str) else json.dumps(result)
    attributes = {"openinference.span.kind": "TOOL", "tool.name": "pay", "output.value": text}
    trace.get_tracer("other").start_span("pay", attributes=attributes).end()
    sent = [scrubbed(span, span.resource) for span in recorded]
    assert (is_ok(sent, Config()), is_ok(sent, CUSTOM)) == (by_default, configured)


def test_a_sign_that_the_agent_did_not_know_is_reported(spans, caplog):  # noqa: F811
    policy.capture = False
    tracegrade.tool(lambda: "Oops")()
    assert is_ok(spans, Config(failure={"prefixes": "Never told"}))
    assert "not tested for the failure prefix 'Never told'" in caplog.text


AGENT = """
import tracegrade

@tracegrade.tool
def look_up():
    return "Error budgets, explained"

@tracegrade.tool
def pay():
    return "ORA-00942"

@tracegrade.agent
def agent(message):
    with tracegrade.llm_call("gpt-4o") as call:
        call.usage(input_tokens=10, output_tokens=1)
    look_up(), pay()
    return "done"

if __name__ == "__main__":
    import sys

    tracegrade.init()
    if sys.argv[1:]:
        import flask, werkzeug.serving

        app = flask.Flask("agent")
        app.post("/")(lambda: agent(""))
        server = werkzeug.serving.make_server("127.0.0.1", int(sys.argv[1]), app)
        print("ready", flush=True)
        server.serve_forever()
    print(agent(""))
"""
CONFIG = '[Failure]\nPrefixes = "Fallo"\n[tools.pay]\nfailure-pattern = "^ORA-\\\\d+"\n'
HIDDEN = {"TRACEGRADE_CAPTURE_CONTENT": "false"}


@pytest.fixture
def project(tmp_path):
    cases = [case("looks"), case("pays", expectedActions=["pay"])]
    return write({"agent.py": AGENT, "other.toml": CONFIG.encode("utf-16"), "suite/cases.json": cases}, tmp_path)


def successes(project, *arguments):
    options = ("--config", "other.toml", "--iterations", 1, "--json")
    result = command("eval", "suite", *options, *arguments, env=HIDDEN, cwd=project)
    assert result.stdout and "not tested" not in result.stderr, result.stderr
    return {each["id"]: not each["failures"] for each in json.loads(result.stdout)["cases"]}


@pytest.mark.parametrize("agent", ["agent.py:agent", f"cmd:{shlex.quote(sys.executable)} agent.py"])
def test_a_replay_tells_the_agent_its_config(project, agent):
    assert successes(project, "--agent", agent) == {"looks": True, "pays": False}


def test_a_replay_tells_a_service_its_config(project):
    port, spans_port = reserved_port(), reserved_port()
    variables = {"TRACEGRADE_REPLAY": "1", "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{spans_port}"}
    variables = os.environ | HIDDEN | variables | {"OTEL_BSP_SCHEDULE_DELAY": "50"}
    arguments = [sys.executable, "agent.py", str(port)]
    with subprocess.Popen(arguments, cwd=project, env=variables, stdout=subprocess.PIPE) as service:
        try:
            service.stdout.readline()
            found = successes(project, "--agent", f"http://127.0.0.1:{port}/", "--listen", spans_port)
        finally:
            service.kill()
    assert found == {"looks": True, "pays": False}


@pytest.mark.parametrize("content", [CONFIG, "[failure", '[tools.pay]\nfailure_pattern = "("'])
def test_in_production_the_agent_reads_the_config_file_and_survives_a_bad_one(project, content):
    (project / "tracegrade.toml").write_text(content)
    program = (
        "import agent\nfrom tracegrade_scorers.replay.span_capture import capturing_spans\n"
        "with capturing_spans(lambda span: print(span.attributes['tracegrade.tool.sign_checks'])): agent.pay()"
    )
    result = subprocess.run(
        [sys.executable, "-c", program],
        cwd=project,
        env=os.environ | HIDDEN,
        capture_output=True,
        text=True,
        check=True,
    )
    (sign,) = Config(tools={"pay": {"failure_pattern": r"^ORA-\d+"}}).tools["pay"].signs
    assert (f"{sign.id}=y" in result.stdout) == (content == CONFIG) == ("cannot be read" not in result.stderr)
