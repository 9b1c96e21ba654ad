import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.captures import REPOSITORY, capture
from tests.support.command import TRACEGRADE, tracegrade
from tests.support.ports import reserved_port
from tests.support.replay import case, serving, write
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.replay.recorded import grade_recorded
from tracegrade_scorers.suite.model import DEFAULT_LIMITS

AGENT = """
import itertools, os, time, tracegrade
from concurrent.futures import ThreadPoolExecutor
BROKEN, turn = os.environ.get("BROKEN"), itertools.count()
print("noise at import")
check_vat_rate = tracegrade.tool(name="check_vat_rate")(lambda service: "21")

def agent(message):
    os.system("echo noise from a child")
    with tracegrade.llm_call(model="gpt-4o") as call:
        call.usage(input_tokens=30_000 if BROKEN == "maxCostPerTask" else 1000, output_tokens=10)
    if message == "turn":
        if BROKEN == "maxHumanInterventionsPerScenario":
            tracegrade.human_intervention("help")
        return "" if BROKEN == "minScenarioSuccessRate" else check_vat_rate("x")
    number = next(turn)
    if BROKEN == "hangs" and number >= 3:
        open("hanging", "w")
        ThreadPoolExecutor().submit(time.sleep, 999).result()
    if BROKEN == "minReliability":
        tracegrade.tool(name=f"wander{number}")(str)()
    if BROKEN != "minAccuracy" or number % 6 != 5:
        check_vat_rate("consultoría")
    return "El IVA es del 21 %."
"""
IVA = """{"id": "iva", "input": "¿Qué IVA aplica a mi factura de consultoría?", "expectedActions":
["check_vat_rate"], "expectedEntities": ["consultoria", "IVA"]}"""


@pytest.fixture
def command():
    scenario = {"turns": [{"user": "turn", "expectedActions": ["check_vat_rate"]}]}
    thresholds = {**DEFAULT_LIMITS, "blockDeployOnFailure": True}
    write({"unit/iva.json": IVA, "scenarios/s.json": scenario, "thresholds.json": thresholds, "agent.py": AGENT})
    return "eval", "suite", "--agent", "suite/agent.py:agent"


def test_a_pass_writes_every_report_and_only_json_to_stdout(command):
    stored = []
    with serving(
        lambda path, headers, body: stored.append((path, headers["Authorization"], body.get("report"))) or {}
    ) as url:
        variables = {"GITHUB_STEP_SUMMARY": "summary.md", "TRACEGRADE_INGEST_TOKEN": "t"}
        result = tracegrade(*command, "--json", "--url", url, env=variables)
    report = json.loads(result.stdout)
    assert (result.returncode, report["runs"], [gate["name"] for gate in report["gates"]]) == (
        0,
        30,
        list(DEFAULT_LIMITS),
    )
    assert stored == [("/api/evals", "Bearer t", report), ("/v1/traces", "Bearer t", None)]
    assert {file.name for file in Path("tracegrade-report").iterdir()} == {
        *("runs.jsonl.gz", "spans.jsonl.gz"),
        "junit.xml",
        "report.html",
        "report.json",
        "report.md",
    }
    assert Path("summary.md").read_bytes() == Path("tracegrade-report/report.md").read_bytes()


@pytest.mark.parametrize("threshold", DEFAULT_LIMITS)
def test_each_broken_threshold_blocks_and_names_itself(command, threshold):
    result = tracegrade(*command, "--iterations", 12, env={"BROKEN": threshold})
    assert result.returncode == 1
    assert threshold in result.stdout.partition("BLOCKED: ")[2]


def test_a_hung_agent_cannot_hang_the_gate(command):
    result = tracegrade(
        *command, "--case", "iva", "--iterations", 4, "--timeout", 2, env={"BROKEN": "hangs"}, timeout=60
    )
    assert (result.returncode, "no answer within 2 s" in result.stdout) == (1, True)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_eval_reports_its_finished_runs(command, stop, monkeypatch):
    monkeypatch.setenv("BROKEN", "hangs")
    arguments = [TRACEGRADE, *command, "--case", "iva", "--concurrency", "1", "--json"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE) as process:
        while not Path("hanging").exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(stop)
        report = json.load(process.stdout)
    assert (process.returncode, report["runs"], report["partial"], report["passed"]) == (3, 3, True, False)


def test_a_faulty_suite_is_refused_before_the_agent_is_loaded(command):
    write({"unit/bad.json": case(expectedAction=[])})
    result = tracegrade(*command)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert "bad.json: case 'one': expectedAction: unknown key" in result.stderr


def test_init_writes_a_suite_that_passes_and_overwrites_nothing():
    advice = tracegrade("init").stdout
    assert "does not wrap" in advice
    assert tracegrade(*advice.partition("Try it:  tracegrade ")[2].splitlines()[0].split()).returncode == 0
    assert tracegrade("init").returncode == 2


def test_the_pytest_plugin_makes_each_case_a_test(command):
    write({"unit/wrong.json": case("wrong", expectedActions=["other"])})
    plugin = [
        "-p",
        "tracegrade_scorers.pytest_plugin.plugin",
        "--tracegrade-agent",
        command[-1],
        "--tracegrade-iterations=2",
    ]
    arguments = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-v", *plugin, "suite"]
    output = subprocess.run(arguments, capture_output=True, text=True).stdout
    for line in (
        "iva PASSED",
        "s PASSED",
        "wrong FAILED",
        "[gate] FAILED",
        "other was not called",
        "minAccuracy is 50.0%",
    ):
        assert line in output


def test_recorded_tau_bench_gives_the_published_pass_hat_k():
    result = tracegrade("eval", "--recorded", capture("data/tau-bench-gpt-4o-airline"), "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["gates"], report["path_match"]["matched"]) == (0, [], 76 - 28)
    assert [round(value, 3) for value in report["pass_hat_k"].values()] == [0.420, 0.273, 0.220, 0.200]


def test_the_fine_tuned_telecom_agent_succeeds_more_loops_and_is_not_known_to_be_free():
    files = [capture(f"data/tau2-bench-runs/gpt-4.1-{name}telecom.json.gz") for name in ("", "finetuned-")]
    Path("base.json").write_text(json.dumps(grade_recorded(files[:1], Config(), None, None).data))
    comparison = grade_recorded(files[1:], Config(), None, Path("base.json"))["baseline"]
    assert (comparison["success_rate"], comparison["p_value_of_rise"] < 0.05) == ({"before": 0.45, "after": 0.75}, True)
    assert comparison["loops"] == {"before": 0, "after": 5}
    assert comparison["cost_per_task"] == {"before": pytest.approx(3.11103 / 40), "after": None, "change": None}


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_the_github_actions_recipe_passes_actionlint():
    subprocess.run(["actionlint", REPOSITORY / "deploy/github-actions/agent-gate.yml"], check=True)


@pytest.mark.parametrize("service", ["tax", None])
def test_a_stored_report_names_the_service_and_version_of_its_runs(command, service):
    write({"agent.py": AGENT + f"tracegrade.init({service!r})"})
    stored = []
    with serving(lambda path, headers, body: stored.append(body) or {}) as url:
        variables = {"OTEL_RESOURCE_ATTRIBUTES": "service.version=1.4"}
        tracegrade(*command, "--iterations", 1, "--url", url.removeprefix("http://"), env=variables)
    assert [(body["service"], body["version"]) for body in stored[:1]] == [(service, "1.4")]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--agent", "localhost:8000/chat"], "names no agent"),
        (["--agent", "suite/agent.py:agent", "--header", "a: b"], "have no effect"),
        (["--agent", "cmd:true", "--body", "{}"], "not a command"),
        (["--recorded", "--iterations", "3"], "replays nothing"),
    ],
)
def test_what_would_be_ignored_is_refused(command, arguments, complaint):
    result = tracegrade("eval", "suite", *arguments)
    assert result.returncode == 2 and complaint in result.stderr


def test_a_log_without_unicode_still_shows_which_way_a_gate_bounds(command):
    result = tracegrade(*command, "--iterations", 1, env={"PYTHONIOENCODING": "ascii"})
    assert ">= 85.0%" in result.stdout and "?" not in result.stdout


def test_the_report_goes_to_the_collector_in_the_environment_once_it_is_less_busy(command):
    replies = [(503, {}), (200, {}), (200, {})]
    with serving(lambda *request: replies.pop(0)) as url:
        result = tracegrade(*command, "--iterations", 1, env={"TRACEGRADE_URL": url})
    assert (result.returncode, replies, "not stored" in result.stderr) == (0, [], False)


@pytest.mark.parametrize("url", ["ftp://wrong", "http://127.0.0.1:{port}"])
def test_a_bad_collector_in_the_environment_does_not_change_the_verdict(command, url):
    result = tracegrade(*command, "--iterations", 1, env={"TRACEGRADE_URL": url.format(port=reserved_port())})
    assert (result.returncode, "the report was not stored" in result.stderr) == (0, True)
