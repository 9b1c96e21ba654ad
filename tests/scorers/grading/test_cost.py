"""Prices, and the split into the ideal run and waste."""

from dataclasses import asdict

import genai_prices
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from tests.support.traces import Script, conversation, registration
from tracegrade_scorers.config.model import Config

# A dollar an input token and free output keep the arithmetic visible.
FLAT = Config(prices={"gpt-4o": {"input": 1e6, "output": 0}})
CACHED = Config(prices={"m": {"input": 3, "output": 15, "cached_input": 0.30, "cache_write": 3.75}})
A, B = {"id": 1}, {"id": 2}


def one_call(config=None, **options):
    script = Script()
    script.model(**options)
    return script.graded(config)


def parts(script):
    cost = script.graded(FLAT).cost
    return approx((cost.retry, cost.failed_tool, cost.redundant, cost.carried))


def test_the_documented_run():
    record = registration().record()
    assert [record[key] for key in ("llm_calls", "input_tokens", "cached_input_tokens", "output_tokens")] == [
        4,
        5200,
        3072,
        260,
    ]
    expected = {"total": 0.01176, "input": 0.00916, "ideal": 0.0086, "retry": 0.00282, "carried": 0.00034}
    assert {key: record["cost"][key] for key in expected} == approx(expected)


def test_a_failure_that_no_retry_made_good_is_waste():
    assert parts(conversation([("pay", A, "!down")], [("pay", A, "!down")])) == (1000, 1000, 0, 0)


def test_a_calls_cost_is_split_evenly_among_the_tools_it_asked_for():
    assert parts(conversation([("pay", A, "!down"), ("a", A, "x"), ("b", A, "x"), ("c", A, "x")])) == (0, 250, 0, 0)


def test_a_sub_agent_below_a_wasted_call_is_wasted_with_it():
    script = Script()
    with script.agent("boss"):
        for _ in range(2):
            (delegation,) = script.reply(("research", A, "found"))
            with script.below(delegation), script.agent("helper"):
                script.reply(("search", A, "hit"), tokens=300)
                script.reply(tokens=300)
        script.reply()
    assert parts(script) == (0, 0, 1600, 0)
    shares = {
        share["agent"]: (share["llm_calls"], share["cost"], share["waste"]) for share in script.record(FLAT)["agents"]
    }
    assert shares == {"boss": (3, approx(3000), approx(1000)), "helper": (4, approx(1200), approx(600))}


def test_carried_tokens_are_capped_and_once_cut_stay_cut():
    script = Script()
    with script.agent():
        script.reply(("pay", A, "!down"), tokens=1000)
        for number, tokens in enumerate((1500, 1100, 3000)):
            script.reply((f"tool{number}", A, "x"), tokens=tokens)
    assert parts(script) == (0, 1000, 0, 500 + 100 + 100)
    assert script.graded(FLAT).steps[2].waste == approx(1700)


def test_a_failed_model_call_wastes_what_it_was_billed():
    script = Script()
    with script.agent():
        script.model(400, None, status="Error")
        script.model(None, None, status="Error")
        script.model(1000)
    assert parts(script) == (400, 0, 0, 0)
    assert script.graded(FLAT).input_tokens == 1400


def test_flags_for_a_ratio_above_three_and_for_nothing_but_waste():
    assert "over_3x" not in conversation(*[[("look", A, "x")]] * 5).graded(FLAT).flags
    assert "over_3x" in conversation(*[[("look", A, "x")]] * 6).graded(FLAT).flags
    script = Script()
    script.reply(("pay", A, "!down"))
    graded = script.graded(FLAT)
    assert (graded.flags, graded.cost.ratio) == (["all_waste"], None)


def test_cache_tokens_inside_the_input_are_not_added_again():
    extra = {"gen_ai.usage.cache_read_tokens": 128_955, "gen_ai.usage.cache_write_tokens": 1253}
    graded = one_call(CACHED, model="m", tokens=130_213, output=0, extra=extra)
    assert (graded.input_tokens, graded.cost.total) == (130_213, approx(0.04340025))


def test_cache_tokens_outside_the_input_are_added_and_billed_at_their_own_price():
    extra = {"gen_ai.usage.cache_creation.input_tokens": 785}
    graded = one_call(CACHED, model="m", tokens=2500, cached=41_000, output=0, extra=extra)
    assert (graded.input_tokens, graded.cost.total) == (44_285, approx(0.02274375))


@pytest.mark.parametrize("variant", ["{}", "{}:0", "us.{}", "bedrock/us.{}:0"])
def test_variants_of_a_model_id_find_its_price(variant):
    model = variant.format("anthropic.claude-opus-4-6-v1")
    assert one_call(model=model).cost.total > 0
    own = Config(prices={"anthropic.claude-opus-4-6-v1": {"input": 1e6, "output": 0}})
    assert one_call(own, model=model).cost.total == approx(1000)


def test_an_exact_entry_wins_over_a_normalised_one():
    config = Config(prices={"m": {"input": 1e6, "output": 0}, "us.m": {"input": 2e6, "output": 0}})
    assert [one_call(config, model=model).cost.total for model in ("us.m", "eu.m")] == approx([2000, 1000])


def test_an_entry_for_one_date_does_not_price_another():
    config = Config(prices={"gpt-4o-2024-05-13": {"input": 1e6, "output": 0}})
    assert one_call(config, model="gpt-4o-2024-08-06").cost.source == "genai-prices"


@pytest.mark.parametrize("model", ["gpt-4o", "claude-sonnet-4-5", "gemini-2.5-pro", "o3"])
@pytest.mark.parametrize("tokens", [1000, 200_000, 200_001])
def test_cached_rates_agree_with_genai_prices(model, tokens):
    from datetime import UTC, datetime

    usage = genai_prices.Usage(input_tokens=tokens, cache_read_tokens=500, output_tokens=10)
    listed = genai_prices.calc_price(usage, model, genai_request_timestamp=datetime.fromtimestamp(1_780_000_000, UTC))
    assert one_call(model=model, tokens=tokens, cached=500).cost.total == approx(float(listed.total_price))


def test_list_prices_are_those_of_the_runs_date():
    totals = []
    for seconds in (1_746_000_000, 1_752_000_000):  # o3 became five times cheaper on 2025-06-10
        script = Script(seconds * 10**9)
        script.model(model="o3")
        totals.append(script.graded().cost.total)
    assert totals[0] == approx(5 * totals[1])


def test_a_reported_cost_wins_only_without_cache_counts_or_a_known_model():
    reported = {"gen_ai.usage.cost": 0.001}
    assert one_call(extra=reported).cost.total == approx(0.001)
    assert one_call(extra=reported, cached=0).cost.source == "genai-prices"
    assert one_call(extra=reported, cached=0, model="invented").cost.source == "reported"
    assert one_call(FLAT, extra=reported).cost.source == "config"
    assert one_call(extra={"gen_ai.usage.cost": 0}, model="invented").cost.total is None


def test_unknown_is_never_zero():
    script = Script()
    with script.agent():
        script.model()
        script.model(model="invented")
    cost = script.graded(FLAT).cost
    assert (cost.total, cost.waste, cost.unpriced_calls) == (None, None, 1)
    assert (cost.priced, cost.estimate, cost.unknown_reason) == (
        approx(1000),
        approx(2000),
        "no price is known for invented",
    )
    for tokens in (None, 0, -5, "many", 10**18):
        graded = one_call(tokens=tokens, output=0)
        assert (graded.input_tokens, graded.cost.total) == (None, None)


def test_a_run_with_no_recorded_model_call_is_not_free():
    script = Script()
    script.tool("look")
    assert script.graded().cost.total is None


calls = st.tuples(st.sampled_from("ab"), st.sampled_from([A, B]), st.sampled_from(["x", "y", "!down"]))


@given(st.lists(st.tuples(st.lists(calls, max_size=3), st.integers(1, 9000)), min_size=1, max_size=12))
def test_the_parts_add_up_and_none_is_negative(replies):
    script = Script()
    with script.agent():
        for asked, tokens in replies:
            script.reply(*asked, tokens=tokens, cached=tokens // 2)
    graded = script.graded()
    cost = graded.cost
    assert cost.total == approx(cost.input + cost.output) == approx(cost.ideal + cost.waste)
    assert cost.waste == approx(cost.retry + cost.failed_tool + cost.redundant + cost.carried)
    assert all(value >= 0 for value in asdict(cost).values() if isinstance(value, float))
    for kind in ("tool", "usage"):
        assert sum(step.waste for step in graded.steps if hasattr(step.step, kind)) == approx(cost.waste, abs=1e-7)
