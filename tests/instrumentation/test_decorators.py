import asyncio
import functools
import inspect
import threading
import typing
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool
from types import SimpleNamespace

import pytest
from opentelemetry import baggage, trace
from opentelemetry.context import attach, detach

import tracegrade
from tests.instrumentation.task import records
from tracegrade._shared import interception


def named(spans, name):
    return [span for span in spans if span.name.endswith(f" {name}")]


@tracegrade.tool
def double(number: int, *, exact: bool = True) -> int:
    """Twice the number."""
    return number * 2


def test_the_public_names():
    public = {name for name in vars(tracegrade) if not name.startswith("_")}
    assert public == set(tracegrade.__all__)


def test_a_decorated_function_looks_the_same():
    assert (double.__name__, double.__doc__) == ("double", "Twice the number.")
    assert str(inspect.signature(double)) == "(number: int, *, exact: bool = True) -> int"
    assert typing.get_type_hints(double) == {"number": int, "exact": bool, "return": int}


def plain(number):
    return number


async def awaited(number):
    return number


def generated(number):
    yield number


async def generated_async(number):
    yield number


def outcome(result):
    async def collect():
        return [item async for item in result] if inspect.isasyncgen(result) else await result

    if inspect.isasyncgen(result) or inspect.iscoroutine(result):
        return asyncio.run(collect())
    return list(result) if inspect.isgenerator(result) else result


KINDS = [plain, awaited, generated, generated_async]


@pytest.mark.parametrize("function", KINDS)
@pytest.mark.parametrize("indirect", [False, True], ids=["itself", "behind a plain function"])
def test_each_kind_of_function_keeps_its_kind_and_records_its_result(spans, function, indirect):
    original = (lambda number: function(number)) if indirect else function
    wrapped = tracegrade.tool(original)
    for is_kind in (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction):
        assert is_kind(wrapped) == is_kind(original)
    assert outcome(wrapped(7)) == outcome(function(7))
    [span] = spans
    assert span.attributes["gen_ai.tool.call.arguments"] == '{"number":7}'
    assert span.attributes["gen_ai.tool.call.result"] == str(outcome(function(7)))


@pytest.mark.parametrize("function", KINDS)
def test_a_replay_answers_for_each_kind_and_withholds_side_effects(spans, monkeypatch, function):
    monkeypatch.setitem(
        interception.local_runs,
        "stubbed",
        SimpleNamespace(tool_call=lambda tool, arguments, *_: interception.Stubbed(arguments)),
    )
    wrapped = tracegrade.tool(side_effects=True)(function)
    token = attach(baggage.set_baggage(interception.RUN_KEY, "stubbed"))
    try:
        assert outcome(wrapped(7)) in ({"number": 7}, [{"number": 7}])
        attach(baggage.set_baggage(interception.RUN_KEY, "over"))
        with pytest.raises(interception.ToolRefused):
            outcome(wrapped(7))
    finally:
        detach(token)
    assert [span.status.is_ok for span in spans] == [True, False]
    assert all(span.attributes["tracegrade.replay"] and span.attributes["tracegrade.tool.stubbed"] for span in spans)


def test_a_generator_takes_what_is_sent_and_thrown(spans):
    @tracegrade.agent
    def talk():
        try:
            yield (yield "a")
        except KeyError:
            yield "c"
        return "end"

    conversation = talk()
    assert [next(conversation), conversation.send("b"), conversation.throw(KeyError())] == ["a", "b", "c"]
    assert not trace.get_current_span().is_recording()
    with pytest.raises(StopIteration, match="end"):
        next(conversation)
    assert spans[0].attributes["tracegrade.output"] == "abc"


def test_an_async_generator_closed_from_another_task(spans):
    @tracegrade.agent
    async def stream():
        with tracegrade.context(session="inside"):
            yield "a"
            yield "b"

    async def main():
        items = stream()
        await anext(items)
        await asyncio.create_task(items.aclose())
        double(1)

    asyncio.run(main())
    assert len(named(spans, "stream")) == 1
    [later] = named(spans, "double")
    assert later.parent is None and "gen_ai.conversation.id" not in later.attributes


def test_runs_at_once_on_a_shared_pool_keep_their_own_tools(spans):
    @tracegrade.agent
    async def run(number):
        loop = asyncio.get_running_loop()
        await asyncio.gather(*(loop.run_in_executor(pool, double, number) for _ in range(2)))

    async def main():
        await asyncio.gather(run(1), run(2))

    with ThreadPoolExecutor(2) as pool:
        asyncio.run(main())
        pool.submit(double, 3).result()
    numbers = sorted([action["arguments"]["number"] for action in run["actions"]] for run in records(spans))
    assert numbers == [[1, 1], [2, 2], [3]]


def test_threads_and_thread_pools_carry_the_context(spans):
    @tracegrade.agent
    def run():
        thread = threading.Thread(target=double, args=[1])
        thread.start()
        thread.join()
        pool.map(double, [2, 3])

    with ThreadPool(2) as pool, tracegrade.context(user=42):
        run()
    assert len({span.context.trace_id for span in spans}) == 1
    assert [span.attributes["user.id"] for span in spans] == ["42"] * 4


def test_context_nests_and_reaches_the_open_agent_and_other_libraries(spans):
    @tracegrade.agent
    def run():
        with tracegrade.context(session="s", plan="gold", api_key="abc"):
            trace.get_tracer("other").start_span("a library").end()

    with tracegrade.context(tenant="acme"):
        run()
    expected = {"tenant.id": "acme", "gen_ai.conversation.id": "s", "tracegrade.metadata.plan": "gold"}
    expected["tracegrade.metadata.api_key"] = "[masked:secret]"
    assert [expected.items() <= span.attributes.items() for span in spans] == [True, True]


def test_methods_partials_recursion_and_double_wrapping(spans):
    class Advisor:
        @tracegrade.agent
        def run(self, session_id, text):
            return self.count_down(1)

        @tracegrade.tool
        def count_down(self, number):
            return self.count_down(number - 1) if number else "zero"

    Advisor().run("s", "hello")
    assert (len(named(spans, "count_down")), spans[-1].attributes["tracegrade.input"]) == (2, "hello")
    assert spans[-1].name == "invoke_agent Advisor"
    assert spans[0].attributes["gen_ai.tool.call.arguments"] == '{"number":0}'
    spans.clear()
    twice, partial = tracegrade.wrap_tools([double, functools.partial(plain, 4)], side_effects=["double"])
    assert (twice(1), partial()) == (2, 4)
    assert [span.name for span in spans] == ["execute_tool double", "execute_tool plain"]
    with pytest.raises(tracegrade.TracegradeError, match="refnd"):
        tracegrade.wrap_tools([double], side_effects=["refnd"])


def test_arguments_are_recorded_as_they_were_at_the_call(spans):
    result = tracegrade.tool(lambda items: items.append(2) or items)([1])
    result.append(3)
    assert [spans[0].attributes[f"gen_ai.tool.call.{key}"] for key in ("arguments", "result")] == [
        '{"items":[1]}',
        "[1,2]",
    ]


def test_a_hand_traced_run_with_its_verdicts(spans):
    @tracegrade.agent(name="advisor")
    def run(question):
        with tracegrade.llm_call(model="gpt-4o", messages=question) as call:
            call.usage(input_tokens=2000, output_tokens=1)
            call.usage(output_tokens=100, cached_input_tokens=1000)
            call.response(tool_calls=[{"id": "1", "name": "double", "arguments": {"number": 2}}], model="gpt-4o")
        double(2)
        tracegrade.human_intervention("approved")
        tracegrade.score("helpful", True, reason="thumbs up")
        return tracegrade.current_trace_id()

    trace_id = run("twice two?")
    [record] = records(spans)
    assert (record["trace_id"], record["agent"], len(record["actions"])) == (trace_id, "advisor", 1)
    assert record["cost"]["total"] == pytest.approx(0.00475)
    assert record["human_interventions"] == 1
    assert record["scores"]["helpful"].items() >= {"value": 1.0, "passed": True, "reason": "thumbs up"}.items()
    assert tracegrade.current_trace_id() is None


def test_a_score_that_cannot_be_recorded_warns_and_does_not_raise(spans, caplog):
    tracegrade.score("a", float("nan"))
    tracegrade.score("b", 1)
    tracegrade.score("c", 1, trace_id="nonsense")
    assert len(caplog.records) == 3 and not spans
