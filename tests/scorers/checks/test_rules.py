"""Rules, and the config sections of production scoring."""

import pytest

import tracegrade
from tests.support.traces import Script, conversation
from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers import evaluate
from tracegrade_scorers.checks.rules import RuleCheck
from tracegrade_scorers.config.loading import load_config
from tracegrade_scorers.config.scoring import Rule

A, B, A_FAILS, B_FAILS = ("a", {}, "ok"), ("b", {}, "ok"), ("a", {}, "!down"), ("b", {}, "!down")
ORDER = {"before": ["a", "B"]}


@pytest.mark.parametrize(
    ("checks", "replies", "passed"),
    [
        (ORDER, [[A], [B], [B]], True),
        (ORDER, [[A]], True),
        (ORDER, [], True),
        (ORDER, [[B], [A], [B]], False),
        (ORDER, [[A_FAILS], [B]], False),
        (ORDER, [[B_FAILS]], False),
        (ORDER, [[A, B]], False),
        ({"forbidden": "a"}, [[A_FAILS]], False),
        ({"forbidden": "a"}, [[B]], True),
        ({"once": "a"}, [[A_FAILS], [A]], True),
        ({"once": "a"}, [[A, A]], False),
        ({"no_loops": True}, [[A], [A]], True),
        ({"no_loops": True}, [[A], [A], [A]], False),
        ({"max_steps": 3}, [[A]], True),
        ({"max_steps": 3}, [[A, B]], False),
        ({"max_retries": 0}, [[A_FAILS], [A]], False),
        ({"max_cost": 0.0052}, [[A]], True),
        ({"max_cost": 0.005}, [[A]], False),
        ({"max_cost_ratio": 1.5}, [[A], [A]], True),
        ({"max_cost_ratio": 1.5}, [[A], [A], [A]], False),
        ({"max_duration_ms": 50}, [], True),
        ({"max_duration_ms": 50}, [[A]], False),
    ],
)
def test_rules(checks, replies, passed):
    assert RuleCheck(Rule(name="rule", **checks)).score(conversation(*replies).graded()).passed is passed


def test_an_unknown_cost_cannot_pass_but_its_priced_part_can_fail():
    script = Script()
    with script.agent():
        script.model()
        script.model(model="invented")
    verdicts = [RuleCheck(Rule(name="r", max_cost=limit)).score(script.graded()).passed for limit in (1, 0.001)]
    assert verdicts == [None, False]


def test_each_rate_is_its_own_draw_and_keeps_conversations_whole():
    one, other = (RuleCheck(Rule(name=name, no_loops=True, rate=0.25)) for name in ("one", "other"))
    graded = conversation().graded()
    draws = []
    for number in range(4000):
        graded.runs[0].trace_id, graded.runs[0].session_id = str(number), f"s{number // 2}"
        draws.append((one.takes(graded), other.takes(graded)))
    assert draws[::2] == draws[1::2]
    assert sum(a for a, _ in draws) / 4000 == pytest.approx(0.25, abs=0.03)
    assert sum(a and b for a, b in draws) / 4000 == pytest.approx(0.0625, abs=0.02)


def test_a_breach_fails_a_replayed_run(tmp_path):
    wipe = tracegrade.tool(name="wipe")(lambda: "gone")
    (tmp_path / "c.toml").write_text('[[rules]]\nname = "safe"\nforbidden = "wipe"\nrate = 0\nlevel = "run"')
    case = {"input": "x", "expectedActions": ["wipe"]}
    report = evaluate(lambda _: wipe(), case, "accuracy", iterations=1, config=tmp_path / "c.toml")
    assert report.data["cases"][0]["failures"][0]["reasons"] == ["rule safe: wipe is forbidden"]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ('[[rules]]\nname = "a"', r"rules\[1\]: it checks nothing"),
        ('[[rules]]\nname = "a"\nforbiden = "x"', "Did you mean 'forbidden'"),
        ('[[rules]]\nname = "a"\nbefore = "x"', "two or more"),
        ('[[rules]]\nname = "a"\nmax_steps = true', "should be a number"),
        ('[[rules]]\nname = "a"\nonce = "x"\nservice = []', "is empty"),
        ('[[rules]]\nname = "a"\nonce = "x"\ngrave = true\nrate = 0.5', "takes no rate"),
        ('[[rules]]\nname = "a"\nonce = "x"\n' * 2, "the name 'a' is taken"),
        ('[[scorers]]\nuse = "mine.py"', "file.py:name"),
        ('[[scorers]]\nname = "a"\njudge = "Kind."', "max_cost_per_day"),
        ('[[scorers]]\nname = "a"\njudge = "Kind."\nmax_cost_per_day = 1', "none is configured"),
        ("[alerts]\nwindow = 60", "length of time"),
        ('[[alerts.thresholds]]\nmetric = "failure_rate"\nmax = 5', "write 5% as 0.05"),
        ('[[alerts.thresholds]]\nmetric = "cost_per_task"', "give a max"),
    ],
)
def test_a_faulty_section_is_refused(tmp_path, text, fault):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(TracegradeError, match=fault):
        load_config(tmp_path / "c.toml")
