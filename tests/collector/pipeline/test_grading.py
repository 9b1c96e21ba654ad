"""Worker processes give the results that the scoring process gives by itself."""

import multiprocessing
import random

import pytest

from tests.collector.pipeline.test_long_conversations import random_chat, stored
from tests.collector.traces import run, span
from tests.support.production import reconfigure
from tracegrade_collector.pipeline import reading

RULE = '[[rules]]\nname = "no_refunds"\nforbidden = ["refund"]'


def test_workers_store_what_one_process_stores_and_one_that_dies_is_replaced(local, monkeypatch):
    monkeypatch.setattr(reading, "_SLICE", 10)
    chats = [random_chat(random.Random(number), f"chat-{number}", 3) for number in range(10)]
    spans = [each for chat in chats for script in chat.scripts for each in script.spans]
    spans += [each for number in range(9000, 9020) for each in run(number, ok=number % 2)] + [span(9999, 1)]
    trace_ids = {each.trace_id for each in spans}
    reconfigure(local, RULE, workers=1)
    local.send(spans)
    local.advance()
    alone = stored(local)
    assert local.value("SELECT countIf(NOT passed) FROM scores") == 20
    others = set(multiprocessing.active_children())

    reconfigure(local, RULE, workers=2)
    local.loop.scorer.score_now(trace_ids)
    assert stored(local) == alone
    one, other = set(multiprocessing.active_children()) - others

    one.kill()
    one.join()
    with pytest.raises((EOFError, OSError)):
        for _ in range(5):
            local.loop.scorer.score_now(trace_ids)
    local.loop.scorer.score_now(trace_ids)
    assert stored(local) == alone

    local.extensions.resources.close()
    other.join(30)
    assert other.exitcode == 0
