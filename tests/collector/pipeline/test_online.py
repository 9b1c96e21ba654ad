"""When a live run is scored, on a fake clock, and what rules and the live suite then say of it."""

import json

import pytest

from tests.collector.traces import chat, root, run, tool, trace_id
from tests.support.production import play, reconfigure, task
from tests.support.traces import Script
from tracegrade_collector.common.settings import Shard
from tracegrade_collector.pipeline import rescoring
from tracegrade_collector.store.state.checkpoints import save_progress

RULE = '[[rules]]\nname = "one-refund"\nonce = "refund"\n'


def verdicts(local):
    return local.sql("SELECT trace_id, passed FROM scores ORDER BY trace_id")


def test_a_run_is_not_scored_before_it_has_finished(local):
    reconfigure(local, RULE)
    local.send([chat(1, 2)])
    local.advance(120)
    local.send([tool(1, 3, at=120)])
    local.advance(180)
    assert verdicts(local) == []
    local.send([root(1)])
    local.advance(100)
    assert verdicts(local) == [[trace_id(1), True]]
    local.send([tool(1, 4, at=290)])
    local.advance()
    assert verdicts(local) == [[trace_id(1), False]]


def test_long_runs_and_a_fast_clock_are_each_scored_once(local):
    reconfigure(local, RULE, abandon=3600)
    sent = {
        0: [*run(1)[1:], *run(2)[1:], *run(3, at=3600)],
        2: [root(1)],  # at 74 s, seen by the poll at 120 s
        20: [root(2)],
        21: run(4, at=1260),
    }
    for minute in range(24):
        local.send(sent.get(minute, ()))
        local.advance(60)
    assert local.loop.progress.outcomes == {"run": 4}
    assert verdicts(local) == [[trace_id(number), True] for number in (1, 2, 3, 4)]


def test_with_nothing_configured_no_scorer_runs(local):
    assert local.extensions.checks == []
    assert "alerts" not in [job.name for job in local.extensions.jobs]


def test_a_rule_sees_the_whole_conversation_and_only_its_scope(local):
    reconfigure(
        local, RULE + 'service = ["shop"]\n[[rules]]\nname = "look"\nbefore = ["look", "refund"]\nlevel = "run"'
    )
    play(local, task(local, "look", "refund", session="a", ago=9), task(local, "refund", "refund", service="other"))
    play(local, task(local, "refund", session="a"))
    assert local.sql("SELECT name, level, service, passed FROM scores ORDER BY ALL") == [
        ["look", "run", "other", False],
        ["look", "run", "shop", False],
        ["look", "run", "shop", True],
        ["one-refund", "task", "shop", False],
    ]
    assert local.value("SELECT uniqExact(scorer_version) FROM scores WHERE scorer_version != ''") == 2


def test_a_live_run_is_held_against_the_nearest_golden_path(local, tmp_path):
    cases = [
        {"id": "buy", "input": "x", "expectedActions": ["look", {"tool": "pay", "arguments": {"id": 1}}, "mail"]},
        {"id": "hello", "input": "x", "expectedActions": []},
    ]
    (tmp_path / "cases.json").write_text(json.dumps(cases))
    reconfigure(local, '[suite]\nservice = "shop"', suite=tmp_path / "cases.json")
    parallel = Script()
    with parallel.agent():
        parallel.reply(("pay", {}, "ok"), ("look", {}, "ok"))
        parallel.reply(("mail", {}, "ok"))
    paths = (["look", "pay", "mail"], ["look", "pay", "wait", "mail"], ["look", "mail"], ["other"], [])
    scripts = [parallel, *(task(local, *path) for path in paths), task(local, "look", service="other")]
    play(local, *scripts)
    scores = [local.record(script.trace_id)["scores"].get("golden_path") for script in scripts]
    assert [score and (round(score["value"], 2), score["passed"]) for score in scores] == [
        *((1, True), (1, True), (0.75, True), (0.67, False), (0, False), (1, True)),
        None,
    ]
    assert scores[3]["reason"] == "nearest is buy: look → pay → mail"


def test_a_rescore_applies_new_prices_and_goes_on_after_a_restart(local, monkeypatch):
    monkeypatch.setattr(rescoring, "BATCH", 4)
    play(
        local,
        task(local, ago=9000),
        task(local, service="other"),
        *(task(local, session=f"s{n % 3}") for n in range(9)),
    )
    asked = {"since": "1h", "service": "shop"}
    started = local.http.post("/api/rescore", json=asked).json()
    assert (started["total"], started["done"], started["scorer_running"]) == (9, 0, True)
    first = []
    assert rescoring.Rescorer(local.database, lambda ids: first.extend(ids) or len(ids), lambda: True).step()
    assert local.http.post("/api/rescore", json=asked).json() == {**started, "done": 4}

    reconfigure(local, '[prices."gpt-4o"]\ninput = 1\noutput = 0')
    local.run_jobs()
    assert local.get("/api/rescore") == {**started, "done": 9, "finished": True}
    repriced = {row[0] for row in local.sql("SELECT trace_id FROM runs WHERE cost_total = 0.001")}
    assert len(repriced) == 5 and repriced.isdisjoint(first)
    assert local.value("SELECT sum(cost_total) FROM tasks WHERE session_id != ''") == pytest.approx(0.009)
    assert local.http.post("/api/rescore", json={"since": "soon"}).status_code == 400

    monkeypatch.setitem(vars(local.collector.state.settings), "roles", frozenset({"web"}))
    local.clock.now += 3600
    assert not local.get("/api/rescore")["scorer_running"]
    save_progress(local.database, Shard(0, 2), local.loop.progress, local.clock.now)
    assert local.get("/api/rescore")["scorer_running"]
