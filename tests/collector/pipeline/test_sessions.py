"""Which turns make one task: by every library's name for a session, under sampling, and with several tenants."""

import json
import random

import pytest

from tests.collector.traces import chat, root, trace_id
from tests.support.command import tracegrade
from tracegrade_collector.store.queries.metrics import score_figures
from tracegrade_collector.store.queries.runs import RunFilter
from tracegrade_collector.store.spans.arrivals import look_up
from tracegrade_collector.store.spans.rows import outlines
from tracegrade_scorers.reading.otlp.protobuf import request_from_spans

# Each gives the attributes of the root and of the model call below it.
WAYS_TO_NAME_A_SESSION = [
    lambda id: ({"gen_ai.conversation.id": id}, {}),
    lambda id: ({"session.id": f'"{id}"'}, {}),
    lambda id: ({}, {"gcp.vertex.agent.session_id": id}),
    lambda id: ({}, {"langfuse.session.id": id}),
    lambda id: ({"metadata": json.dumps({"thread_id": id})}, {"metadata": '{"thread_id": "inner", "step": 2}'}),
    lambda id: ({"metadata": json.dumps({"Conversation_ID": id, "session_id": None})}, {}),
    lambda id: ({"langsmith.metadata.thread_id": id}, {}),
    lambda id: ({"ai.telemetry.metadata.sessionId": id}, {}),
    lambda id: ({"tracegrade.metadata.thread.id": id}, {}),
    lambda id: ({"traceloop.association.properties.session_id": id, "session.id": ""}, {}),
    lambda id: ({"session.id": id}, {"gen_ai.conversation.id": f"made up for each run {random.random()}"}),
]


def turn(number, outer, inner=(), at=0):
    call = chat(number, 2, at=at)
    call.attributes.update(inner)
    return [root(number, more=outer, at=at), call]


def tenant_turn(number, tenant, session="1001"):
    return turn(number, {"session.id": session} | ({"tenant.id": tenant} if tenant else {}), at=number * 10)


def tasks(local):
    rows = local.sql("SELECT task_id, tenant, trace_ids FROM tasks ORDER BY task_id")
    return [(id, tenant, [int(each, 16) for each in ids]) for id, tenant, ids in rows]


def test_sampling_keeps_whole_conversations_under_every_name_for_a_session(local):
    local.restart_scoring(sample=0.25)
    chats, sessions = 40 * len(WAYS_TO_NAME_A_SESSION), {}
    spans = []
    for number in range(1, 4 * chats + 1):
        sessions[trace_id(number)] = session = f"chat é {number % chats}"
        spans += turn(number, *WAYS_TO_NAME_A_SESSION[number % chats // 40](session))
    local.send(spans)
    local.advance()

    outlined = outlines(local.database, look_up(local.database, sessions))
    assert {id: outline.session for id, outline in outlined.items()} == sessions
    assert all(sessions[id] == session for id, session in local.sql("SELECT trace_id, session_id FROM runs"))
    assert local.sql("SELECT DISTINCT turns, weight, round(cost_total, 6) FROM tasks") == [[4, 4, 0.014]]
    assert local.value("SELECT sum(weight) FROM tasks") == pytest.approx(chats, rel=0.2)


def test_a_scores_pass_rate_counts_each_tenants_task_once(local):
    turns = {1: ("acme", "1001"), 2: ("zenith", "1001"), 3: ("acme", "7"), 4: (None, "7")}
    local.send([span for number, whose in turns.items() for span in tenant_turn(number, *whose)])
    local.advance()
    for number in turns:
        local.http.post("/api/scores", json={"trace_id": trace_id(number), "name": "thumb", "value": number > 1})
    thumb = score_figures(local.database, RunFilter())["thumb"]
    assert (thumb.units, thumb.wx) == (3, 2)


def test_a_turn_with_no_tenant_joins_its_session_while_only_one_tenant_uses_it(local):
    local.send(tenant_turn(1, None) + tenant_turn(2, "acme"))
    local.advance()
    assert tasks(local) == [("1001", "acme", [1, 2])]

    local.send(tenant_turn(3, "zenith"))
    local.advance()
    assert tasks(local) == [("1001", "", [1]), ("1001@acme", "acme", [2]), ("1001@zenith", "zenith", [3])]
    assert local.sql("SELECT DISTINCT task_id FROM task_steps ORDER BY 1") == [["1001"], ["1001@acme"], ["1001@zenith"]]

    local.send(tenant_turn(4, "acme"))
    local.advance()
    shown = local.get(f"/api/runs/{trace_id(4)}/conversation")
    assert [each["trace_id"] for each in shown["turns"]] == [trace_id(2), trace_id(4)]
    billed = {row["name"]: row["cost"] for row in local.get("/api/cost", by="tenant", since="2000-01-01")["rows"]}
    assert (billed["acme"], billed["zenith"]) == pytest.approx((0.007, 0.0035))


def test_deleting_a_user_leaves_another_tenants_turns_under_the_same_session_id(local):
    hers = tenant_turn(1, "acme")
    hers[0].attributes["user.id"] = "ana"
    local.send(hers + tenant_turn(2, "acme") + tenant_turn(3, "zenith"))
    local.advance()
    assert tracegrade("delete", "--user", "ana", "--url", local.url).returncode == 0
    assert [(tenant, turns) for _, tenant, turns in tasks(local)] == [("zenith", [3])]


def test_the_collector_and_score_make_the_same_tasks_in_any_order_of_arrival(local, tmp_path):
    luck = random.Random(3)
    turns = [tenant_turn(n, luck.choice([None, "a", "a", "a", "b"]), f"s{luck.randrange(20)}") for n in range(1, 81)]
    luck.shuffle(turns)
    for start in range(0, len(turns), 16):
        local.send([span for spans in turns[start : start + 16] for span in spans])
        local.advance()

    file = tmp_path / "spans.pb"
    file.write_bytes(request_from_spans([span for spans in turns for span in spans]).SerializeToString())
    records = map(json.loads, tracegrade("score", file, "--tasks", "--json").stdout.splitlines())
    expected = sorted([record["tenant"] or "", record.get("trace_ids", [record["trace_id"]])] for record in records)
    assert sorted(local.sql("SELECT tenant, trace_ids FROM tasks")) == expected
    assert 20 < len(expected) < 60


def test_a_rescore_parts_two_tenants_that_an_earlier_release_stored_as_one_task(local, monkeypatch):
    monkeypatch.setattr("tracegrade_collector.pipeline.task_planning.split_by_tenant", lambda turns, _: {"": turns})
    local.send(tenant_turn(1, "acme") + tenant_turn(2, "zenith"))
    local.advance()
    assert tasks(local) == [("1001", "acme", [1, 2])]
    monkeypatch.undo()
    local.loop.scorer.score_now([trace_id(1)])
    assert tasks(local) == [("1001@acme", "acme", [1]), ("1001@zenith", "zenith", [2])]
