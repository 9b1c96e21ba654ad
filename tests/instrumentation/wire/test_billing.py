"""What each provider bills, through its real SDK. Every expected amount is worked out from the list's rates."""

import re

import anthropic
import httpx2
import openai
import pytest
from google import genai
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from pytest import approx

import tracegrade
from tests.instrumentation.task import records, records_of_requests
from tests.instrumentation.wire.test_bedrock import CONVERSE, CONVERSED, bedrock
from tests.support.canned_server import Canned, events
from tracegrade._shared.errors import LimitExceeded
from tracegrade._tracing.content import policy
from tracegrade_collector.ingest.masking import TaggingMasker, _mask_pairs
from tracegrade_scorers.config.collector import Masking

HI = [{"role": "user", "content": "hi"}]
SAID = {"type": "message", "id": "m", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
EMBEDDED = {"data": [{"index": 0, "embedding": [0.5]}], "usage": {"prompt_tokens": 20_000, "total_tokens": 20_000}}


def in_november(spans):
    """List prices change with the date."""
    request = encode_spans(spans)
    shift = 1_794_700_000 * 10**9 - spans[0].start_time
    for span in request.resource_spans[0].scope_spans[0].spans:
        span.start_time_unix_nano += shift
        span.end_time_unix_nano += shift
    return request


def openai_client(server, base_url=None):
    """With `base_url`, the SDK believes that it calls that host, and its transport takes the request to `server`."""

    class ToLoopback(httpx2.HTTPTransport):
        def handle_request(self, request):
            request.url = httpx2.URL(server.url + request.url.path)
            return super().handle_request(request)

    http = httpx2.Client(transport=ToLoopback(verify=False), trust_env=False)
    return openai.OpenAI(api_key="k", base_url=base_url or f"{server.url}/v1", http_client=http, max_retries=0)


def completion(model, tokens=10_000, output=1000, reply=None, **usage):
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "Done."}}
    counts = {"prompt_tokens": tokens, "completion_tokens": output, "total_tokens": tokens + output}
    return {"id": "c", "model": model, "choices": [choice], "usage": counts | usage, **(reply or {})}


def response(*output, model="gpt-5", tokens=10_000, **more):
    usage = tokens and {"input_tokens": tokens, "output_tokens": 1000, "total_tokens": tokens + 1000}
    return {"id": "resp_1", "model": model, "status": "completed", "output": [*output, SAID], "usage": usage, **more}


def chat(model, at=None, asked=None, **options):
    def call(server):
        server.play(completion(model, **options))
        openai_client(server, at).chat.completions.create(model=model, messages=HI, **(asked or {}))

    return call


def responses(*output, **more):
    def call(server):
        server.play(response(*output, **more))
        openai_client(server).responses.create(model="gpt-5", input="hi")

    return call


def claude(model="claude-sonnet-4-6", streamed=False, **more):
    usage = {"input_tokens": 10_000, "output_tokens": 1000, **more}
    message = {"id": "m", "type": "message", "role": "assistant", "model": model, "content": [], "usage": usage}
    start = {"type": "message_start", "message": message | {"usage": {"input_tokens": 10_000, "output_tokens": 1}}}
    end = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage}

    def call(server):
        server.play(events(start, end, {"type": "message_stop"}) if streamed else message)
        client = anthropic.Anthropic(api_key="k", base_url=server.url)
        list(client.beta.messages.create(model=model, max_tokens=9, messages=HI, stream=streamed))

    return call


def google(server):
    return genai.Client(api_key="k", http_options={"base_url": server.url})


def gemini(model, searches=None, **usage):
    candidate = {"content": {"parts": [{"text": "Done."}]}, "groundingMetadata": {"webSearchQueries": searches}}
    counts = {"promptTokenCount": 10_000, "candidatesTokenCount": 1000, **usage}

    def call(server):
        server.play({"modelVersion": model, "candidates": [candidate], "usageMetadata": counts})
        with google(server) as client:
            client.models.generate_content(model=model, contents="hi")

    return call


INTERACTION = {
    "id": "i1",
    "status": "completed",
    "model": "gemini-2.5-flash",
    "usage": {
        "total_input_tokens": 10_000,
        "total_output_tokens": 400,
        "total_thought_tokens": 600,
        "input_tokens_by_modality": [{"modality": "audio", "tokens": 4000}, {"modality": "text", "tokens": 6000}],
    },
}


def interaction(server):
    server.play(INTERACTION | {"steps": [{"type": "model_output", "content": [{"type": "text", "text": "Done."}]}]})
    with google(server) as client:
        client.interactions.create(model="gemini-2.5-flash", input="hi")


def compact(server):
    old_call = {"type": "function_call", "call_id": "c", "name": "pay", "arguments": "{}"}
    server.play({"id": "r", "object": "response.compaction", "output": [old_call], "usage": response()["usage"]})
    openai_client(server).responses.compact(model="gpt-5", input="hi")


def converse(server):
    details = {"cacheWriteInputTokens": 40_000, "cacheDetails": [{"ttl": "1h", "inputTokens": 40_000}]}
    server.play(CONVERSED | {"usage": {"inputTokens": 10_000, "outputTokens": 1000, "totalTokens": 51_000, **details}})
    bedrock(server).converse(**CONVERSE | {"modelId": "global.anthropic.claude-haiku-4-5-20251001-v1:0"})


def search(kind="search", id="ws"):
    return {"type": "web_search_call", "id": id, "status": "completed", "action": {"type": kind}}


def iteration(kind, tokens, output, **more):
    return {"type": kind, "input_tokens": tokens, "output_tokens": output, **more}


COMPACTED = [iteration("compaction", 195_000, 3000), iteration("message", 10_000, 1000)]
ADVISED = [iteration("message", 10_000, 1000), iteration("advisor_message", 2000, 400, model="claude-opus-4-8")]
ONE_HOUR = {"cache_creation_input_tokens": 40_000, "cache_creation": {"ephemeral_1h_input_tokens": 30_000}}
AUDIO = {"prompt_tokens_details": {"audio_tokens": 8000}, "completion_tokens_details": {"audio_tokens": 900}}
IMAGE = [{"modality": "IMAGE", "tokenCount": 900}]
OPENROUTER, TOGETHER = "https://openrouter.ai/api/v1", "https://api.together.ai/v1"
# In millionths of a dollar. Unless said otherwise a call has 10,000 tokens in and 1,000 out.
BILLS = {
    # Together the two are above 200,000 tokens, where this model's rates rise. Neither is by itself.
    "compaction": (claude("claude-sonnet-4-5", iterations=COMPACTED), 205_000 * 3 + 4000 * 15),
    "compaction, streamed": (claude(streamed=True, iterations=COMPACTED), 205_000 * 3 + 4000 * 15),
    "an advisor": (claude(iterations=ADVISED), 45_000 + 2000 * 5 + 400 * 25),
    "Gemini's thinking": (chat("gemini-2.5-flash", total_tokens=14_000), 3000 + 4000 * 2.5),
    "Grok's thinking": (
        chat(
            "grok-3-mini",
            "https://api.x.ai/v1",
            total_tokens=14_000,
            completion_tokens_details={"reasoning_tokens": 3000},
        ),
        3000 + 4000 * 0.5,
    ),
    "priority": (chat("gpt-5", reply={"service_tier": "priority"}), 45_000),
    "flex": (responses(service_tier="flex"), 11_250),
    "a tier that only the request names": (chat("gpt-5", asked={"service_tier": "flex"}), 11_250),
    "a tier that was not granted": (
        chat("gpt-5", asked={"service_tier": "priority"}, reply={"service_tier": "default"}),
        22_500,
    ),
    "fast mode": (claude("claude-opus-4-8", speed="fast", service_tier="standard"), 150_000),
    "a one-hour cache write": (claude(**ONE_HOUR), 45_000 + 30_000 * 6 + 10_000 * 3.75),
    "one on Bedrock": (converse, 15_000 + 40_000 * 2),
    "one through LiteLLM's proxy": (
        chat(
            "claude-sonnet-4-6",
            tokens=50_000,
            prompt_tokens_details={
                "cache_creation_tokens": 40_000,
                "cache_creation_token_details": {"ephemeral_1h_input_tokens": 40_000},
            },
        ),
        45_000 + 40_000 * 6,
    ),
    "image output": (gemini("gemini-3-pro-image-preview", candidatesTokensDetails=IMAGE), 21_200 + 900 * 120),
    "audio": (chat("gpt-audio", **AUDIO), 2000 * 2.5 + 8000 * 32 + 100 * 10 + 900 * 64),
    "Anthropic's searches": (claude(server_tool_use={"web_search_requests": 5, "web_fetch_requests": 2}), 95_000),
    "OpenAI's searches": (responses(search(), search(id="b"), search("open_page", "c")), 22_500 + 20_000),
    "those that OpenAI counts": (responses(search(), tool_usage={"web_search": {"num_requests": 0}}), 22_500),
    "Gemini's, by the query": (gemini("gemini-3-flash-preview", ["a", "b"]), 8000 + 2 * 14_000),
    "Gemini's, by the prompt": (gemini("gemini-2.5-pro", ["a", "b"]), 22_500 + 35_000),
    "responses.compact": (compact, 22_500),
    "an interaction": (interaction, 6000 * 0.3 + 4000 * 1 + 1000 * 2.5),
    "Together": (chat("openai/gpt-oss-120b", TOGETHER), 1500 + 600),
    "OpenRouter's bill": (chat("openai/gpt-5", OPENROUTER, cost=0.2, prompt_tokens_details={"cached_tokens": 0}), 2e5),
    "with the user's own key": (
        chat("openai/gpt-5", OPENROUTER, cost=0.01, is_byok=True, cost_details={"upstream_inference_cost": 0.2}),
        210_000,
    ),
    "xAI's bill": (chat("grok-4", "https://api.x.ai/v1", cost_in_usd_ticks=612_345_670), 61_234.567),
    "Groq's timings": (
        chat(
            "openai/gpt-oss-120b", "https://api.groq.com/openai/v1", reply={"service_tier": "on_demand"}, queue_time=2
        ),
        1500 + 600,
    ),
}
UNKNOWN = {
    "gpt-oss-120b$": chat("gpt-oss-120b"),
    "mistral-small$": chat("mistral-small", reply={"system_fingerprint": "fp_ollama"}),
    "devstral-small$": chat("devstral-small", "http://localhost:11434/v1"),
    "gpt-5 at the tier scale": chat("gpt-5", reply={"service_tier": "scale"}),
    "claude-sonnet-4-6 at the tier us": claude(inference_geo="us"),
    "the audio_input tokens of gpt-4o-audio-preview": chat("gpt-4o-audio-preview", **AUDIO),
    "code_interpreter with gpt-5": responses({"type": "code_interpreter_call", "id": "c", "status": "completed"}),
    "web_search with gpt-4o-search-preview": chat("gpt-4o-search-preview"),
    "teleport with claude": claude(server_tool_use={"teleport_requests": 1}),
    "prompt_audio_seconds with": chat("mistral-small-latest", prompt_audio_seconds=30),
}


@pytest.mark.parametrize("name", BILLS)
def test_the_cost_is_what_is_billed_even_without_content_and_masked(name, spans, server):
    call, millionths = BILLS[name]
    policy.capture = False
    call(server)
    request = in_november(spans)
    masker = TaggingMasker(Masking(rules=["pii"], patterns=[r"\d{3,}(?![\w-])"]), "key")
    for span in request.resource_spans[0].scope_spans[0].spans:
        _mask_pairs(span.attributes, masker)
    [record] = records_of_requests([request])
    cost = record["cost"]
    assert (record["llm_calls"], cost["unknown_reason"], cost["total"]) == (1, None, approx(millionths / 1e6))
    assert cost["total"] == approx(cost["input"] + cost["output"])
    assert not any(action["status"] == "pending" for action in record["actions"])


@pytest.mark.parametrize("cause", UNKNOWN)
def test_what_is_billed_and_has_no_price_makes_the_total_unknown(cause, spans, server):
    UNKNOWN[cause](server)
    [record] = records(spans)
    assert record["cost"]["total"] is None
    assert re.match(f"no price is known for {cause}", record["cost"]["unknown_reason"])


def test_the_span_has_the_conventions_counts_and_no_text_from_the_usage(spans, server):
    chat("gpt-audio", note="the user said hello", **AUDIO)(server)
    attributes = spans[0].attributes
    assert [attributes[f"gen_ai.usage.audio.{side}_tokens"] for side in ("input", "output")] == [8000, 900]
    assert "audio_tokens" in attributes["tracegrade.usage.whole"] and "hello" not in str(attributes)


def test_embeddings_and_hosted_tools_are_part_of_the_input_cost_and_of_no_count(spans, server):
    @tracegrade.agent
    def answer():
        server.play(EMBEDDED)
        openai_client(server).embeddings.create(model="text-embedding-3-large", input="hi")
        responses(search())(server)

    answer()
    [record] = records(spans)
    assert (record["llm_calls"], record["input_tokens"]) == (1, 10_000)
    parts = [record["cost"][part] for part in ("embeddings", "hosted_tools", "input", "total")]
    assert parts == approx([0.0026, 0.01, 0.0251, 0.0351])
    assert record["agents"][0]["cost"] == approx(0.0351)


def test_a_limit_counts_embeddings(spans, server):
    server.play(*[EMBEDDED] * 3)
    with pytest.raises(LimitExceeded, match=r"0\.0052 has been spent"), tracegrade.limit(usd=0.005):
        for _ in range(3):
            openai_client(server).embeddings.create(model="text-embedding-3-large", input="hi")
    assert len(server.received) == 2


def test_a_limit_counts_embeddings_that_the_program_declares(spans):
    with pytest.raises(LimitExceeded, match="has been spent"), tracegrade.limit(usd=0.1):
        for _ in range(2):
            with tracegrade.llm_call("text-embedding-3-large") as call:
                call.usage(input_tokens=1_000_000)


QUEUED = response(tokens=None, status="queued") | {"output": []}


@pytest.mark.parametrize("marked", [True, False])
def test_a_background_response_is_one_call_however_often_it_is_fetched(marked, spans, server):
    client = openai_client(server)
    server.play(QUEUED, QUEUED, Canned({}, status=500), response(), response())

    def research():
        client.responses.create(model="gpt-5", input="hi", background=True)
        client.responses.retrieve("resp_1")
        with pytest.raises(openai.InternalServerError):
            client.responses.retrieve("resp_1")
        client.responses.retrieve("resp_1")
        return client.responses.retrieve("resp_1").output_text

    with tracegrade.limit(usd=0.02):
        (tracegrade.agent(research) if marked else research)()
        with pytest.raises(LimitExceeded, match="has been spent"):
            client.responses.create(model="gpt-5", input="more")
    [record] = records(spans)
    assert (record["llm_calls"], record["retries"], record["output"]) == (1, 0, "Done.")
    assert record["cost"]["total"] == approx(0.0225)


def test_a_background_response_belongs_to_the_run_that_asked_for_it(spans, server):
    client = openai_client(server)
    server.play(QUEUED, response())
    tracegrade.agent(name="asks")(lambda: client.responses.create(model="gpt-5", input="hi", background=True))()
    assert records(spans)[0]["cost"]["unknown_reason"] == "no token usage was recorded for gpt-5"
    tracegrade.agent(name="fetches")(lambda: client.responses.retrieve("resp_1"))()
    assert [(record["agent"], record["cost"]["total"]) for record in records(spans)] == [("asks", approx(0.0225))]


def test_a_loop_of_interactions_is_one_run(spans, server):
    call = {"type": "function_call", "id": "c1", "name": "find", "arguments": {}}
    result = {"type": "function_result", "call_id": "c1", "name": "find", "result": "found"}
    searched = [
        {"type": "google_search_call", "id": "s", "arguments": {"queries": ["a"]}},
        {"type": "google_search_result", "call_id": "s", "result": []},
        {"type": "model_output", "content": [{"type": "text", "text": "Done."}]},
    ]
    server.play(
        events(
            {"event_type": "step.start", "index": 0, "step": call},
            {"event_type": "step.delta", "index": 0, "delta": {"type": "arguments_delta", "arguments": '{"id": 7}'}},
            {"event_type": "interaction.completed", "interaction": INTERACTION | {"status": "requires_action"}},
        ),
        {"id": "i2", "status": "in_progress"},
        INTERACTION | {"id": "i2", "steps": [result, *searched]},
    )
    with google(server) as client:
        list(client.interactions.create(model="gemini-2.5-flash", input="hi", stream=True))
        client.interactions.create(model="gemini-2.5-flash", input=[result], background=True)
        client.interactions.get("i2")
    [record] = records_of_requests([in_november(spans)])
    actions = [(action["tool"], action["arguments"], action["ok"]) for action in record["actions"]]
    assert actions == [("find", {"id": 7}, True), ("google_search", {"queries": ["a"]}, True)]
    assert (record["llm_calls"], record["input"], record["output"]) == (2, "hi", "Done.")
    assert (record["cost"]["total"], record["cost"]["hosted_tools"]) == approx((2 * 0.0083 + 0.035, 0.035))


@pytest.mark.filterwarnings("ignore:Model .* is deprecated")
def test_a_frameworks_own_span_gets_the_whole_usage(spans, server):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    server.play(completion("gpt-5", reply={"service_tier": "priority", "object": "chat.completion", "created": 1}))
    Agent(OpenAIChatModel("gpt-5", provider=OpenAIProvider(base_url=server.url, api_key="k"))).run_sync("hi")
    assert [record["cost"]["total"] for record in records(spans)] == approx([0.045])
