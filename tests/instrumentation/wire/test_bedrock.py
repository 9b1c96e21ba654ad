"""Bedrock through the real boto3."""

import base64
import functools
import json

import boto3
import botocore.config
import botocore.exceptions
import pytest

import tracegrade
from tests.instrumentation.task import records
from tests.instrumentation.wire.http_clients import model_spans
from tests.support.canned_server import Canned, amazon_events

CLAUDE = "anthropic.claude-sonnet-4-20250514-v1:0"
CONVERSE = {"modelId": CLAUDE, "messages": [{"role": "user", "content": [{"text": "hi"}]}]}
USAGE = {"inputTokens": 900, "outputTokens": 50, "totalTokens": 1050, "cacheReadInputTokens": 100}
CONVERSED = {"output": {"message": {"role": "assistant", "content": [{"text": "hello"}]}}, "usage": USAGE}
CONVERSE_EVENTS = [
    ("messageStart", {"role": "assistant"}),
    ("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"reasoningContent": {"text": "Hm."}}}),
    ("contentBlockDelta", {"contentBlockIndex": 1, "delta": {"text": "hel"}}),
    ("contentBlockDelta", {"contentBlockIndex": 1, "delta": {"text": "lo"}}),
    ("contentBlockStart", {"contentBlockIndex": 2, "start": {"toolUse": {"toolUseId": "t1", "name": "find"}}}),
    ("contentBlockDelta", {"contentBlockIndex": 2, "delta": {"toolUse": {"input": '{"id"'}}}),
    ("contentBlockDelta", {"contentBlockIndex": 2, "delta": {"toolUse": {"input": ": 7}"}}}),
    ("messageStop", {"stopReason": "tool_use"}),
    ("metadata", {"usage": USAGE, "metrics": {"latencyMs": 5}}),
]


@functools.cache
def bedrock(server):
    keys = {"aws_access_key_id": "AKIATEST", "aws_secret_access_key": "hunter2", "region_name": "us-east-1"}
    config = botocore.config.Config(retries={"total_max_attempts": 3, "mode": "standard"}, defaults_mode="legacy")
    return boto3.client("bedrock-runtime", endpoint_url=server.url, config=config, **keys)


@pytest.fixture(autouse=True)
def no_waiting_between_attempts(monkeypatch):
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)


def tokens(run):
    return run["input_tokens"], run["cached_input_tokens"], run["output_tokens"]


def test_botocores_retries_are_one_call(spans, server):
    server.play(Canned({}, status=503), Canned(b'{"out', breaks=True), CONVERSED)
    assert bedrock(server).converse(**CONVERSE)["ResponseMetadata"]["RetryAttempts"] == 2
    [run] = records(spans)
    assert (run["llm_calls"], run["retries"], run["output"], tokens(run)) == (1, 2, "hello", (1000, 100, 50))
    assert run["cost"]["total"] == pytest.approx((900 * 3 + 100 * 0.3 + 50 * 15) / 1e6)
    assert "AKIATEST" not in model_spans(spans)[0].to_json()


def test_when_botocore_gives_up_its_error_is_the_calls(spans, server):
    server.play(*[Canned({"message": "slow"}, status=429, headers={"x-amzn-errortype": "ThrottlingException"})] * 3)
    with pytest.raises(botocore.exceptions.ClientError):
        bedrock(server).converse(**CONVERSE)
    [span] = model_spans(spans)
    assert (span.attributes["error.type"], span.attributes["tracegrade.http.retries"]) == ("ThrottlingException", 2)


@pytest.mark.parametrize("piece", [5, 10_000])
def test_a_converse_stream(spans, server, piece):
    reply = amazon_events(*CONVERSE_EVENTS)
    whole = b"".join(reply.body)
    reply.body = [whole[at : at + piece] for at in range(0, len(whole), piece)]
    server.play(reply)
    assert list(bedrock(server).converse_stream(**CONVERSE)["stream"]) == [dict([each]) for each in CONVERSE_EVENTS]
    [span] = model_spans(spans)
    assert json.loads(span.attributes["gen_ai.output.messages"])[0]["parts"] == [
        {"type": "reasoning", "content": "Hm."},
        {"type": "text", "content": "hello"},
        {"type": "tool_call", "id": "t1", "name": "find", "arguments": {"id": 7}},
    ]
    assert span.attributes["gen_ai.usage.input_tokens"] == 1000


def test_an_exception_in_a_stream_fails_the_call(spans, server):
    server.play(amazon_events(CONVERSE_EVENTS[2], ("modelStreamErrorException", {"message": "broken"})))
    with pytest.raises(botocore.exceptions.EventStreamError):
        list(bedrock(server).converse_stream(**CONVERSE)["stream"])
    assert model_spans(spans)[0].attributes["error.type"] == "modelStreamErrorException"


HEADERS = {"x-amzn-bedrock-input-token-count": "1000", "x-amzn-bedrock-output-token-count": "50"}
METRICS = {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 1000, "outputTokenCount": 50}}
MESSAGES = [{"role": "user", "content": "hi"}]
# The model, its request, its whole reply, and its events.
INVOKED = [
    (
        CLAUDE,
        {"anthropic_version": "bedrock-2023-05-31", "messages": MESSAGES},
        {"content": [{"type": "text", "text": "hello"}], "usage": {"input_tokens": 1000, "output_tokens": 50}},
        [
            {"type": "message_start", "message": {"usage": {"input_tokens": 1000, "output_tokens": 1}}},
            {"type": "content_block_delta", "index": 0, "delta": {"text": "hello"}},
            {"type": "message_stop", **METRICS},
        ],
    ),
    (
        "us.amazon.nova-pro-v1:0",
        {"messages": CONVERSE["messages"]},
        {"output": CONVERSED["output"]},
        [{"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": "hello"}}}, {"metadata": {}, **METRICS}],
    ),
    (
        "amazon.titan-text-express-v1",
        {"inputText": "hi"},
        {"results": [{"outputText": "hello"}]},
        [{"outputText": "hel"}, {"outputText": "lo", **METRICS}],
    ),
    ("meta.llama3-70b-instruct-v1:0", {"prompt": "hi"}, {"generation": "hello"}, [{"generation": "hello", **METRICS}]),
    (
        "arn:aws:bedrock:us-east-1:1:application-inference-profile/x1",
        {"messages": MESSAGES},
        {"choices": [{"message": {"content": "hello"}}]},
        [{"choices": [{"delta": {"content": "hello"}}], **METRICS}],
    ),
]


@pytest.mark.parametrize(("model", "body", "whole", "events"), INVOKED, ids=[each[0] for each in INVOKED])
def test_invoke_model(spans, server, model, body, whole, events):
    chunks = [("chunk", {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}) for event in events]
    server.play(Canned(whole, headers=HEADERS), amazon_events(*chunks))
    request = {"modelId": model, "body": json.dumps(body)}
    assert json.load(bedrock(server).invoke_model(**request)["body"]) == whole
    assert len(list(bedrock(server).invoke_model_with_response_stream(**request)["body"])) == len(events)
    found = [(run["input"], run["output"], run["input_tokens"], run["output_tokens"]) for run in records(spans)]
    assert found == [("hi", "hello", 1000, 50)] * 2
    assert {span.attributes["gen_ai.request.model"] for span in model_spans(spans)} == {model}


def test_titan_embeddings_are_no_model_call_and_make_no_run(spans, server):
    server.play({"embedding": [0.5], "inputTextTokenCount": 8})
    bedrock(server).invoke_model(modelId="amazon.titan-embed-text-v2:0", body='{"inputText": "hi"}')["body"].read()
    tracegrade.flush()
    assert [span.attributes["gen_ai.usage.input_tokens"] for span in spans if "embed" in span.name] == [8]
    assert not records(spans)
