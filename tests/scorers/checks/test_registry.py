"""The config's rules, scorers and judges, through the commands that load them."""

import json
from pathlib import Path

import pytest

from tests.support.command import tracegrade
from tests.support.production import config_of
from tests.support.replay import case, completion, looks_up, reasons, serving, think, write
from tests.support.traces import Script
from tracegrade import tool
from tracegrade_scorers import Score, TracegradeError, evaluate
from tracegrade_scorers.checks.registry import load_checks
from tracegrade_scorers.reading.otlp.protobuf import request_from_spans

SCORERS = """
from tracegrade_scorers import Score

def never(run):
    return False, "not good enough"

def quotes_an_error(run):
    return Score(reason="error: is what the tool said")

def raises(run):
    raise ValueError("no")

def calls(run):
    return len(run.path)
"""
JUDGE = '[[scorers]]\nname = "polite"\njudge = "It is polite."\nmax_cost_per_day = 5\n'


def configure(text):
    Path("mine.py").write_text(SCORERS)
    Path("tracegrade.toml").write_text(text)


def use(name, more=""):
    return f'[[scorers]]\nuse = "mine.py:{name}"\n{more}\n'


def saved_run():
    script = Script(service="shop")
    with script.agent("clerk"):
        script.reply(("Issue_refund", {}, "ok"))
    Path("run.pb").write_bytes(request_from_spans(script.spans).SerializeToString())
    return "run.pb"


def test_eval_applies_the_scorers_of_the_config_to_every_run():
    configure(use("never", "rate = 0.01"))
    assert tracegrade("init").returncode == 0
    done = tracegrade("eval", "golden", "--agent", "golden/example_agent.py:agent", "--iterations", 2, "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["metrics"]["accuracy"]) == (1, 0)
    assert reasons(report) == ["scorer never: not good enough"]
    assert report["scores"] == {"never": {"mean": 0, "pass_rate": 0, "errors": 0}}
    assert list(report["scorer_versions"]) == ["never"]


def test_a_scorer_that_both_the_config_and_the_command_name_runs_once():
    configure(use("never"))
    write({"unit/one.json": case()})
    Path("agent.py").write_text("def agent(message): return 'hello'")
    done = tracegrade("eval", "suite", "--agent", "agent.py:agent", "--scorer", "mine.py:never", "--json")
    assert reasons(json.loads(done.stdout)).count("scorer never: not good enough") == 1


def test_a_scorer_of_runs_sees_each_turn_of_a_scenario():
    configure(use("calls") + use("calls", 'name = "all_calls"\nlevel = "task"'))
    turns = [{"user": "a", "expectedActions": ["look_up"]}, {"user": "b"}]
    scores = evaluate(looks_up, [{"turns": turns}], iterations=1)["scores"]
    assert (scores["calls"]["mean"], scores["all_calls"]["mean"]) == (1, 2)


@pytest.mark.slow
def test_a_reason_is_never_taken_for_a_status():
    configure(use("quotes_an_error"))
    report = evaluate(looks_up, [case()], iterations=2, scorers=[lambda run: (None, "error: so says the tool")])
    assert report.passed and [score["errors"] for score in report["scores"].values()] == [0, 0]

    configure(use("quotes_an_error") + use("raises"))
    report = evaluate(looks_up, [case()], iterations=2)
    assert (report["verdict"], report["scores"]["raises"]["errors"]) == ("inconclusive", 2)
    assert json.loads(tracegrade("score", saved_run(), "--json").stdout)["scores"] == {
        "quotes_an_error": {"value": None, "passed": None, "reason": "error: is what the tool said"},
        "raises": {"value": None, "passed": None, "reason": "error: ValueError: no", "scorer_failed": True},
    }


def test_a_score_takes_three_values_by_position_and_knows_its_status():
    assert [score.status for score in (Score(0.0), Score(None, False), Score(reason="why"))] == ["ok", "ok", "unknown"]


def test_eval_asks_the_judges_of_the_config_and_counts_their_cost():
    with serving(lambda *_: completion('{"reason": "rude", "verdict": "fail"}')) as url:
        configure(f'judge = {{ model = "gpt-4o", base_url = "{url}", cache = false }}\n{JUDGE}')
        report = evaluate(looks_up, [case()], iterations=2)
    assert (report.exit_code, reasons(report)) == (1, ["scorer polite: rude"])
    assert (report["judge"]["calls"], report["judge"]["cost"]) == (2, pytest.approx(0.007))


def test_a_judge_needs_its_key_only_where_it_applies_and_is_never_skipped_in_silence():
    configure(f'judge = {{ model = "gpt-4o" }}\n{JUDGE}')
    with pytest.raises(TracegradeError, match=r"'polite' cannot run.*OPENAI_API_KEY"):
        evaluate(looks_up, [case()], iterations=1)
    done = tracegrade("score", saved_run())
    assert done.returncode == 0 and "not run: polite" in done.stderr

    configure(f'judge = {{ model = "gpt-4o" }}\n{JUDGE}environment = "production"')
    report = evaluate(looks_up, [case()], iterations=1)
    assert report.passed and report["notes"][0].endswith("these checks name: polite.")


def test_names_in_the_config_match_in_any_letter_case():
    configure(
        '[[rules]]\nname = "r"\nservice = "SHOP"\nagent = "Clerk"\ntool = "ISSUE_REFUND"\nforbidden = "issue_refund"'
    )
    assert json.loads(tracegrade("score", saved_run(), "--json").stdout)["scores"]["r"]["passed"] is False

    config = config_of("tools.Look_Up.side_effects = true\ntools.LOOK_UP.repeatable = true")
    assert (config.facts_of("look_up").side_effects, config.facts_of("look_up").repeatable) == (True, True)


def test_a_tool_that_the_config_marks_in_another_letter_case_does_not_run():
    configure("[tools.Close_Account]\nside_effects = true")
    closed = []
    close_account = tool(name="close_account")(lambda: closed.append(1))

    def agent(message):
        think()
        close_account()

    report = evaluate(agent, [case(expectedActions=["close_account"])], iterations=3)
    assert (report.exit_code, closed) == (1, [])
    assert "close_account has side effects and no stub" in reasons(report)[0]


def test_two_checks_cannot_share_a_name():
    configure("")
    with pytest.raises(TracegradeError, match="the name 'never' is taken"):
        load_checks(config_of('[[rules]]\nname = "never"\nno_loops = true\n' + use("never")))
