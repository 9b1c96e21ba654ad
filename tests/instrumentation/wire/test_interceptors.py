"""At the door a request can be changed, answered or recorded, and a limit or a replay can stop it."""

import contextlib
import json

import anthropic
import httpx
import openai
import pytest

import tracegrade
from tests.instrumentation.task import records
from tests.instrumentation.wire.http_clients import (
    ASK,
    ASK_STREAM,
    CLIENTS,
    PATH,
    WHOLE,
    model_spans,
    read_on,
    streamed,
)
from tests.instrumentation.wire.test_bedrock import CONVERSE, CONVERSE_EVENTS, bedrock
from tests.support.canned_server import Canned, amazon_events, events
from tracegrade._shared.interception import ToolRefused, guarding
from tracegrade._shared.model_requests import ModelPlan
from tracegrade._shared.protection import Protection
from tracegrade._tracing import model_guards

every_client = pytest.mark.parametrize("post", CLIENTS.values(), ids=CLIENTS)


class Models:
    """What a replay says about model requests, with its recordings in memory."""

    def __init__(self, plan):
        self.plan, self.recordings, self.stops = lambda: plan, {}, []

    def answer(self, request, purpose, masks):
        return self.recordings.get(request)

    def record(self, request, purpose, masks, response):
        self.recordings[request] = response

    def charge(self, model_call):
        pass


@pytest.fixture
def replaying():
    with contextlib.ExitStack() as stack:

        def begin(**plan):
            models = Models(ModelPlan(**plan))
            stack.enter_context(guarding(Protection(), models.stops.append, models))
            return models

        yield begin


@every_client
@pytest.mark.parametrize("request_", [ASK, ASK_STREAM, {**ASK, "stream": True}], ids=["whole", "stream", "no usage"])
def test_a_recording_answers_as_the_provider_did(spans, server, replaying, post, request_):
    cassette, stream = replaying(has_cassettes=True), "stream" in request_
    server.play(streamed() if stream else WHOLE)
    live, recorded = (post(f"{server.url}{PATH}?key=hunter2", request_, on_chunk=stream and read_on) for _ in range(2))
    assert live == recorded and b"hel" in live.body and len(server.received) == 1
    assert [(run["output"], run["cost"]["total"]) for run in records(spans)] == [("hello", 0.003)] * 2
    assert "hunter2" not in repr(cassette.recordings)


def test_a_recording_answers_a_signed_binary_stream(spans, server, replaying):
    replaying(has_cassettes=True)
    server.play(amazon_events(*CONVERSE_EVENTS))
    live, recorded = (list(bedrock(server).converse_stream(**CONVERSE)["stream"]) for _ in range(2))
    assert live == recorded and len(live) == len(CONVERSE_EVENTS) and len(server.received) == 1


def test_a_reply_that_broke_is_not_recorded(spans, server, replaying):
    cassette = replaying(has_cassettes=True)
    server.play(Canned(streamed().body[:1], "text/event-stream", breaks=True))
    with pytest.raises(Exception, match="incomplete"):
        CLIENTS["httpx"](server.url + PATH, ASK_STREAM)
    assert not cassette.recordings


@every_client
def test_the_model_can_be_swapped_in_the_body_or_in_the_path(spans, server, replaying, post):
    replaying(model="smaller")
    server.play({**WHOLE, "model": "smaller"}, {})
    post(server.url + PATH, ASK)
    post(f"{server.url}/v1beta/models/gemini-2.5-pro:generateContent?key=k", {"contents": []})
    assert json.loads(server.received[0].body) == {**ASK, "model": "smaller"}
    assert server.received[1].path == "/v1beta/models/smaller:generateContent?key=k"
    assert [span.attributes["gen_ai.request.model"] for span in model_spans(spans)] == ["smaller"] * 2


def test_a_signed_request_cannot_be_swapped_and_is_not_sent(spans, server, replaying):
    models = replaying(model="smaller")
    with pytest.raises(ToolRefused, match="signed"):
        httpx.post(server.url + PATH, json=ASK, headers={"X-Signature": "abc"}, trust_env=False)
    assert len(models.stops) == 1 and not server.received


def _sdk_calls(server):
    from google import genai

    gemini = genai.Client(api_key="test", http_options={"base_url": server.url, "retry_options": {"attempts": 3}})
    return {
        "openai": lambda: openai.OpenAI(base_url=server.url, api_key="test").chat.completions.create(**ASK),
        "anthropic": lambda: anthropic.Anthropic(base_url=server.url, api_key="t").messages.create(**ASK, max_tokens=9),
        "gemini": lambda: gemini.models.generate_content(model="gemini-2.5-flash", contents="hi"),
        "bedrock": lambda: bedrock(server).converse(**CONVERSE),
    }


@pytest.mark.parametrize("sdk", ["openai", "anthropic", "gemini", "bedrock"])
def test_a_refusal_reaches_the_agent_as_it_is_and_is_not_tried_again(spans, server, monkeypatch, sdk):
    asked = []

    def refuse(*args, **kwargs):
        asked.append(args)
        raise tracegrade.LimitExceeded("no more")

    monkeypatch.setattr(model_guards, "before_model_call", refuse)
    with pytest.raises(tracegrade.LimitExceeded, match="no more"):
        _sdk_calls(server)[sdk]()
    assert len(asked) == 1 and not server.received and not spans


def test_a_limit_counts_a_call_once_whatever_its_retries_and_wrappers(spans, server):
    server.play(Canned({}, status=429), WHOLE, WHOLE, {"data": [], "usage": {"prompt_tokens": 1}})
    client = openai.OpenAI(base_url=server.url, api_key="test")
    with tracegrade.limit(model_calls=2):
        client.chat.completions.create(**ASK)
        with tracegrade.llm_call("gpt-4o"):
            client.chat.completions.create(**ASK)
        CLIENTS["httpx"](f"{server.url}/v1/embeddings", {"model": "text-embedding-3-small", "input": "hi"})
        with pytest.raises(tracegrade.LimitExceeded):
            client.chat.completions.create(**ASK)
    assert len(server.received) == 4


@pytest.mark.parametrize("door_sees_counts", [True, False])
def test_a_call_under_llm_call_is_counted_and_charged_once(spans, server, door_sees_counts):
    server.play(*[WHOLE if door_sees_counts else {**WHOLE, "usage": None}] * 3)
    with pytest.raises(tracegrade.LimitExceeded, match=r"\$0.006 has been spent"), tracegrade.limit(usd=0.005):
        for _ in range(3):
            with tracegrade.llm_call("gpt-4o", messages="hi") as call:
                CLIENTS["requests"](server.url + PATH, ASK)
                call.usage(input_tokens=1000, output_tokens=50)
    assert [(run["llm_calls"], run["cost"]["total"]) for run in records(spans)] == [(1, 0.003)] * 2
    assert sum("gen_ai.usage.input_tokens" in span.attributes for span in spans) == 2


@pytest.fixture
def refusing_refunds(monkeypatch):
    def check_reply(names):
        if "refund" in names:
            raise ToolRefused("refund is protected")

    monkeypatch.setattr(model_guards, "checks_replies", lambda: True)
    monkeypatch.setattr(model_guards, "check_reply", check_reply)


REFUND = {"tool_calls": [{"index": 0, "id": "c1", "function": {"name": "refund", "arguments": "{}"}}]}


@every_client
@pytest.mark.parametrize("ending", ["whole", "streamed", "broken"])
def test_in_a_replay_no_byte_of_a_refused_reply_reaches_the_agent(spans, server, refusing_refunds, post, ending):
    stream = events({"choices": [{"delta": REFUND}]}, breaks=ending == "broken")
    server.play({"choices": [{"message": REFUND}]} if ending == "whole" else stream)
    seen = []
    with pytest.raises(ToolRefused):
        post(server.url + PATH, ASK, on_chunk=seen.append)
    assert not seen and len(model_spans(spans)) == 1


@every_client
def test_in_a_replay_any_other_stream_comes_as_it_was_sent(spans, server, refusing_refunds, post):
    server.play(streamed(), Canned(streamed().body[:1], "text/event-stream", breaks=True))
    assert post(server.url + PATH, ASK_STREAM, on_chunk=read_on).body == b"".join(streamed().body)
    assert "gen_ai.usage.output_tokens" in model_spans(spans)[0].attributes
    seen = []
    with contextlib.suppress(Exception):  # urllib's lines end in silence
        post(server.url + PATH, ASK_STREAM, on_chunk=seen.append)
    assert b"hel" in b"".join(seen) and not model_spans(spans)[1].status.is_ok


def test_in_a_replay_an_sdk_does_not_ask_again_for_a_refused_reply(spans, server, refusing_refunds):
    server.play({"content": [{"type": "tool_use", "id": "t1", "name": "refund", "input": {}}]})
    with pytest.raises(ToolRefused):
        _sdk_calls(server)["anthropic"]()
    assert len(server.received) == 1
