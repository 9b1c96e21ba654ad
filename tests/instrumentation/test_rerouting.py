import asyncio
import inspect

import pytest

import tracegrade
from tracegrade._tracing.rerouting import reroute


def each_kind(rate=2, fee=1):
    def plain(amount: int, /, extra=0, *, sign=1):
        return sign * (amount * rate + fee + extra)

    async def coroutine(amount):
        return amount * rate + fee

    def generator(amount):
        yield amount * rate + fee

    async def async_generator(amount):
        yield amount * rate + fee

    return [plain, coroutine, generator, async_generator, lambda amount: amount * 2 + 1]


async def outcome(result):
    if inspect.isasyncgen(result):
        return sum([item async for item in result])
    return await result if inspect.iscoroutine(result) else sum(result) if inspect.isgenerator(result) else result


@pytest.mark.parametrize("function", each_kind())
def test_a_reference_taken_earlier_goes_through_the_wrapper(spans, function):
    def facts():
        return inspect.signature(function), inspect.getsource(function), inspect.iscoroutinefunction(function)

    before = facts()
    reroute(function, tracegrade.tool(name="quote"))
    assert asyncio.run(outcome(function(3))) == 7
    assert ([span.name for span in spans], facts()) == (["execute_tool quote"], before)
