"""A conversation that grows turn by turn is stored as if it had been graded whole, without being read again."""

import random

import pytest

from tests.collector.traces import NOW_NS
from tests.support.traces import Chat
from tracegrade_collector.pipeline import conversations, recent_tasks
from tracegrade_collector.pipeline.extensions import Extensions
from tracegrade_collector.pipeline.scoring import TraceScorer

START = NOW_NS - 600 * 10**9
REQUESTS = ("Please refund my order A-10011", "Where is my order B-20022 now?", "Yes, go ahead")
ANSWERS = ("Your refund has been issued.", "Sorry, I cannot do that.", "Your reference is ZX81K4Q9.", "")
RESULTS = ("shipped", "shipped", "refunded ZX81K4Q9", "!gateway timeout", "!not found")


def random_chat(luck, session, turns):
    def call():
        return luck.choice(["get_order", "issue_refund"]), {"order": luck.choice("AB")}, luck.choice(RESULTS)

    chat = Chat("You are a clerk.", session, resends_history=luck.random() < 0.7, start_ns=START)
    for _ in range(turns):
        replies = [[call() for _ in range(luck.randint(1, 2))] for _ in range(luck.randrange(3))]
        chat.turn(luck.choice(REQUESTS), *replies, luck.choice(ANSWERS))
    tokens = 500
    for span in (span for script in chat.scripts for span in script.spans if span.name.startswith("chat")):
        span.attributes["gen_ai.usage.input_tokens"] = str(tokens := tokens + luck.randint(-50, 300))
    return chat


def rounded(value):
    if isinstance(value, dict):
        value = list(value.values())
    return list(map(rounded, value)) if isinstance(value, list) else round(value, 9) if type(value) is float else value


def stored(local):
    tables = {"task_rows": "session_id", "run_rows": "trace_id"}
    queries = (f"SELECT * EXCEPT revision FROM {table} FINAL ORDER BY {key}" for table, key in tables.items())
    return rounded(list(map(local.database.rows, queries)))


def from_scratch(local, chats):
    TraceScorer(local.context, Extensions()).score_now([script.trace_id for chat in chats for script in chat.scripts])
    return stored(local)


@pytest.fixture
def reread(monkeypatch):
    """The earlier turns that had to be read from their spans."""
    read, real = [], conversations.read_stored_run
    monkeypatch.setattr(conversations, "read_stored_run", lambda *given: read.append(given[0]) or real(*given))
    return read


def test_turns_that_come_in_any_order_and_in_parts_give_the_rows_of_grading_from_scratch(local, reread):
    luck = random.Random(7)
    chats = [random_chat(luck, f"chat-{number}", 6) for number in range(60)]
    rounds = [[] for _ in range(8)]
    for place, script in (entry for chat in chats for entry in enumerate(chat.scripts)):
        due = place + (luck.random() < 0.2)
        straggles = len(script.spans) > 2 and luck.random() < 0.2
        rounds[due] += script.spans[:-1] if straggles else script.spans
        rounds[due + 1] += script.spans[-1:] * straggles
    for spans in filter(None, rounds):
        local.send(spans)
        local.advance()

    assert reread == []
    assert local.value("SELECT count() FROM run_rows FINAL WHERE cross_turn_retries > 0 AND notEmpty(signals)") > 20
    assert stored(local) == from_scratch(local, chats)


def test_what_another_scorer_or_a_deletion_changed_is_not_taken_from_memory(local, reread):
    chat = random_chat(random.Random(1), "chat", 5)
    first, second, third, fourth, fifth = chat.scripts
    local.send(first.spans + second.spans[:-1])
    local.advance()

    local.send(second.spans[-1:])
    TraceScorer(local.context, Extensions()).score_now([second.trace_id])
    local.send(third.spans)
    local.advance()
    assert stored(local) == from_scratch(local, [chat])

    local.http.post("/api/delete", json={"by": "trace", "values": [first.trace_id]}).raise_for_status()
    local.send(fourth.spans + fifth.spans)
    local.advance()
    assert local.sql("SELECT trace_ids FROM tasks") == [[[script.trace_id for script in chat.scripts[1:]]]]
    assert stored(local) == from_scratch(local, [chat])


def test_a_conversation_that_no_longer_fits_in_memory_is_read_again(local, reread, monkeypatch):
    monkeypatch.setattr(recent_tasks, "_MOST_BYTES", 0)
    chat = random_chat(random.Random(2), "chat", 3)
    for script in chat.scripts:
        local.send(script.spans)
        local.advance()
    assert len(reread) == 1 + 2
    assert stored(local) == from_scratch(local, [chat])
