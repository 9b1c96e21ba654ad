"""What the door makes of each provider's requests and replies."""

import itertools
import json

import httpx
import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry import trace

import tracegrade
from tests.instrumentation.task import records
from tests.instrumentation.wire.http_clients import ASK, CHUNKS, CLIENTS, PATH, USAGE, WHOLE, model_spans, streamed
from tests.support.canned_server import Canned, amazon_events, events, lines
from tracegrade._adapters.wire.formats.anthropic import AnthropicMessages
from tracegrade._adapters.wire.formats.bedrock import Converse
from tracegrade._adapters.wire.formats.gemini import GenerateContent
from tracegrade._adapters.wire.formats.openai_chat import Chat
from tracegrade._adapters.wire.formats.openai_responses import Responses
from tracegrade._adapters.wire.framing import framing_for
from tracegrade._shared.providers import provider_at
from tracegrade_scorers.checks.judge.client import JudgeClient
from tracegrade_scorers.config.model import Config

post = CLIENTS["httpx"]
FIND = {"name": "find", "arguments": {"id": 7}}
OLLAMA_END = {"model": "llama3.1", "done": True, "prompt_eval_count": 1000, "eval_count": 50}
BILLED = {"billed_units": {"input_tokens": 1000, "output_tokens": 50}, "tokens": {"input_tokens": 1800}}
GEMINI = [
    {"candidates": [{"content": {"parts": [{"text": "hel"}]}}]},
    {
        "candidates": [{"content": {"parts": [{"text": "lo"}, {"functionCall": {"name": "find", "args": {"id": 7}}}]}}],
        "usageMetadata": {"promptTokenCount": 1000, "candidatesTokenCount": 50},
    },
]
CHAT_CALL = {"choices": [{"delta": {"tool_calls": [{"index": 0, "id": "c", "function": FIND}]}}]}
V1_CALLS = {"tool_calls": [{"name": "find", "parameters": {"id": 7}}]}
REPLIES = {
    "ollama": ("/api/chat", ASK, {**OLLAMA_END, "message": {"content": "hello", "tool_calls": [{"function": FIND}]}}),
    "ollama streamed": (
        "/api/chat",
        ASK,
        lines(
            {"message": {"content": "hel"}},
            {"message": {"content": "lo", "tool_calls": [{"function": FIND}]}},
            {**OLLAMA_END, "message": {"content": ""}},
        ),
    ),
    "cohere streamed": (
        "/v2/chat",
        ASK,
        events(
            {"type": "message-start", "id": "m1", "delta": {"message": {"content": [], "tool_calls": []}}},
            {"type": "content-delta", "index": 0, "delta": {"message": {"content": {"text": "hello"}}}},
            {
                "type": "tool-call-start",
                "index": 0,
                "delta": {"message": {"tool_calls": {"id": "c", "function": {"name": "find", "arguments": ""}}}},
            },
            {
                "type": "tool-call-delta",
                "index": 0,
                "delta": {"message": {"tool_calls": {"function": {"arguments": '{"id": 7}'}}}},
            },
            {"type": "message-end", "delta": {"finish_reason": "TOOL_CALL", "usage": BILLED}},
        ),
    ),
    "cohere v1": ("/v1/chat", {"model": "command-r", "message": "hi"}, {"text": "hello", **V1_CALLS, "meta": BILLED}),
    "cohere v1 streamed": (
        "/v1/chat",
        {"model": "command-r", "message": "hi"},
        lines(
            {"event_type": "text-generation", "text": "hello"},
            {"event_type": "tool-calls-generation", **V1_CALLS},
            {"event_type": "stream-end", "response": {"text": "hello", **V1_CALLS, "meta": BILLED}},
            content_type="application/stream+json",
        ),
    ),
    "groq streamed": ("/openai" + PATH, ASK, events(*CHUNKS, {**CHAT_CALL, "x_groq": {"usage": USAGE}})),
    "azure": (
        "/openai/deployments/prod/chat/completions?api-version=1",
        {"messages": ASK["messages"]},
        events(*CHUNKS, {**CHAT_CALL, "usage": USAGE}),
    ),
    "events sent as plain text": (
        PATH,
        ASK,
        Canned(events(*CHUNKS, {**CHAT_CALL, "usage": USAGE}, "[DONE]").body, "text/plain"),
    ),
    "gemini's list": (
        "/v1beta/models/gemini-2.5-flash:streamGenerateContent",
        {"contents": [{"parts": [{"text": "hi"}]}]},
        Canned(json.dumps(GEMINI).encode()),
    ),
    "claude on vertex": (
        "/v1/projects/p/locations/l/publishers/anthropic/models/claude-sonnet-4@20250514:rawPredict",
        {"anthropic_version": "vertex-2023-10-16", "messages": ASK["messages"]},
        {
            "content": [{"type": "text", "text": "hello"}, {"type": "tool_use", "name": "find", "input": {"id": 7}}],
            "usage": {"input_tokens": 1000, "output_tokens": 50},
        },
    ),
}


@pytest.mark.parametrize("name", REPLIES)
def test_a_reply_with_text_and_a_tool_call(spans, server, name):
    path, request, reply = REPLIES[name]
    server.play(reply)
    post(server.url + path, request)
    [attributes] = [span.attributes for span in model_spans(spans)]
    text, call = json.loads(attributes["gen_ai.output.messages"])[0]["parts"]
    assert (text["content"], call["name"], call["arguments"]) == ("hello", "find", {"id": 7})
    assert (attributes["gen_ai.usage.input_tokens"], attributes["gen_ai.usage.output_tokens"]) == (1000, 50)
    assert '"content":"hi"' in attributes["gen_ai.input.messages"] and attributes["gen_ai.request.model"]


@pytest.mark.parametrize(
    ("path", "request_", "reply"),
    [
        ("/api/embed", {"model": "e", "input": "hi"}, {"prompt_eval_count": 8}),
        ("/v2/embed", {"model": "e", "texts": ["hi"]}, {"meta": {"billed_units": {"input_tokens": 8}}}),
        ("/v1beta/models/e:embedContent", {"content": {}}, {"usageMetadata": {"promptTokenCount": 8}}),
    ],
)
def test_embeddings(spans, server, path, request_, reply):
    server.play(reply)
    post(server.url + path, request_)
    assert [(span.name, span.attributes["gen_ai.usage.input_tokens"]) for span in spans] == [("embeddings e", 8)]


STREAMS = [
    streamed(),
    lines(*CHUNKS),
    amazon_events(("a", {"b": "é"}), ("c", {})),
    Canned([json.dumps(WHOLE).encode()]),
]


@given(st.sampled_from(STREAMS), st.sets(st.integers(0, 300)))
def test_a_body_reads_alike_however_it_is_cut(reply, cuts):
    def documents(chunks):
        framing = framing_for(reply.content_type)
        frames = [frame for chunk in chunks for frame in framing.feed(chunk)] + framing.finish()
        return [frame.document for frame in frames if isinstance(frame.document, dict)]

    whole, cuts = b"".join(reply.body), [0, *sorted(cuts), None]
    assert documents(whole[start:end] for start, end in itertools.pairwise(cuts)) == documents(reply.body) != []


@pytest.mark.parametrize(
    "reply",
    [
        Canned(b"<html>a proxy's page</html>", "text/html"),
        Canned(b"not gzip", headers={"content-encoding": "gzip"}),
        Canned(b"?", headers={"content-encoding": "something-new"}),
        Canned([b"\0" * 40], "application/vnd.amazon.eventstream"),
    ],
)
def test_a_reply_that_cannot_be_read_reaches_the_agent_and_has_no_cost(spans, server, reply):
    server.play(reply)
    assert CLIENTS["urllib"](server.url + PATH, ASK).body in (reply.body, reply.body[0])
    assert [run["cost"]["total"] for run in records(spans)] == [None]


def at_openai(path, status=200, **request):
    answer = httpx.MockTransport(lambda request: httpx.Response(status, json=WHOLE))
    httpx.Client(transport=answer).post(f"https://api.openai.com{path}", **(request or {"json": ASK}))


@pytest.mark.parametrize("request_", [{"json": {"model": "tts-1"}}, {"files": {"file": b"RIFF"}}])
def test_a_request_to_a_provider_that_cannot_be_read_makes_the_cost_unknown(spans, request_):
    tracegrade.agent(lambda: (at_openai(PATH), at_openai("/v1/audio/something", **request_)))()
    [run] = records(spans)
    assert (run["llm_calls"], run["input_tokens"], run["cost"]["total"], run["cost"]["priced"]) == (
        1,
        1000,
        None,
        0.003,
    )
    assert "api.openai.com/v1/audio/something" in run["cost"]["unknown_reason"]


def test_a_run_of_nothing_but_such_a_request_is_still_a_run(spans, server):
    server.play({"id": "b1"})
    client = openai.OpenAI(base_url=server.url, api_key="test")
    client.batches.create(completion_window="24h", endpoint=PATH, input_file_id="f1")
    assert [(run["llm_calls"], run["cost"]["total"], run["cost"]["unpriced_calls"]) for run in records(spans)] == [
        (0, None, 1)
    ]


def test_what_is_free_or_was_refused_or_is_described_by_llm_call_leaves_the_cost_known(spans):
    @tracegrade.agent
    def agent():
        for path in ("/v1/traces/ingest", "/v1/files", "/v1/responses/input_tokens", "/v1/moderations"):
            at_openai(path)
        at_openai("/v1/videos", status=400)
        with tracegrade.llm_call("gpt-4o") as call:
            at_openai("/v1/something/new")
            call.usage(input_tokens=1000, output_tokens=50)

    agent()
    assert [(run["llm_calls"], run["cost"]["total"]) for run in records(spans)] == [(1, 0.003)]


@pytest.mark.parametrize(
    ("host", "provider"),
    [
        ("acme.openai.azure.com", "azure.ai.openai"),
        ("europe-west4-aiplatform.googleapis.com", "gcp.vertex_ai"),
        ("bedrock-runtime.eu-west-1.amazonaws.com", "aws.bedrock"),
        ("vpce-1.bedrock-runtime.us-east-1.vpce.amazonaws.com", "aws.bedrock"),
        ("eu.api.openai.com", "openai"),
        ("sqs.us-east-1.amazonaws.com", None),
        ("api.openai.com.example.org", None),
        ("oauth2.googleapis.com", None),
    ],
)
def test_a_provider_is_known_by_its_host(host, provider):
    assert provider_at(host) == provider


def test_a_call_under_another_instrumentors_span_counts_once(spans, server):
    theirs = {"openinference.span.kind": "LLM", "llm.model_name": "gpt-4o", "llm.token_count.prompt": 1000}
    server.play(WHOLE)
    with trace.get_tracer("openinference.instrumentation.openai").start_as_current_span("Chat", attributes=theirs):
        post(server.url + PATH, ASK)
    assert [(run["llm_calls"], run["input_tokens"], run["cost"]["total"]) for run in records(spans)] == [
        (1, 1000, 0.003)
    ]


def test_the_judges_calls_are_not_the_agents(spans, server):
    server.play(WHOLE)
    judge = JudgeClient(Config.model_validate({"judge": {"model": "gpt-4o", "base_url": f"{server.url}/v1"}}))
    with tracegrade.limit(model_calls=0):
        assert judge.reply("Judge it.", ASK["messages"]) == "hello"
    assert not spans


OWN = {"type": "function", "name": "find"}
HOSTED = [
    (Chat, {"tools": [{"type": "function", "function": {}}], "web_search_options": {}}, ["web_search"]),
    (
        Responses,
        {
            "tools": [
                OWN,
                {"type": "web_search_preview_2025_03_11"},
                {"type": "computer_use_preview"},
                {"type": "shell"},
            ]
        },
        ["web_search"],
    ),
    (
        Responses,
        {"tools": [{"type": "shell", "environment": {"type": "container_auto"}}, {"type": "image_generation"}]},
        ["shell", "image_generation"],
    ),
    (
        Responses,
        {"tools": [{"type": "mcp", "server_label": "stripe", "allowed_tools": {"tool_names": ["refund"]}}]},
        ["mcp", "stripe", "refund"],
    ),
    (
        AnthropicMessages,
        {
            "tools": [
                {"name": "find"},
                {"type": "bash_20250124"},
                {"type": "web_search_20250305", "name": "web_search"},
            ],
            "mcp_servers": [{"name": "stripe", "tool_configuration": {"allowed_tools": ["refund"]}}],
        },
        ["mcp", "stripe", "refund", "web_search"],
    ),
    (
        GenerateContent,
        {"tools": [{"functionDeclarations": []}, {"googleSearch": {}, "code_execution": {}}]},
        ["google_search", "web_search", "code_execution"],
    ),
    (
        Converse,
        {"toolConfig": {"tools": [{"toolSpec": {}}, {"systemTool": {"name": "nova_grounding"}}]}},
        ["nova_grounding"],
    ),
]


@pytest.mark.parametrize(("api", "request_", "names"), HOSTED)
def test_the_tools_that_a_provider_would_run_itself(api, request_, names):
    assert api().hosted_tools(request_) == names


def test_the_tools_that_a_reply_asks_the_agent_to_run():
    responses, chat = Responses(), Chat()
    items = [
        {"type": "web_search_call", "id": "w"},
        {"type": "shell_call", "call_id": "hosted"},
        {"type": "shell_call_output", "call_id": "hosted"},
        {"type": "apply_patch_call", "call_id": "a"},
        {"type": "function_call", "call_id": "f", "name": "find"},
    ]
    responses.read({"output": items})
    responses.read({"type": "response.output_item.added", "item": {"type": "computer_call", "call_id": "c"}})
    chat.read({"choices": [{"index": 1, "message": {"tool_calls": [{"function": FIND}]}}]})
    assert (responses.asked_tools(), chat.asked_tools()) == (["apply_patch", "find", "computer"], ["find"])
