"""A release's suite, config, records, report and programs mean today what they meant then."""

import json
import re
import sys
import tomllib
from collections import Counter

import pytest
import yaml

from tests.compatibility.product import EVAL, RELEASES, Workspace, json_lines, project
from tests.compatibility.released import differences

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
DIFFERENT_IN_EACH_EVAL = {
    *("started_at", "trace_id", "commit", "branch", "duration_ms", "duration_variance", "duration_stability"),
    *("p95_duration_ms", "speedup_over_human", "reliability", "gates", "baseline"),
}


@each_release
def test_a_suite_gives_the_same_report_and_the_old_report_is_a_baseline(release, tmp_path):
    released = json.loads((release / "report.json").read_bytes())
    with project(release, tmp_path) as workspace:
        today = json.loads(workspace.run(*EVAL, "--baseline", release / "report.json"))
    # Since the release, a note also names the checks that applied to no run.
    today["notes"] = [note for note in today["notes"] if not note.startswith("No run had the service")]
    assert list(differences(released, today, "report", DIFFERENT_IN_EACH_EVAL)) == []
    gates = [gate for gate in today["gates"] if gate["name"] in {old["name"] for old in released["gates"]}]
    assert list(differences(released["gates"], gates, "gates", {"value", "interval"})) == []
    baseline = today["baseline"]
    assert baseline["compared"] == len(released["cases"] + released["scenarios"])
    assert (baseline["regression"], baseline["not_compared"], baseline["new_paths"]) == (False, [], [])
    hooks = Counter((tmp_path / "hooks.log").read_text().split())
    assert hooks == {"setup": 1, "before_run": released["runs"], "after_run": released["runs"], "teardown": 1}


@each_release
@pytest.mark.parametrize(("name", "flags"), [("runs", ()), ("tasks", ("--tasks",))])
def test_traces_and_a_config_give_the_same_records(release, tmp_path, name, flags):
    with project(release, tmp_path) as workspace:
        today = json_lines(workspace.run("score", release / "traces.jsonl.gz", "--json", *flags))
    assert list(differences(json_lines((release / f"{name}.jsonl").read_text("utf-8")), today, name)) == []


def keys_in(value):
    if isinstance(value, dict):
        return set(value) | keys_in(list(value.values()))
    return set().union(*map(keys_in, value)) if isinstance(value, list) else set()


@each_release
def test_the_project_uses_every_key_of_its_release(release):
    suite = release / "project/golden"
    documents = [yaml.safe_load(path.read_bytes()) for path in (*suite.rglob("*.json"), *suite.rglob("*.yaml"))]
    config = tomllib.loads((release / "project/tracegrade.toml").read_text())
    for kind, used in (("suite", keys_in(documents)), ("toml", keys_in(config))):
        lines = re.findall(rf"^{kind} .*?: (.*)", (release / "public_surface.txt").read_text(), re.MULTILINE)
        assert lines
        assert {key for line in lines for key in line.split()} - used == set()


def test_the_demo_agent_stays_where_the_manual_said(tmp_path):
    case = {"input": "¿Qué IVA aplica a mi factura de consultoría?", "expectedActions": ["check_vat_rate"]}
    (tmp_path / "golden/unit").mkdir(parents=True)
    (tmp_path / "golden/unit/vat.json").write_text(json.dumps(case))
    workspace = Workspace(tmp_path)
    flags = ("--agent", "tracegrade_collector.demo.agent:good", "--iterations", 2, "--json")
    report = json.loads(workspace.run("eval", "golden", *flags, exit_codes=(0, 1)))
    assert report["runs"] == 2 and report["cases"][0]["successes"] > 0
    program = (
        "from tracegrade_collector.demo.agent import good as agent\n"
        "from tracegrade_scorers import evaluate\n"
        f"report = evaluate(agent, [{case!a}], metric='action_accuracy', threshold=0.5, iterations=4)\n"
        "print(report.passed, report['cases'][0]['runs'])"
    )
    assert workspace.run("-c", program, program=sys.executable) == "True 4\n"


@pytest.mark.parametrize("today", [{}, {"a": [1]}, {"a": [1, 0]}, {"a": [True, None]}, {"a": [1.001, None]}])
def test_the_comparison_sees_a_loss_and_allows_an_addition(today):
    released = {"a": [1, None]}
    assert list(differences(released, today))
    assert not list(differences(released, {"a": [1.0, None], "b": 2}))
