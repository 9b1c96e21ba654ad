"""The scoring loop, on a fake clock."""

import math
from dataclasses import replace

import pytest

from tests.collector.traces import NOW_NS, chat, root, run, span, tool, trace_id
from tests.support.collector import in_process
from tests.support.production import Probe
from tracegrade_collector.pipeline.extensions import Extensions
from tracegrade_collector.store.schema.tables import ARRIVALS
from tracegrade_collector.store.state.checkpoints import load_checkpoint
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.model.score import Score
from tracegrade_scorers.model.span import Event, LogRecord


def counts(local):
    return local.sql("SELECT (SELECT count() FROM runs), (SELECT count() FROM tasks), (SELECT count() FROM steps)")[0]


def test_a_run_waits_for_its_root_and_a_straggler_replaces_its_score(local):
    local.send([chat(1, 2)])
    local.advance(120)
    local.send([tool(1, 3)])
    local.advance(180)
    assert local.record(trace_id(1)) is None
    assert local.get("/api/status")["waiting_for_root"] == 1
    local.restart_scoring()
    local.send([root(1)])
    local.advance(9)
    assert counts(local) == [0, 0, 0]
    local.advance(2)
    assert counts(local) == [1, 1, 2]
    local.advance(90)
    local.send([chat(1, 4), chat(1, 2)])
    local.advance()
    assert counts(local) == [1, 1, 3]
    assert local.record(trace_id(1))["cost"]["total"] == pytest.approx(0.007)
    assert local.value("SELECT count() FROM otel_traces") == 4


def test_progress_follows_arrival_and_survives_a_restart(local):
    local.send([*run(1, at=-1200), *run(2, at=3600), chat(3, 2)])
    local.advance(60)
    local.send(run(4))
    local.advance(60)
    local.restart_scoring()
    local.advance(600)
    assert local.loop.progress.outcomes == {"run": 1}
    assert local.sql("SELECT complete FROM runs ORDER BY trace_id") == [[True], [True], [False], [True]]
    assert load_checkpoint(local.database) == local.loop.progress.cursor
    local.clock.now -= 500
    local.send(run(5))
    local.advance(600)
    assert counts(local)[0] == 5


def test_a_retry_across_turns_shows_in_the_task_and_a_late_span_can_move_a_run(local):
    local.send(run(1, "talk", ok=False))
    local.advance()
    local.send(run(2, "talk", at=60)[1:])
    local.advance(601)
    assert counts(local)[:2] == [2, 2]
    local.clock.now += 3 * 86400
    local.send([root(2, "talk", at=30)])
    local.advance()
    assert local.value("SELECT sum(retries) FROM runs") == 0
    assert local.sql("SELECT task_id, turns, retries, round(cost_retry, 6) FROM tasks") == [["talk", 2, 1, 0.0035]]
    assert local.sql("SELECT trace_id, tool FROM task_steps WHERE retry") == [[trace_id(2), "refund"]]
    local.send([span(1, 9, {"tracegrade.replay": "true"}), span(2, 8, parent=9), span(2, 9, parent=8)])
    local.advance()
    assert counts(local) == [0, 0, 0]
    assert local.sql("SELECT outcome FROM skipped_traces ORDER BY trace_id") == [["replay"], ["set_aside"]]
    assert len(local.get(f"/api/traces/{trace_id(1)}")["resourceSpans"][0]["scopeSpans"][0]["spans"]) == 5


def test_a_run_that_turns_out_to_be_an_echo_disappears(local):
    local.send([chat(9, 1, response="same")])
    local.advance()
    assert counts(local) == [1, 1, 1]
    local.send([chat(8, 1, response="same")])
    local.advance()
    assert local.sql("SELECT trace_id FROM runs") == [[trace_id(8)]]
    local.send([root(10), chat(10, 2, response="same"), tool(10, 3)])
    local.advance()
    assert local.sql("SELECT trace_id FROM runs") == [[trace_id(10)]]
    assert counts(local) == [1, 1, 2]


def test_poison_is_set_aside_and_its_neighbours_are_scored(tmp_path):
    limits = {"trace_spans": 50, "task_runs": 2}
    with in_process(tmp_path, Config.model_validate({"collector": {"limits": limits}})) as local:
        local.send([root(1), *(chat(1, n) for n in range(2, 60)), root(2), chat(2, 2, tokens=10**11)])
        local.send([*run(3, at=10**9), span(4, 1), *run(5) * 20, root(6), chat(6, 2, model="invented")])
        local.send([s for n in range(10, 15) for s in run(n, "long", at=n * 10)])
        local.advance()
        outcomes = local.sql("SELECT outcome FROM skipped_traces ORDER BY trace_id")
        assert outcomes == [["set_aside"]] * 3 + [["not_run"]]
        assert "100000000000 tokens" in local.value(
            f"SELECT reason FROM skipped_traces WHERE trace_id = '{trace_id(2)}'"
        )
        assert local.record(trace_id(5))["llm_calls"] == 2
        assert local.sql(f"SELECT cost_total, cost_unpriced_calls FROM runs WHERE trace_id = '{trace_id(6)}'") == [
            [None, 1]
        ]
        parts = local.sql("SELECT task_id, turns FROM tasks WHERE session_id = 'long' ORDER BY 1")
        assert parts == [["long", 2], ["long#2", 2], ["long#3", 1]]


def test_a_step_of_absurd_length_is_set_aside_and_a_root_without_an_end_has_no_duration(local):
    local.send([root(1), replace(tool(1, 2), end_ns=2**64 - 1), replace(root(2), end_ns=0), tool(2, 2)])
    local.advance()
    assert local.sql("SELECT trace_id, outcome FROM skipped_traces") == [[trace_id(1), "set_aside"]]
    assert local.record(trace_id(2))["duration_ms"] is None


def test_a_trace_of_too_many_bytes_is_set_aside(tmp_path):
    with in_process(tmp_path, Config.model_validate({"collector": {"limits": {"trace_bytes": 9000}}})) as local:
        local.send([root(1, text="x" * 9000), chat(1, 2), *run(2)])
        local.advance()
        assert local.sql("SELECT reason FROM skipped_traces") == [["it is larger than 9,000 bytes"]]
        assert local.record(trace_id(2))


def test_the_metrics_show_lag_and_a_scorer_that_fails(local):
    local.restart_scoring(added=Extensions([Probe("broken", lambda graded: 1 / 0)]))
    local.send(run(1))
    local.advance()
    assert local.metric('scorer_errors_total{scorer="broken"}') == 1
    local.send(run(2))
    local.advance(1)
    local.loop.scorer.score = lambda *_: 1 / 0
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            local.advance(30)
    assert local.metric("scoring_lag_seconds") == pytest.approx(51, abs=0.1)


def test_sampling_is_unbiased_and_keeps_errors_runaways_and_whole_conversations(tmp_path):
    config = Config.model_validate({"collector": {"sampling": {"services": {"vip": 1}, "runaway_spans": 20}}})
    with in_process(tmp_path, config, sample=0.2) as local:
        local.send([s for n in range(1, 1001) for s in run(n, f"s{(n - 1) // 2}")])
        local.send([*run(2000, service="vip"), root(2001), *(chat(2001, n) for n in range(2, 30))])
        local.advance()
        assert local.sql("SELECT DISTINCT turns, weight FROM tasks WHERE session_id != ''") == [[2, 5]]
        assert local.sql("SELECT weight FROM runs WHERE session_id = ''") == [[1], [1]]
        estimate = local.value("SELECT sum(weight) FROM runs WHERE session_id != ''")
        assert abs(estimate - 1000) < 3 * 2 * math.sqrt(500 * 0.8 / 0.2)
        local.send([s for n in range(30) for s in run(3000 + n, f"s{n}", ok=False, at=60)])
        local.advance()
        assert local.sql("SELECT turns, weight, count() FROM tasks WHERE failed_tool_calls GROUP BY ALL") == [
            [3, 1, 30]
        ]
        assert local.value("SELECT count() FROM runs WHERE weight = 1") == 92


def test_outside_verdicts_and_scorers_survive_a_rescore(local):
    def verdict_log(name, trace="", **more):
        attributes = {"gen_ai.evaluation.name": name, "gen_ai.evaluation.score.label": "fail", **more}
        return LogRecord(trace, "", NOW_NS, "gen_ai.evaluation.result", "", attributes, {})

    cheap = Probe("cheap", lambda graded: Score(graded.cost.total, True), version="v1")
    local.restart_scoring(added=Extensions([cheap, Probe("broken", lambda graded: 1 / 0)]))
    local.http.post("/api/scores", json={"trace_id": trace_id(1), "name": "thumb", "value": False}).raise_for_status()
    own = Event(
        "gen_ai.evaluation.result", NOW_NS, {"gen_ai.evaluation.name": "own", "gen_ai.evaluation.score.value": "2"}
    )
    local.send([root(1, events=(own,)), *run(1)[1:]])
    local.advance()
    assert local.sql("SELECT name, scorer_version, status, source, service FROM scores ORDER BY name") == [
        ["broken", "", "error", "scorer", "shop"],
        ["cheap", "v1", "ok", "scorer", "shop"],
        ["own", "", "ok", "trace", "shop"],
        ["thumb", "", "ok", "api", "shop"],
    ]
    local.clock.now += 5 * 86400
    local.http.post("/api/scores", json=[{"trace_id": trace_id(1), "name": "thumb", "value": True}]).raise_for_status()
    local.send(logs=[verdict_log("paid", trace_id(1)), verdict_log("by_call", **{"gen_ai.response.id": "r-1-2"})] * 2)
    local.restart_scoring(Config.model_validate({"prices": {"gpt-4o": {"input": 1, "output": 0}}}))
    local.run_jobs()
    assert local.record(trace_id(1))["scores"]["paid"] == {
        "value": None,
        "passed": False,
        "reason": "fail",
        "label": "fail",
    }
    local.loop.scorer.score_now([trace_id(1)])
    record = local.record(trace_id(1))
    assert record["cost"]["total"] == pytest.approx(0.002)
    passed = {name: score["passed"] for name, score in record["scores"].items()}
    assert passed == {"own": None, "thumb": True, "paid": False, "by_call": False}
    assert local.value("SELECT count() FROM scores") == 4
    assert local.http.post("/api/scores", json={"trace_id": "x", "name": "a", "value": 1}).status_code == 400


def test_runs_can_be_filtered_sorted_and_paged_and_evals_kept(local):
    story = "it's a long story " * 50
    local.send([root(1, text=story, more={"tracegrade.metadata.plan": "pro"}), chat(1, 2, tokens=9000)])
    local.send([*run(2, "talk", at=-7200), *run(3, service="o'shop")])
    local.advance()

    def found(**query):
        return [int(record["trace_id"], 16) for record in local.get("/api/runs", **query)["runs"]]

    assert found(sort="cost_total", limit=1) == found(q="IT'S A") == found(metadata="plan=pro") == found(path="") == [1]
    assert found(session="talk") == found(until="1h") == found(order="asc", limit=1) == [2]
    assert found(service="o'shop", tool="refund", path="refund", ok=True, since="1h") == [3]
    assert found(flag="loop") == found(offset=3) == []
    assert local.get("/api/runs", limit=2)["next_offset"] == 2
    assert local.record(trace_id(1))["input"] == story.strip()
    assert local.value("SELECT max(lengthUTF8(input)) FROM runs") == 201
    assert local.http.get("/api/runs?since=soon").status_code == 400
    assert "/api/runs" in local.get("/api/openapi.json")["paths"]

    report = {"passed": False, "runs": 30, "metrics": {"accuracy": 0.9, "cost_per_task": None}, "gates": []}
    ids = {local.http.post("/api/evals", json={"suite": "tax", "report": report}).json()["id"] for _ in range(2)}
    assert local.sql("SELECT suite, passed, accuracy, cost_per_task FROM evals") == [["tax", False, 0.9, None]]
    assert {row["id"] for row in local.get("/api/evals")["evals"]} == ids
    assert local.get(f"/api/evals/{ids.pop()}")["report"] == report


def test_a_large_run_that_is_sent_again_does_not_outgrow_the_limit(tmp_path):
    with in_process(tmp_path, Config.model_validate({"collector": {"limits": {"trace_bytes": 2**20}}})) as local:
        for _ in range(3):
            local.send([root(1, text="x" * 700_000), chat(1, 2)])
            local.advance()
        assert local.value("SELECT count() FROM runs") == 1
        local.send([replace(root(1, text="y" * 700_000), span_id="f" * 16)])
        local.advance()
        assert local.sql("SELECT reason FROM skipped_traces") == [["it is larger than 1,048,576 bytes"]]


def test_a_trace_that_a_replica_brings_late_is_swept_up(local):
    local.restart_scoring(clickhouse="as if the store were a server")
    local.send([*run(1), *run(2)])
    late = f"TraceId = '{trace_id(2)}'"
    rows = local.database.execute(f"SELECT * FROM arrivals WHERE {late} FORMAT Native")
    local.database.execute(f"{local.database.layout.alter(ARRIVALS)} DELETE WHERE {late} SETTINGS mutations_sync = 2")
    for _ in range(3):
        local.advance(120)
    [first] = local.sql("SELECT trace_id, revision FROM run_rows")
    local.database.insert("arrivals", rows, "Native", {})
    for _ in range(2):
        local.advance(120)
    assert local.sql("SELECT trace_id FROM runs ORDER BY trace_id") == [[trace_id(1)], [trace_id(2)]]
    assert local.sql(f"SELECT trace_id, revision FROM run_rows WHERE trace_id = '{trace_id(1)}'") == [first]


@pytest.mark.parametrize("agent_is_a_service", [False, True])
@pytest.mark.parametrize("caller", [2, 77])  # a span that has arrived, and one that is still open
def test_a_long_run_that_called_an_instrumented_service_is_scored_once(local, caller, agent_is_a_service):
    top, *steps = run(1)
    top.end_ns += 60 * 10**9
    if agent_is_a_service:
        top.parent_id, top.remote_parent = "f" * 16, True
    for spans in ([steps[0], span(1, 9, parent=caller, service="files", remote_parent=True)], steps[1:]):
        local.send(spans)
        local.advance()
        assert local.record(trace_id(1)) is None
    local.send([top])
    local.advance()
    assert (local.record(trace_id(1))["llm_calls"], local.metric('scored_traces_total{outcome="run"}')) == (2, 1)


def test_a_called_service_does_not_stand_in_for_a_root_that_never_comes(local):
    local.send([*run(1)[1:], span(1, 9, parent=77, service="files", remote_parent=True)])
    local.advance(601)
    record = local.record(trace_id(1))
    assert (record["ok"], record["complete"], record["llm_calls"]) == (None, False, 2)


def test_a_batch_waits_up_to_two_seconds_for_traces_that_are_nearly_due(local):
    for number, pause in enumerate([1.5, 1.5, 7.5], 1):
        local.send(run(number))
        local.advance(pause)
    assert local.value("SELECT count() FROM runs") == 0
    local.advance(1.5)
    assert local.value("SELECT count() FROM runs") == 2
    local.advance(1.5)
    assert local.value("SELECT count() FROM runs") == 3
