"""Reading and grading need nothing but their arguments."""

import copy
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from tests.support.traces import Script
from tracegrade_collector.pipeline.grading import Skipped, read_and_grade
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.model.span import LogRecord, Trace


def test_another_process_gives_the_same_result_and_the_trace_is_not_changed():
    script = Script()
    with script.agent("clerk"):
        script.reply(("look", {"id": 1}, "!down"))
        script.reply(("look", {"id": 1}, "ok"))
    thumb = LogRecord(script.trace_id, "", 1, "gen_ai.evaluation.result", "", {"gen_ai.evaluation.name": "thumb"}, {})
    trace = Trace(script.spans, [thumb])
    arguments = Config(), script.spans[0].end_ns // 10**6, 4.0
    before = copy.deepcopy(trace)

    here = read_and_grade(trace, *arguments)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        there = pool.submit(read_and_grade, trace, *arguments).result()
        no_run = pool.submit(read_and_grade, Trace(script.spans[:1]), *arguments).result()

    assert trace == before
    assert there.row == here.row and (there.row["retries"], there.row["weight"]) == (1, 4)
    assert there.graded.cost == here.graded.cost
    assert no_run == Skipped("not_run", "it has no model call and no tool call", here.row["service"], 1)
