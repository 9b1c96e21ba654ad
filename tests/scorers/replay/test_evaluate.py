import asyncio
import itertools
import sys
import threading
import time
from pathlib import Path

import pytest

import tracegrade
from tests.support.replay import case, look_up, looks_up, reasons, think, write
from tracegrade_scorers import Score, TracegradeError, evaluate, scorer


async def coroutine(message):
    await asyncio.sleep(0)
    return looks_up(message)


def stream(message):
    yield from looks_up(message)


async def async_stream(message):
    for letter in looks_up(message):
        yield {"delta": letter}


class WithRun:
    def run(self, message):
        return {"output": looks_up(message)}


@pytest.mark.parametrize(
    "agent", [looks_up, tracegrade.agent(looks_up), coroutine, stream, async_stream, WithRun(), WithRun]
)
def test_every_shape_of_python_agent(agent):
    cases = [case(name, checklist=[{"equals": f"found {name}"}]) for name in "abc"]
    report = evaluate(agent, cases, metric="action_accuracy", threshold=0.85)
    assert (report.passed, report["runs"], report.metrics["accuracy"]) == (True, 45, 1)
    assert report.metrics["cost_per_task"] == pytest.approx(0.0035)


def test_runs_are_concurrent_and_share_nothing():
    together, sessions = threading.Barrier(4, timeout=20), set()

    def agent(message, history, session_id, context):
        together.wait()
        sessions.add(session_id)
        context["seen"].append(1)
        history.append({})
        return look_up(f"{len(context['seen'])} {len(history)}")

    cases = [case(context={"seen": []}, expectedOutput="found 1 1", maxCalls={"look_up": 1})]
    assert evaluate(agent, cases, iterations=8, concurrency=4).passed
    assert len(sessions) == 8


@pytest.mark.parametrize("fail", [lambda: 1 / 0, sys.exit])
@pytest.mark.parametrize("is_async", [False, True])
def test_an_agent_that_always_raises_fails_every_run(fail, is_async):
    def agent(message):
        looks_up(message)
        fail()

    async def async_agent(message):
        agent(message)

    report = evaluate(async_agent if is_async else agent, [case()], iterations=3)
    assert (report.exit_code, report["runs"], report.metrics["accuracy"], report.metrics["reliability"]) == (1, 3, 0, 0)
    assert reasons(report)[0].startswith(("the run failed: ZeroDivisionError", "the run failed: SystemExit"))


@pytest.mark.parametrize("is_async", [False, True])
def test_a_hung_run_fails_and_the_next_goes_on(is_async):
    release = threading.Event()

    def agent(message):
        if message == "hangs":
            release.wait()
        return looks_up(message)

    async def blocks_its_loop(message):
        return agent(message)

    chosen = blocks_its_loop if is_async else agent
    report = evaluate(chosen, [case("hangs"), case("fine")], iterations=1, concurrency=1, timeout=1.5)
    release.set()
    assert [one["success_rate"] for one in report["cases"]] == [0, 1]
    assert "no answer within 1.5 s" in reasons(report)[0]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"cases": []}, "no cases"),
        ({"iterations": 0}, "at least 1"),
        ({"metric": "scenario_success_rate"}, "no scenario to measure"),
        ({"metric": "speed"}, "no metric 'speed'"),
        ({"agent": lambda: None}, "cannot be called"),
        ({"agent": "no_such_module:agent"}, "could not be imported"),
        ({"cases": [case(checklist=[{"judge": "kind"}])]}, "no judge is configured"),
        ({"baseline": "absent.json"}, "absent.json"),
    ],
)
def test_what_would_check_nothing_is_refused_before_any_run(arguments, complaint):
    asked = []
    with pytest.raises(TracegradeError, match=complaint):
        evaluate(**{"agent": asked.append, "cases": [case()], **arguments})
    assert not asked


def failed_gates(report):
    return [gate["name"] for gate in report["gates"] if not gate["passed"]]


def test_critical_and_must_pass_cases_gate_by_themselves():
    good = [case(str(number)) for number in range(9)]
    bad = case("bad", expectedActions=["other"])
    assert evaluate(looks_up, [*good, bad], threshold=0.9, iterations=1).passed
    assert failed_gates(evaluate(looks_up, [*good, bad | {"critical": True}], iterations=1)) == [
        "minAccuracy (critical)"
    ]
    assert failed_gates(evaluate(looks_up, [*good, bad | {"mustPass": True}], iterations=1)) == ["mustPass"]


def test_a_gate_that_does_not_block_still_fails():
    report = evaluate(lambda message: "", [case()], thresholds={"minAccuracy": 1, "blockDeployOnFailure": False})
    assert (report.passed, report.exit_code) == (False, 0)


def test_an_unknown_cost_fails_the_gate_until_the_user_gives_a_price():
    def agent(message):
        think(model="home-made")
        return look_up()

    report = evaluate(agent, [case()], iterations=1)
    assert (failed_gates(report), report.metrics["cost_per_task"]) == (["maxCostPerTask"], None)
    Path("tracegrade.toml").write_text("[prices.home-made]\ninput = 1\noutput = 10\n")
    assert evaluate(agent, [case()], iterations=1).metrics["cost_per_task"] == pytest.approx(0.002)


def test_an_agent_whose_model_is_not_traced_does_not_look_free():
    report = evaluate(look_up, [case()], metric="cost_per_task", threshold=1, iterations=1)
    assert (report.exit_code, report.metrics["cost_per_task"]) == (1, None)


def test_a_loop_is_costed_against_the_ideal_run():
    def agent(message):
        for _ in range(8):
            looks_up(message)
        think()

    limits = {"maxCostRatio": 3, "maxRetriesPerTask": 0, "maxP95DurationMs": 1e-6, "minSuccessRate": 1}
    report = evaluate(agent, [case()], thresholds=limits, iterations=2)
    assert failed_gates(report) == ["maxCostRatio", "maxP95DurationMs"]
    assert (report["cost"]["ideal"], report["cost"]["redundant"]) == pytest.approx((0.007, 0.0245))
    assert report["cost"]["per_10000_tasks"] == pytest.approx(315)
    assert report["cases"][0]["flags"] == ["loop", "over_3x"]


def test_scenarios_rescue_once_and_count_every_intervention():
    def agent(message, history):
        think()
        if message == "ask":
            tracegrade.human_intervention("unsure")
        return look_up(len(history)) if message.startswith("look") else "hm"

    turns = [{"user": "look", "expectedActions": ["look_up"]}, {"user": "ask", "expectedActions": ["look_up"]}]
    checklist = [{"contains": "FOUND 4", "weight": 4}, {"notContains": "hm"}]
    rescued = {"id": "rescued", "turns": [turns[0], turns[1] | {"rescue": "look!"}], "checklist": checklist}
    rescued |= {"optimalTokens": 1650, "humanBaselineMs": 600000}
    first, second = evaluate(agent, [rescued, {"id": "stuck", "turns": turns}], iterations=2)["scenarios"]
    assert (first["success"], first["human_interventions"], first["quality_score"]) == (True, 2, 0.8)
    assert (first["token_efficiency"], first["failure_point"]) == (0.5, None)
    assert first["speedup_over_human"] == 600000 / first["duration_ms"]
    assert (second["success"], second["failure_point"]) == (False, {"turn": 2, "step": 1})


def test_own_scorers_measure_and_gate():
    @scorer
    def steps(run):
        return len(run.path)

    @scorer(name="polite", version="2")
    async def says_thanks(run):
        return Score(passed="thanks" in run.output, reason="no thanks")

    report = evaluate(looks_up, [case("thanks"), case("rude")], iterations=1, scorers=[steps, says_thanks])
    assert report["scores"]["steps"]["mean"] == 1
    assert (report["scores"]["polite"]["pass_rate"], report["scorer_versions"]["polite"]) == (0.5, "2")
    assert report["cases"][1]["failures"][0]["reasons"] == ["scorer polite: no thanks"]


@pytest.mark.parametrize(
    "broken", [lambda run: 1 / 0, lambda run: float("nan"), lambda run: "yes", lambda run: time.sleep(3)]
)
def test_a_broken_scorer_cannot_pass_the_gate(broken):
    assert evaluate(looks_up, [case()], iterations=1, scorers=[broken], timeout=1).exit_code == 3


def test_hooks_run_around_the_suite_and_each_run():
    hooks = """
log = open("log", "a", buffering=1)
def setup(): print("setup", file=log)
async def before_run(case): print("before", case.id, file=log)
def after_run(): print("after", file=log)
def teardown(): print("teardown", file=log); log.close()
"""
    evaluate(looks_up, write({"unit/a.json": case(), "hooks.py": hooks}), iterations=2, concurrency=1)
    assert Path("log").read_text().splitlines() == ["setup", *["before one", "after"] * 2, "teardown"]


def test_a_baseline_names_what_got_worse_and_what_is_new():
    cases, turn = [case("a"), case("b")], itertools.count()

    def regressed(message):
        think()
        return looks_up(message) if message == "b" or next(turn) % 2 else "no idea"

    before = evaluate(looks_up, cases, out="main")
    assert evaluate(looks_up, cases, baseline=before).passed
    report = evaluate(regressed, [*cases, case("new")], threshold=0.1, baseline="main/report.json")
    comparison = report["baseline"]
    assert (failed_gates(report), comparison["not_compared"]) == (["baseline"], ["new"])
    assert [worse["id"] for worse in comparison["worse"]] == ["a"]
    assert [(new["id"], new["path"]) for new in comparison["new_paths"]] == [("a", [])]
    assert comparison["cost_per_task"]["change"] > 0.5


def test_a_budget_stops_at_the_cap_and_says_so():
    report = evaluate(looks_up, [case("a"), case("b")], budget=0.036)
    assert (report["runs"], report["partial"], report.exit_code) == (10, True, 3)
    assert evaluate(looks_up, [case()], budget=15 * 0.0035).passed


@pytest.mark.parametrize("agent", [looks_up, lambda message: think()])
def test_adaptive_stops_early_with_the_same_verdict(agent):
    cases = [case(str(number)) for number in range(20)]
    report = evaluate(agent, [*cases, case("bound", mustPass=True)], adaptive=True)
    assert (report.passed, report["partial"]) == (agent is looks_up, False)
    assert report["runs"] < 21 * 15 / 2
    assert report["cases"][-1]["runs"] == (15 if report.passed else 3)


@pytest.mark.parametrize(
    ("complaint", "wrong_too", "code"), [("503 overloaded", False, 3), ("503", True, 1), ("400", False, 1)]
)
def test_an_outage_is_inconclusive_only_if_it_changes_the_verdict(complaint, wrong_too, code):
    turn = itertools.count()

    def agent(message):
        if next(turn) % 2:
            with tracegrade.llm_call(model="gpt-4o"):
                raise RuntimeError(complaint)
        return think() if wrong_too else looks_up(message)

    report = evaluate(agent, [case()], iterations=10)
    assert (report.exit_code, report["runs"], report.passed) == (code, 10, False)


def test_editing_every_case_does_not_block_the_deploy_for_good():
    before = evaluate(looks_up, [case("a")], iterations=1)
    report = evaluate(looks_up, [case("a", input="reworded")], iterations=4, baseline=before, adaptive=True)
    assert (report.passed, report["baseline"]) == (True, None)
    assert "nothing was compared" in report["notes"][-1]
    with pytest.raises(TracegradeError, match="nothing to compare"):
        evaluate(looks_up, [case("of another suite")], baseline=before)


def test_an_agent_that_cannot_hear_earlier_messages_is_pointed_out():
    cases = [case(history=[{"role": "user", "content": "hello"}])]
    assert "no parameter named history" in evaluate(looks_up, cases, iterations=1)["notes"][0]
    assert evaluate(lambda message, history: looks_up(message), cases, iterations=1)["notes"] == []
