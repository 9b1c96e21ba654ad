import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import tracegrade
from tests.support.command import tracegrade as command
from tests.support.replay import case, completion, serving, think
from tracegrade_scorers import evaluate


def calls_allowed(call=think):
    for made in range(100):
        try:
            call()
        except tracegrade.LimitExceeded as error:
            return made, str(error)


def test_a_limit_is_off_unless_it_is_asked_for():
    with tracegrade.limit(model_calls=1):
        think()
    assert calls_allowed() is None


def test_the_first_limit_that_is_reached_stops_the_calls():
    with tracegrade.limit(usd=0.01, model_calls=12):
        assert calls_allowed() == (3, "the limit of $0.01 was reached: $0.0105 has been spent")
    with tracegrade.limit(usd=0.05, model_calls=12):
        assert calls_allowed() == (12, "the limit of 12 model calls was reached")


def test_inner_limits_threads_and_tasks_count_against_the_outer_limit():
    with tracegrade.limit(model_calls=6):
        with tracegrade.limit(model_calls=2):
            assert calls_allowed()[0] == 2
        with ThreadPoolExecutor() as pool:
            pool.submit(think).result()
        asyncio.run(asyncio.to_thread(think))
        assert calls_allowed()[0] == 2


def test_a_cost_that_is_unknown_is_not_taken_for_nothing():
    with tracegrade.limit(usd=5):
        made, reason = calls_allowed(lambda: think(model="home-made"))
    assert (made, "no price is known for home-made" in reason) == (1, True)


@pytest.mark.parametrize("stated", [{}, {"usd": -1}, {"usd": float("nan")}, {"model_calls": 1.5}])
def test_a_limit_that_makes_no_sense_is_refused(stated):
    with pytest.raises(tracegrade.TracegradeError, match="limit: "), tracegrade.limit(**stated):
        pass


def test_the_run_says_so_even_if_the_agent_catches_it():
    from tests.support.replay import look_up
    from tracegrade_scorers.replay import player

    def agent(message):
        with tracegrade.limit(model_calls=2):
            calls_allowed()
        return look_up()

    flags = []
    with pytest.MonkeyPatch.context() as patch:
        attempt_of = player.attempt_of
        patch.setattr(
            player, "attempt_of", lambda graded, success: flags.extend(graded.flags) or attempt_of(graded, success)
        )
        evaluate(tracegrade.agent(agent), [case()], iterations=1)
    assert flags == ["limit_exceeded"]


RUNAWAY = """
import contextlib, openai, sys, tracegrade
for request in ("first", "second"):
    messages = [{"role": "user", "content": request}]
    try:
        with tracegrade.limit(usd=0.001) if "block" in sys.argv else contextlib.nullcontext():
            for _ in range(50):
                reply = openai.chat.completions.create(model="gpt-4o-mini", messages=messages).choices[0].message
                messages += [reply, {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": "more"}]
    except tracegrade.LimitExceeded:
        print(len(messages) // 2)
"""


@pytest.mark.slow
def test_the_variable_limits_each_run_of_an_unedited_loop_and_a_block_needs_no_init(tmp_path):
    (script := tmp_path / "runaway.py").write_text(RUNAWAY)
    with serving(lambda *_: completion(tool="search")) as url:  # $0.00021 a call
        variables = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none", "OTEL_TRACES_EXPORTER": "none"}
        assert command("run", script, env=variables | {"TRACEGRADE_LIMIT_USD": "0.001"}).stdout == "5\n5\n"
        assert subprocess.check_output([sys.executable, script, "block"], env=variables, text=True) == "5\n5\n"
    refused = command("run", script, env={"TRACEGRADE_LIMIT_USD": "cheap"})
    assert (refused.returncode, "TRACEGRADE_LIMIT_USD must be an amount" in refused.stderr) == (2, True)
