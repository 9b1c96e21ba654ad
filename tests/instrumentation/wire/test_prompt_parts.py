"""The model door records what signals need besides the messages."""

import json

import httpx
import pytest

from tests.instrumentation.task import records
from tests.instrumentation.wire.http_clients import ASK, PATH, WHOLE, model_spans
from tests.support.canned_server import Canned
from tracegrade._adapters.wire.formats.prompt_parts import tool_definitions
from tracegrade._tracing.content import policy

NAMED, SCHEMA = {"name": "find", "description": "The default case is CS-55120"}, {"type": "object"}
TOOLS = [{"type": "function", "function": {**NAMED, "parameters": SCHEMA}}]


@pytest.mark.parametrize(
    "request_",
    [
        {"tools": TOOLS},
        {"tools": [{"type": "mcp", "authorization": "secret"}, {"type": "function", **NAMED, "parameters": SCHEMA}]},
        {"tools": [{**NAMED, "input_schema": SCHEMA}]},
        {"tools": {"functionDeclarations": [{**NAMED, "parameters": SCHEMA}]}},
        {"toolConfig": {"tools": [{"toolSpec": {**NAMED, "inputSchema": SCHEMA}}]}},
    ],
)
def test_each_provider_s_definitions_take_one_form(request_):
    assert list(tool_definitions(request_)) == [{"type": "function", **NAMED, "parameters": SCHEMA}]


def answered(server, words, finish_reason="stop", **request):
    choice = {"index": 0, "finish_reason": finish_reason, "message": {"role": "assistant", "content": words}}
    server.play(Canned({**WHOLE, "choices": [choice]}))
    httpx.post(server.url + PATH, json={**ASK, **request}).raise_for_status()


@pytest.mark.parametrize(
    ("words", "more", "signals", "unchecked"),
    [
        ("Your case is CS-55120.", {}, ["ungrounded_id"], []),
        ("Your case is CS-55120.", {"tools": TOOLS}, [], []),
        ("Your case is CS-55120.", {"conversation": "conv_1"}, [], ["ungrounded_id"]),
        ("Your case is", {"finish_reason": "length"}, ["cut_off"], []),
        ("", {}, ["gave_up"], []),
    ],
)
def test_signals_of_a_real_request(spans, server, words, more, signals, unchecked):
    answered(server, words, **more)
    [record] = records(spans)
    assert ([signal["name"] for signal in record["signals"]], record["unchecked_signals"]) == (signals, unchecked)


@pytest.mark.parametrize("name", ["max_tokens", "max_completion_tokens", "max_output_tokens"])
def test_the_limit_on_output_is_recorded_under_each_of_its_names(spans, server, name):
    answered(server, "Hello.", **{name: 77})
    assert model_spans(spans)[0].attributes["gen_ai.request.max_tokens"] == 77


def test_definitions_are_content(spans, server, monkeypatch):
    monkeypatch.setattr(policy, "capture", False)
    answered(server, "", tools=TOOLS)
    assert "CS-55120" not in json.dumps(dict(model_spans(spans)[0].attributes))
    assert records(spans)[0]["signals"] == []


def test_embeddings_before_the_first_model_call_belong_to_its_run(spans, server):
    for _ in range(2):
        server.play(Canned({"model": "text-embedding-3-small", "usage": {"prompt_tokens": 1000}}))
        httpx.post(server.url + "/v1/embeddings", json={"model": "text-embedding-3-small", "input": "a question"})
        answered(server, "An answer for you.")
    runs = [(record["llm_calls"], record["cost"]["embeddings"], bool(record["input"])) for record in records(spans)]
    assert runs == [(1, pytest.approx(0.00002), True)] * 2
