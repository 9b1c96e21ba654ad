"""What must hold for every framework, unedited, against a loopback model. `make frameworks` runs it for them all."""

import json
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import pytest

import tracegrade
from tests.instrumentation.task import ANSWER, FORM, QUESTION, SCRIPT, records, runs
from tests.support.model_server import Reply
from tests.support.replay import reasons
from tracegrade._shared import attribute_names
from tracegrade_scorers import evaluate

CHECK, GENERATE = SCRIPT[0], SCRIPT[1]
PATH = [("check_requirements", True), ("generate_form", False), ("generate_form", True)]
STUBS = {"generate_form": [{"error": "the stubbed outage"}, {"result": "the stubbed form"}]}


def for_each(cases):
    return pytest.mark.for_each(cases=cases)


def first_way(framework):
    return next(iter(framework.WAYS.values()))


def agents_of(framework):
    """Each kind of agent and way to ask it, as a function of the tools and the question."""
    builds = dict(getattr(framework, "BUILDS", {}))
    if hasattr(framework, "class_based"):
        builds["class-based"] = lambda tools: framework.build(list(map(framework.class_based, tools)))
    pairs = {name: (framework.build, ask) for name, ask in framework.WAYS.items()}
    pairs |= {name: (build, first_way(framework)) for name, build in builds.items()}
    return {
        name: lambda tools, question, build=build, ask=ask: ask(build(tools), question)
        for name, (build, ask) in pairs.items()
    }


def optional(name):
    return lambda framework: {"": getattr(framework, name)} if hasattr(framework, name) else {}


def make_tools(ran, fails=True):
    def check_requirements(region: str) -> str:
        """What a region asks for.

        Args:
            region: Where the user lives.
        """
        ran.append("check_requirements")
        return "Form 036"

    def generate_form(region: str, activity: str) -> str:
        """Fill in form 036.

        Args:
            region: Where the user lives.
            activity: What the user does.
        """
        ran.append("generate_form")
        if fails and ran.count("generate_form") == 1:
            raise RuntimeError("the tax agency timed out")
        return "Form 036, filled in"

    return [check_requirements, generate_form]


def play(model, script):
    """Some frameworks take a call as code, or the answer as a call, or put a plugin's name before a tool's."""
    replies = iter(script)

    def answer(request):
        reply = next(replies, Reply("script ended", status=400))
        offered = [each.get("function", each).get("name", "") for each in request.get("tools", ())]
        calls = [(next((o for o in offered if o.endswith(f"-{name}")), name), given) for name, given in reply.calls]
        ending = [(name, {"answer": reply.text}) for name in ("final_answer", "submit") if name in offered]
        if "using code blobs" in json.dumps(request):
            name, given = calls[0] if calls else ("final_answer", {"answer": reply.text})
            return replace(reply, text=f"<code>\nprint({name}(**{given!r}))\n</code>", calls=[])
        return replace(reply, calls=calls or ending, text="" if ending else reply.text)

    model.play(answer)


def path_of(record):
    return [(action["tool"].rpartition("-")[2], action["ok"]) for action in record["actions"]]


def replay(agent, **case):
    return evaluate(agent, [{"id": "form", "input": QUESTION, "expectedOutput": ANSWER, **case}], iterations=1)


def assert_passed(report):
    assert report.passed, reasons(report)


def shown_to(model, turn):
    return json.dumps(model.requests[turn])


@for_each(agents_of)
def test_one_run_with_its_calls_tokens_path_error_retry_and_answer(framework, case, spans, model):
    play(model, SCRIPT)
    assert case(make_tools([]), QUESTION) == ANSWER
    [record] = records(spans)
    tokens = [record[name] for name in ("llm_calls", "input_tokens", "cached_input_tokens", "output_tokens")]
    assert tokens == [4, 5200, 3072, 260]
    assert path_of(record) == PATH
    assert [action["arguments"] for action in record["actions"]] == [{"region": "Madrid"}, FORM, FORM]
    assert "the tax agency timed out" in runs(spans)[0].actions[1].error
    assert (record["retries"], record["complete"], record["ok"]) == (1, True, True)
    assert QUESTION in record["input"] and record["output"] == ANSWER


@for_each(lambda framework: framework.DELEGATIONS)
def test_a_sub_agent_is_part_of_the_run(framework, case, spans, model):
    build, passing_on = case
    play(model, [Reply(calls=[passing_on]), CHECK, Reply(ANSWER), Reply(ANSWER)])
    assert first_way(framework)(build(make_tools([])), QUESTION) == ANSWER
    [record] = records(spans)
    assert (record["llm_calls"], record["output"], record["ok"]) == (len(model.requests), ANSWER, True)
    assert path_of(record) == [(passing_on[0], True), ("check_requirements", True)]
    has_names = framework.build.__defaults__[0]
    assert not has_names or [action["agent"] for action in record["actions"]] == ["advisor", "forms"]


@for_each(agents_of)
def test_a_stubbed_error_and_a_stub_reach_the_model(framework, case, model):
    play(model, SCRIPT)
    ran = []
    assert_passed(replay(lambda message: case(make_tools(ran), message), tools=STUBS))
    assert ran == ["check_requirements"]
    assert "the stubbed outage" in shown_to(model, 2) and "the stubbed form" not in shown_to(model, 2)
    assert "the stubbed form" in shown_to(model, 3)


def test_a_decorated_tool_uses_one_stub_for_each_call(framework, case, model):
    play(model, SCRIPT)
    ran = []
    tools = tracegrade.wrap_tools(make_tools(ran), side_effects=["generate_form"])
    assert_passed(replay(lambda message: first_way(framework)(framework.build(tools), message), tools=STUBS))
    assert ran == ["check_requirements"]
    assert "the stubbed outage" in shown_to(model, 2) and "the stubbed form" in shown_to(model, 3)


@for_each(lambda framework: {name: name for name in ("decorator", "config", "strict")})
def test_a_marked_tool_does_not_run(framework, case, model):
    play(model, [GENERATE, Reply(ANSWER)])
    ran = []
    tools = make_tools(ran)
    if case == "decorator":
        tools = tracegrade.wrap_tools(tools, side_effects=["generate_form"])
    Path("tracegrade.toml").write_text("[tools.generate_form]\nside_effects = true\n" if case == "config" else "")
    report = replay(lambda message: first_way(framework)(framework.build(tools), message), strictTools=case == "strict")
    assert (ran, report.passed) == ([], False)
    assert "no stub, so it was not run" in reasons(report)[0]


@for_each(lambda framework: {name: how for name, how in framework.DELEGATIONS.items() if how[1][0] != "forms"})
def test_strict_tools_let_the_framework_hand_over(framework, case, model):
    build, passing_on = case
    play(model, [Reply(calls=[passing_on]), GENERATE, Reply(ANSWER), Reply(ANSWER)])
    ran = []
    stubs = {"generate_form": {"result": "the stubbed form"}}
    report = replay(
        lambda message: first_way(framework)(build(make_tools(ran)), message), tools=stubs, strictTools=True
    )
    assert_passed(report)
    assert ran == [] and "the stubbed form" in shown_to(model, 2)


def test_the_agent_object_itself_is_replayed_under_strict_tools(framework, case, model):
    play(model, [GENERATE, Reply(ANSWER)] * 2)
    ran = []
    stubs = {"generate_form": {"result": "the stubbed form"}}
    given = {"id": "form", "input": QUESTION, "expectedOutput": ANSWER, "tools": stubs, "strictTools": True}
    assert_passed(evaluate(framework.build(make_tools(ran)), [given], iterations=2, concurrency=1))
    assert ran == []
    assert ["the stubbed form" in shown_to(model, turn) for turn in range(4)] == [False, True, False, True]


@for_each(optional("with_approval"))
def test_a_call_that_waits_for_approval_is_pending(framework, case, spans, model):
    play(model, [GENERATE])
    ran = []
    first_way(framework)(case(make_tools(ran)[1]), QUESTION)
    [record] = records(spans)
    assert (ran, record["ok"]) == ([], True)
    assert [action["status"] for action in record["actions"]] == ["pending"]
    [span] = [span for span in spans if span.attributes.get(attribute_names.PENDING)]
    assert span.status.is_ok and span.attributes[attribute_names.CALL_ID]


@for_each(optional("ask_over_mcp"))
def test_mcp_tools_are_stubbed_and_a_destructive_one_is_withheld(framework, case, model, tmp_path):
    if framework.__name__.endswith("pydantic_ai") and not find_spec("fastmcp"):
        pytest.skip("needs pydantic-ai-slim[mcp]")
    ran = tmp_path / "ran.txt"
    command = [sys.executable, str(Path(__file__).with_name("mcp_server.py")), str(ran)]
    play(model, SCRIPT)
    assert_passed(replay(lambda message: case(command, message), tools=STUBS))
    assert "the stubbed outage" in shown_to(model, 2) and "the stubbed form" in shown_to(model, 3)
    play(model, [GENERATE, Reply(ANSWER)])
    assert "has side effects" in reasons(replay(lambda message: case(command, message)))[0]
    assert ran.read_text() == "check_requirements\n"


@for_each(agents_of)
def test_a_limit_reaches_the_caller(framework, case, spans, model):
    play(model, SCRIPT)
    with pytest.raises(tracegrade.LimitExceeded), tracegrade.limit(model_calls=1):
        case(make_tools([]), QUESTION)
    assert len(model.requests) == 1
