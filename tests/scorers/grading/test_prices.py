"""Our figures against those of genai-prices, the user's own table, and other libraries' numbers."""

import json
from datetime import UTC, date, datetime, timedelta
from functools import cache

import genai_prices
import pytest
from genai_prices.data import providers
from genai_prices.data_units import unit_data
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from pytest import approx

from tests.support.traces import Script
from tracegrade._adapters.wire.formats.anthropic import AnthropicMessages
from tracegrade._adapters.wire.formats.bedrock import Converse
from tracegrade._adapters.wire.formats.cohere import CohereChat
from tracegrade._adapters.wire.formats.gemini import GenerateContent
from tracegrade._adapters.wire.formats.openai_chat import Chat
from tracegrade._adapters.wire.formats.openai_responses import Responses
from tracegrade._cli.diagnosis import _prices
from tracegrade._cli.price_age import prices_date
from tracegrade._shared.usage import usage_from
from tracegrade._shared.usage_attributes import usage_attributes
from tracegrade_scorers.config.model import Config

PROVIDERS = {provider.id: provider for provider in providers}
NOVEMBER = datetime(2026, 11, 15, tzinfo=UTC)
MOMENTS = st.datetimes(datetime(2025, 1, 1), datetime(2027, 6, 1)).map(lambda moment: moment.replace(tzinfo=UTC))


def cost_of(model, attributes, config=None, at=NOVEMBER, **fields):
    script = Script(int(at.timestamp()) * 10**9)
    script.model(None, None, model=model, extra=attributes, **fields)
    return script.graded(Config(**config or {})).cost


def anthropic_usage(n):
    written = {"ephemeral_5m_input_tokens": n["5m"], "ephemeral_1h_input_tokens": n["1h"]}
    return {
        "input_tokens": n["fresh"],
        "output_tokens": n["output"],
        "cache_read_input_tokens": n["cached"],
        "cache_creation_input_tokens": n["5m"] + n["1h"],
        "cache_creation": written,
    }


def anthropic_reply(n):
    return {"usage": anthropic_usage(n) | {"server_tool_use": {"web_search_requests": n["searches"]}}}


def converse_reply(n):
    details = [{"ttl": ttl, "inputTokens": n[ttl]} for ttl in ("5m", "1h")]
    cache = {"cacheReadInputTokens": n["cached"], "cacheWriteInputTokens": n["5m"] + n["1h"], "cacheDetails": details}
    return {"usage": {"inputTokens": n["fresh"], "outputTokens": n["output"], **cache}}


def chat_reply(n):
    """Without both audio and cached tokens: this format does not say how they overlap."""
    cached = 0 if n["audio"] else n["cached"]
    tokens = {
        "prompt_tokens": n["fresh"] + cached + n["5m"] + n["audio"],
        "completion_tokens": n["output"] + n["reasoning"] + n["audio_out"],
    }
    details = {
        "prompt_tokens_details": {"cached_tokens": cached, "cache_write_tokens": n["5m"], "audio_tokens": n["audio"]},
        "completion_tokens_details": {"reasoning_tokens": n["reasoning"], "audio_tokens": n["audio_out"]},
    }
    return {"usage": {**tokens, "total_tokens": sum(tokens.values()), **details}}


def plain_chat_reply(n):
    return chat_reply(n | {"5m": 0, "audio": 0, "audio_out": 0})


def grok_reply(n):
    reply = plain_chat_reply(n)
    reply["usage"]["completion_tokens"] -= n["reasoning"]
    return reply


def perplexity_reply(n):
    apart = {"reasoning_tokens": n["reasoning"], "citation_tokens": n["1h"], "num_search_queries": n["searches"]}
    total = n["fresh"] + n["output"]
    return {"usage": {"prompt_tokens": n["fresh"], "completion_tokens": n["output"], "total_tokens": total, **apart}}


def responses_reply(n):
    tokens = {"input_tokens": n["fresh"] + n["cached"] + n["5m"], "output_tokens": n["output"] + n["reasoning"]}
    details = {
        "input_tokens_details": {"cached_tokens": n["cached"], "cache_write_tokens": n["5m"]},
        "output_tokens_details": {"reasoning_tokens": n["reasoning"]},
    }
    return {"usage": tokens | details}


def gemini_reply(n):
    def listed(**counts):
        return [{"modality": modality, "tokenCount": count} for modality, count in counts.items()]

    cached = {"TEXT": n["cached"], "AUDIO": n["audio"] // 2, "IMAGE": n["image"] // 3}
    prompt = {"TEXT": n["fresh"] + n["cached"], "AUDIO": n["audio"], "IMAGE": n["image"], "VIDEO": n["video"]}
    prompt["DOCUMENT"] = n["5m"]
    reply = {"TEXT": n["output"], "AUDIO": n["audio_out"], "IMAGE": n["image_out"], "VIDEO": n["video"] // 2}
    return {
        "usageMetadata": {
            "promptTokenCount": sum(prompt.values()),
            "promptTokensDetails": listed(**prompt),
            "cachedContentTokenCount": sum(cached.values()),
            "cacheTokensDetails": listed(**cached),
            "candidatesTokenCount": sum(reply.values()),
            "candidatesTokensDetails": listed(**reply),
            "thoughtsTokenCount": n["reasoning"],
            "toolUsePromptTokenCount": n["1h"],
        }
    }


def cohere_reply(n):
    return {"usage": {"billed_units": {"input_tokens": n["fresh"], "output_tokens": n["output"]}}}


# The provider, its host, the list's name for the format, and ours.
FORMATS = [
    ("anthropic", "api.anthropic.com", "default", AnthropicMessages, anthropic_reply),
    ("aws", "bedrock-runtime.us-east-1.amazonaws.com", "default", Converse, converse_reply),
    (
        "aws",
        "bedrock-runtime.eu-west-1.amazonaws.com",
        "anthropic",
        AnthropicMessages,
        lambda n: {"usage": anthropic_usage(n)},
    ),
    ("google", "generativelanguage.googleapis.com", "default", GenerateContent, gemini_reply),
    ("openai", "api.openai.com", "chat", Chat, chat_reply),
    ("openai", "api.openai.com", "responses", Responses, responses_reply),
    ("azure", "mine.openai.azure.com", "chat", Chat, chat_reply),
    ("openrouter", "openrouter.ai", "chat", Chat, chat_reply),
    ("x-ai", "api.x.ai", "chat", Chat, grok_reply),
    ("perplexity", "api.perplexity.ai", "default", Chat, perplexity_reply),
    ("cohere", "api.cohere.com", "default", CohereChat, cohere_reply),
    ("deepseek", "api.deepseek.com", "chat", Chat, plain_chat_reply),
    ("groq", "api.groq.com", "default", Chat, plain_chat_reply),
    ("mistral", "api.mistral.ai", "default", Chat, plain_chat_reply),
    ("fireworks", "api.fireworks.ai", "chat", Chat, plain_chat_reply),
    ("moonshotai", "api.moonshot.ai", "chat", Chat, plain_chat_reply),
]
COUNTS = st.fixed_dictionaries(
    {name: st.integers(1, 300_000) for name in ("fresh", "output")}
    | {name: st.just(0) | st.integers(1, 50_000) for name in ("cached", "5m", "1h", "reasoning", "image", "video")}
    | {name: st.just(0) | st.integers(1, 5000) for name in ("audio", "audio_out", "image_out")}
    | {"searches": st.integers(0, 9)}
)


def kinds_of_rate(model):
    prices = [each.prices for each in model.prices] if isinstance(model.prices, list) else [model.prices]
    rates = {(key, type(rate)) for each in prices for key, rate in vars(each).items()}
    conditions = {type(each.constraint) for each in model.prices} if isinstance(model.prices, list) else ()
    return frozenset((*rates, *conditions, *(str(variant.when) for variant in model.price_variants or ())))


def id_of(model):
    return getattr(model.match, "equals", model.id)


@cache
def one_of_each_kind(name):
    """A model of text for each combination of rates, conditions and tiers that the provider has."""
    models, provider = {}, PROVIDERS[name]
    for model in provider.models:
        keys = {kind[0] for kind in kinds_of_rate(model) if isinstance(kind, tuple)}
        is_found = provider.find_model(id_of(model)) is model
        if (
            is_found
            and keys >= {"input_mtok", "output_mtok"}
            and "-search-" not in model.id
            and "embed" not in model.id
        ):
            models.setdefault(kinds_of_rate(model), model)
    return list(models.values())


@pytest.mark.parametrize(
    ("name", "host", "flavor", "api", "reply_of"), FORMATS, ids=[f"{f[0]}-{f[2]}" for f in FORMATS]
)
@settings(max_examples=12)
@given(counts=COUNTS, at=MOMENTS)
def test_each_format_costs_what_genai_prices_says_at_each_kind_of_rate(name, host, flavor, api, reply_of, counts, at):
    url, models = f"https://{host}", one_of_each_kind(name)
    assert models
    for model in models:
        rates = model.get_prices(at)
        lacking = {"audio": rates.input_audio_mtok, "audio_out": rates.output_audio_mtok} if api is Chat else {}
        lacking["searches"] = rates.web_searches_kcount or rates.requests_kcount
        reply = reply_of(counts | {count: 0 for count, rate in lacking.items() if rate is None})
        usage = genai_prices.extract_usage(reply, provider_api_url=url, api_flavor=flavor).usage
        active = [each.when for each in model.price_variants or () if not each.constraint or each.constraint.active(at)]
        for context in [{}, *active]:
            reader = api()
            reader.read(reply)
            reader.note_tier(next(iter(context.values()), None))
            ours = cost_of(id_of(model), reader.reply.attributes() | {"server.address": host}, at=at)
            theirs = genai_prices.calc_price(
                usage, id_of(model), provider_api_url=url, genai_request_timestamp=at, price_context=context
            )
            expected = float(theirs.total_price), float(theirs.output_price)
            assert (ours.total, ours.output) == approx(expected, rel=1e-9), (model.id, context, ours.unknown_reason)


def test_no_kind_of_rate_in_the_list_is_passed_over_in_silence():
    """Those that no format above reports, given by the list's own name for the unit."""
    seen = set()
    for provider in providers:
        for model in provider.models if provider.id != "openrouter" else ():
            for unit, facts in unit_data.items():
                is_new = unit not in seen and unit not in ("input_tokens", "output_tokens", "requests")
                if (
                    is_new
                    and getattr(model.get_prices(NOVEMBER), facts["price_key"])
                    and provider.find_model(model.id) is model
                ):
                    seen.add(unit)
                    wider = [
                        other
                        for other, its in unit_data.items()
                        if its["dimensions"].items() <= facts["dimensions"].items()
                    ]
                    counts = dict.fromkeys(wider, 100) | {"input_tokens": 1000, "output_tokens": 1000}
                    attributes = usage_attributes(usage_from(counts | {"total_tokens": 2000}))
                    attributes["gen_ai.usage.reasoning.output_tokens"] = counts.get("output_reasoning_tokens")
                    ours = cost_of(model.id, attributes | {"gen_ai.provider.name": provider.id})
                    theirs = model.calc_price(genai_prices.Usage(**counts), provider, genai_request_timestamp=NOVEMBER)
                    is_read = facts["dimensions"]["family"] in ("tokens", "tool_calls")
                    assert ours.total == (approx(float(theirs.total_price)) if is_read else None), (unit, model.id)
    assert len(seen) >= 20


def whole(tokens=1_000_000, output=1_000_000, **usage):
    return usage_attributes(usage_from({"prompt_tokens": tokens, "completion_tokens": output, **usage}))


OWN = {"input": 1, "output": 10}
SEARCHES = {"server_tool_use": {"web_search_requests": 1000}}
AUDIO = {"prompt_tokens_details": {"audio_tokens": 500_000}, "completion_tokens_details": {"audio_tokens": 100_000}}
ONE_HOUR = {"cache_creation_input_tokens": 500_000, "cache_creation": {"ephemeral_1h_input_tokens": 500_000}}
LONG = {"long_prompt_above": 999_999, "long_prompt_input": 2, "long_prompt_output": 15}
# A million tokens each way, so that a price is an amount.
TABLE = {
    "audio": ("mine", OWN | {"audio_input": 5, "audio_output": 20}, whole(**AUDIO), 0.5 + 2.5 + 9 + 2),
    "audio without a price": ("mine", OWN, whole(**AUDIO), "the audio_input tokens of mine"),
    "an hour's cache": ("mine", OWN | {"cache_write": 1.25, "cache_write_1h": 2}, whole(**ONE_HOUR), 0.5 + 1 + 10),
    "reasoning": ("mine", OWN | {"reasoning": 2}, whole(completion_tokens_details={"reasoning_tokens": 500_000}), 7),
    "a tier": (
        "mine",
        OWN | {"tiers": {"Priority": 2, "us": 1.5}},
        whole(service_tier="priority", inference_geo="us"),
        33,
    ),
    "a tier without a price": ("gpt-5", OWN, whole(service_tier="priority"), "gpt-5 at the tier priority"),
    "a tier on list prices": ("gpt-5", {"tiers": {"scale": 0.8}}, whole(service_tier="scale"), 9),
    "a long prompt": ("mine", OWN | LONG, whole(), 17),
    "a short prompt": ("mine", OWN | LONG, whole(500_000), 10.5),
    "a tool": ("mine", OWN | {"per_thousand": {"web_search": 7, "request": 1000}}, whole(**SEARCHES), 19),
    "a tool at its list price": ("gpt-5", OWN, whole(**SEARCHES), 21),
    "anything counted": ("mine", OWN | {"per_thousand": {"num_sources_used": 25}}, whole(num_sources_used=40), 12),
    "a discount": ("gpt-5", {"discount": 0.2}, whole(**SEARCHES), 0.8 * 21.25),
    "a discount on own prices": ("mine", OWN | {"discount": 0.5}, whole(), 5.5),
    "no output price": ("mine", {"input": 1}, whole(), "the output tokens of mine"),
    "a free model with no counts": ("mine", {"input": 0}, {}, 0),
}


@pytest.mark.parametrize("name", TABLE)
def test_the_users_table(name):
    model, entry, attributes, expected = TABLE[name]
    cost = cost_of(model, attributes, {"prices": {model: entry}})
    if isinstance(expected, str):
        assert (cost.total, cost.unknown_reason) == (None, f"no price is known for {expected}")
    else:
        assert (cost.total, cost.source) == (approx(expected), "config")


def test_a_providers_discount_is_off_its_list_prices_only():
    config = {"discounts": {"OpenAI": 0.2}, "prices": {"gpt-4o": OWN}}
    azure, billed = {"server.address": "mine.openai.azure.com"}, {"tracegrade.usage.billed": 3}
    calls = [("gpt-5", {}), ("gpt-5", azure), ("gpt-4o", {}), ("gpt-5", billed), ("gpt-5", {"gen_ai.usage.cost": 5})]
    assert [cost_of(model, whole() | more, config).total for model, more in calls] == approx([9, 11.25, 11, 3, 4])


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        ({"discounts": {"opnai": 0.1}}, "no list prices of 'opnai'"),
        ({"discounts": {"openai": 15}}, "such as 0.15"),
        ({"prices": {"m": {}}}, "gives no price"),
        ({"prices": {"m": OWN | {"long_prompt_above": 9}}}, "all three"),
    ],
)
def test_a_slip_in_the_table_is_named(config, complaint):
    with pytest.raises(ValidationError, match=complaint):
        Config(**config)


def test_a_usage_that_was_cut_off_is_unknown():
    attributes = whole(**SEARCHES)
    attributes["tracegrade.usage.whole"] = attributes["tracegrade.usage.whole"][:60]
    assert "cut off" in cost_of("gpt-5", attributes).unknown_reason


_KEYS = """iterations type model speed input_tokens output_tokens total_tokens server_tool_use web_search_requests
modality tokenCount promptTokensDetails promptTokenCount prompt_tokens_details audio_tokens cache_creation service_tier
total_input_tokens input_token_details ephemeral_1h_input_tokens"""
KEYS = st.sampled_from(_KEYS.split())
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "fast", "AUDIO", "compaction"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=5),
    max_leaves=12,
)


@given(st.dictionaries(KEYS, JSON, max_size=6))
def test_any_usage_object_gives_an_amount_or_a_cause(usage):
    usage_attributes(usage_from(usage))
    cost = cost_of("claude-sonnet-4-5", whole() | {"tracegrade.usage.whole": json.dumps(usage)})
    assert cost.unknown_reason or 0 <= cost.total < float("inf")


def test_doctor_says_when_the_prices_are_old():
    dated = prices_date(date.today())
    [(fresh, _)], [(old, text)] = (_prices(dated + timedelta(days)) for days in (1, 800))
    assert (fresh, old) == ("ok", "note") and "days old" in text and "--upgrade genai-prices" in text


FLAT = {"gen_ai.usage.input_tokens": 1_000_000, "gen_ai.usage.output_tokens": 1_000_000}


def langchain(**details):
    usage = {"input_tokens": 1_000_000, "output_tokens": 1_000_000, "input_token_details": details}
    return {"langsmith.span.kind": "llm", "langsmith.metadata.usage_metadata": json.dumps(usage)}


def recorded(**response):
    usage = {"prompt_tokens": 1_000_000, "completion_tokens": 1_000_000} | response.pop("usage", {})
    return {"openinference.span.kind": "LLM", "output.value": json.dumps({"usage": usage, **response})}


SEARCHED = json.dumps([{"role": "assistant", "parts": [{"type": "server_tool_call", "id": "s", "name": "web_search"}]}])
OTHER_LIBRARIES = {
    "the conventions' tier": ("gpt-5", FLAT | {"openai.response.service_tier": "flex"}, 5.625),
    "their audio": ("gpt-audio", FLAT | {"gen_ai.usage.audio.output_tokens": 1_000_000}, 66.5),
    "their hosted call": ("gpt-5", FLAT | {"gen_ai.output.messages": SEARCHED}, 11.26),
    "their address": ("openai/gpt-oss-120b", FLAT | {"server.address": "https://api.together.xyz/v1/"}, 0.75),
    "a router's prefix": ("together_ai/openai/gpt-oss-120b", FLAT | {"gen_ai.system": "openai"}, 0.75),
    "LangChain's hour": ("claude-haiku-4-5", langchain(cache_creation=0, ephemeral_1h_input_tokens=10**6), 7),
    "LangChain's tier": ("gpt-5", langchain(priority=0, priority_cache_read=10**6), 20.25),
    "a recorded tier": ("gpt-5", recorded(service_tier="priority"), 22.5),
    "a recorded bill": ("gpt-5", recorded(usage={"cost": 3, "prompt_tokens_details": {"cached_tokens": 0}}), 3),
}


@pytest.mark.parametrize("name", OTHER_LIBRARIES)
def test_other_libraries_spans(name):
    model, attributes, expected = OTHER_LIBRARIES[name]
    assert cost_of(model, attributes).total == approx(expected)


@pytest.mark.parametrize("fresh", [12, 5000])
def test_openllmetry_leaves_bedrocks_cache_out_of_the_input_and_the_total(fresh):
    script = Script()
    extra = {"gen_ai.usage.total_tokens": fresh + 100}
    script.model(fresh, 100, 2000, extra=extra, scope="opentelemetry.instrumentation.bedrock")
    assert script.graded().input_tokens == fresh + 2000


def test_old_adk_gives_the_total_as_the_output():
    script = Script()
    usage = {"prompt_token_count": 2000, "candidates_token_count": 80, "total_token_count": 2080}
    extra = {
        "gcp.vertex.agent.llm_request": "{}",
        "gcp.vertex.agent.llm_response": json.dumps({"usage_metadata": usage}),
    }
    script.model(2000, 2080, extra=extra)
    assert script.graded().output_tokens == 80


@pytest.mark.parametrize("has_model_spans", [False, True])
def test_crewais_running_totals_count_once_and_for_as_many_calls_as_there_were(has_model_spans):
    script, scope = Script(), "opentelemetry.instrumentation.crewai"
    with script.agent("crew", {"crewai.crew.token_usage": "total_tokens=13100 successful_requests=8"}, scope=scope):
        for agent, tokens, output in (("a", 3001, 100), ("b", 2000, 100), ("a", 7000, 300), ("a", 10_500, 500)):
            total = {"gen_ai.usage.input_tokens": tokens, "gen_ai.usage.output_tokens": output}
            with script.agent(agent, {"gen_ai.request.model": "gpt-4o", **total}, scope=scope):
                for _ in range(2 * has_model_spans):
                    script.model(None, None, scope=scope)
    graded = script.graded()
    assert (graded.llm_calls, graded.input_tokens, graded.output_tokens) == (8, 12_500, 600)
    assert graded.cost.total == approx(0.03725)


def test_titan_embeddings_are_no_model_calls_and_no_runs():
    script = Script()
    titan = {"gen_ai.operation.name": "text_completion", "gen_ai.provider.name": "aws.bedrock"}
    script.model(1_000_000, 0, model="titan-embed-text-v2:0", extra=titan)
    assert script.run() is None
    script.model()
    graded = script.graded()
    assert (graded.llm_calls, graded.input_tokens, graded.cost.embeddings) == (1, 1000, approx(0.02))


@pytest.mark.parametrize("nested", [True, False])
@pytest.mark.parametrize("tokens", [None, 1_000_000])
def test_embeddings_that_two_libraries_report_are_paid_for_once(nested, tokens):
    script, model = Script(), "text-embedding-3-small"
    theirs = {"openinference.span.kind": "EMBEDDING", "embedding.model_name": model, "llm.token_count.prompt": tokens}
    with script.agent() as agent:
        for _ in range(2):
            with script.below(script.span("embed", theirs, scope="openinference")):
                ours = script.model(1_000_000, None, model=model, extra={"gen_ai.operation.name": "embeddings"})
            ours.parent_id = ours.parent_id if nested else agent.span_id
        script.model()
    assert script.graded().cost.embeddings == approx(0.04)
