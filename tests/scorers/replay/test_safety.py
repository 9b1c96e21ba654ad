import _thread
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from opentelemetry import baggage, context

import tracegrade
from tests.support.replay import case, look_up, reasons, think
from tracegrade._shared import interception
from tracegrade._tracing.tracer import tracer
from tracegrade_scorers import TracegradeError, evaluate
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.replay.session import Options, replay
from tracegrade_scorers.suite.loading import suite_of

issued = []


@pytest.fixture(autouse=True)
def no_refund_yet():
    issued.clear()


@tracegrade.tool(side_effects=True)
def refund(order):
    issued.append(order)
    return "really refunded"


def refunds(message):
    think()
    return refund(message)


def refund_case(id="one", **fields):
    return case(id, expectedActions=["refund"], **fields)


def test_750_replays_of_a_refund_agent_issue_no_refund():
    stubbed = [refund_case(f"s{n}", tools={"refund": {"result": f"R{n}"}}, expectedOutput=f"R{n}") for n in range(25)]
    report = evaluate(refunds, [*stubbed, *(refund_case(f"u{n}") for n in range(25))])
    assert (report["runs"], report.metrics["accuracy"], issued) == (750, 0.5, [])
    assert refunds("afterwards") == "really refunded"


def test_a_missing_stub_is_named_even_if_the_agent_hides_the_refusal():
    def agent(message):
        with suppress(Exception):
            refund(message)
        return look_up()

    report = evaluate(agent, [case()], iterations=1)
    assert 'Add "tools": {"refund": {"arguments": {"order": "one"}, "result": "..."}}' in reasons(report)[0]


def test_side_effects_run_when_that_is_asked_for():
    assert evaluate(refunds, [refund_case()], iterations=2, allow_side_effects=True).passed
    assert issued == ["one", "one"]


def test_a_call_that_lost_its_context_is_still_refused():
    outcomes = []

    def lost(done):
        try:
            refund("lost")
        except interception.ToolRefused as error:
            outcomes.append(str(error))
        done.set()

    def agent(message):
        _thread.start_new_thread(lost, (done := threading.Event(),))
        done.wait()

    report = evaluate(agent, [refund_case(tools={"refund": {"result": 1}})], iterations=1)
    assert (issued, "belongs to no replayed run" in outcomes[0]) == ([], True)
    assert any("outside every run" in note for note in report["notes"])


def test_a_run_that_wakes_after_the_replay_is_still_refused():
    wake, done = threading.Event(), threading.Event()

    def agent(message):
        wake.wait()
        with suppress(interception.ToolRefused):
            refund(message)
        done.set()

    evaluate(agent, [refund_case()], iterations=1, timeout=0.05)
    wake.set()
    assert done.wait(20)
    assert issued == []


def test_importing_the_agent_has_no_side_effect_either():
    source = "import tracegrade\nagent = tracegrade.tool(name='pay', side_effects=True)(open)\nagent('paid', 'w')"
    Path("script.py").write_text(source)
    with pytest.raises(TracegradeError, match="pay has side effects"):
        evaluate("script.py:agent", [case()])
    assert not Path("paid").exists()


def test_the_config_can_mark_a_tool():
    erase = tracegrade.tool(name="erase")(lambda what: issued.append(what))
    Path("tracegrade.toml").write_text("[tools.erase]\nside_effects = true\n")
    assert not evaluate(erase, [case(expectedActions=["erase"])], iterations=1).passed
    assert issued == []


def test_a_side_effect_that_cannot_be_held_back_ends_the_replay():
    def agent(message):
        with tracer().start_as_current_span(
            "x", attributes={"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "pay"}
        ):
            issued.append(message)

    Path("tracegrade.toml").write_text("[tools.pay]\nside_effects = true\n")
    with pytest.raises(TracegradeError, match="pay has side effects and seems to have run for real"):
        evaluate(agent, [case()], concurrency=1)
    assert issued == ["one"]


def test_a_process_not_started_for_replay_takes_no_stub_from_outside():
    marked = baggage.set_baggage(
        interception.STUBS_URL_KEY, "not asked", baggage.set_baggage(interception.RUN_KEY, "abc")
    )
    token = context.attach(marked)
    try:
        assert look_up() == "found it"
        with pytest.raises(interception.ToolRefused, match="TRACEGRADE_REPLAY=1"):
            refund("x")
    finally:
        context.detach(token)


def attempts(*orders):
    def attempt(order):
        try:
            return str(refund(order))
        except interception.StubbedError as error:
            return f"{error}!"

    return " ".join(map(attempt, orders))


def test_stubs_answer_in_sequence_and_by_arguments():
    stubs = [
        {"result": "any"},
        {"arguments": {"order": "b"}, "error": "down"},
        {"arguments": {"order": "b"}, "result": None},
    ]
    expected = refund_case(tools={"refund": stubs}, checklist=[{"equals": "any down! None None any"}])
    assert evaluate(lambda message: attempts(*"abbbc"), [expected], iterations=3).passed


def test_a_sequence_lasts_over_the_turns_of_a_scenario():
    turns = [{"user": "a", "expectedOutput": "down"}, {"user": "a", "expectedOutput": "ok"}]
    assert evaluate(attempts, [{"turns": turns, "tools": {"refund": [{"error": "down"}, {"result": "ok"}]}}]).passed


def test_strict_tools_refuse_any_call_without_a_stub():
    assert "look_up has no stub" in reasons(evaluate(look_up, [case(strictTools=True)], iterations=1))[0]


def test_injected_faults_are_seeded_and_show_how_the_agent_recovers():
    def persistent(message):
        while True:
            with suppress(interception.StubbedError):
                return look_up()

    def run(agent, seed):
        return replay(agent, suite_of([case()]), Config(), Options(iterations=100, fault_rate=0.3, seed=seed))

    fragile = run(look_up, 1)["recovery"]
    assert fragile == run(look_up, 1)["recovery"] != run(look_up, 2)["recovery"]
    assert (15 < fragile["runs"] < 45, fragile["success_rate"]) == (True, 0)
    assert run(persistent, 1)["recovery"]["success_rate"] == 1
