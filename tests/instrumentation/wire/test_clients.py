"""Hand-written calls with every HTTP client: the agent gets what it would have, and the call is recorded once."""

import asyncio
import gc
import gzip
import json
import threading
import zlib

import aiohttp
import brotli
import httpx
import pytest
import requests
import urllib3
import zstandard

import tracegrade
from tests.instrumentation.task import records
from tests.instrumentation.wire.http_clients import (
    ASK,
    ASK_STREAM,
    CHUNKS,
    CLIENTS,
    PATH,
    WHOLE,
    model_spans,
    read_on,
    streamed,
)
from tests.support.canned_server import Canned, events
from tracegrade._shared.model_requests import own_traffic

every_client = pytest.mark.parametrize("post", CLIENTS.values(), ids=CLIENTS)


def assert_one_call(spans):
    [run] = records(spans)
    assert (run["llm_calls"], run["output"], run["cost"]["total"]) == (1, "hello", pytest.approx(0.003))
    assert len(model_spans(spans)) == 1


@every_client
def test_a_whole_reply(spans, server, post):
    server.play(WHOLE)
    assert post(server.url + PATH, ASK).body == json.dumps(WHOLE).encode()
    assert_one_call(spans)


@every_client
def test_each_chunk_reaches_the_agent_before_the_next_is_sent(spans, server, post):
    reply, first_was_read = streamed(), threading.Event()
    sent = b"".join(reply.body)
    reply.body.insert(1, first_was_read)
    server.play(reply)
    assert post(server.url + PATH, ASK_STREAM, on_chunk=lambda chunk: first_was_read.set()).body == sent
    assert_one_call(spans)


def test_a_stream_that_ends_with_its_connection_keeps_its_pace(spans, server):
    reply, first_was_read = streamed(chunked=False), threading.Event()
    reply.body.insert(1, first_was_read)
    server.play(reply)
    for _ in requests.post(server.url + PATH, json=ASK_STREAM, stream=True).iter_lines(chunk_size=1):
        first_was_read.set()
    assert_one_call(spans)


def _raw_deflate(data):
    return zlib.compress(data, wbits=-zlib.MAX_WBITS)


ENCODINGS = [
    ("gzip", gzip.compress),
    ("gzip", lambda data: gzip.compress(data[:20]) + gzip.compress(data[20:])),
    ("deflate", zlib.compress),
    ("deflate", _raw_deflate),
    ("br", brotli.compress),
    ("zstd", zstandard.compress),
    ("gzip, br", lambda data: brotli.compress(gzip.compress(data))),
]


@pytest.mark.parametrize(("encoding", "compress"), ENCODINGS)
def test_every_encoding_is_read_and_passed_on_as_it_came(spans, server, encoding, compress):
    packed = compress(b"".join(streamed().body))
    pieces = [packed[at : at + 7] for at in range(0, len(packed), 7)]
    server.play(Canned(pieces, "text/event-stream", headers={"content-encoding": encoding}))
    assert CLIENTS["urllib"](server.url + PATH, ASK_STREAM).body == packed
    assert_one_call(spans)


@pytest.mark.parametrize("name", [name for name in CLIENTS if name != "urllib"])
@pytest.mark.parametrize("asks_for_usage", [True, False])
def test_a_compressed_stream(spans, server, name, asks_for_usage):
    server.play(
        Canned(gzip.compress(b"".join(streamed().body)), "text/event-stream", headers={"content-encoding": "gzip"})
    )
    got = CLIENTS[name](server.url + PATH, ASK_STREAM if asks_for_usage else {**ASK, "stream": True}, on_chunk=read_on)
    assert got.body == b"".join((streamed() if asks_for_usage else events(*CHUNKS, "[DONE]")).body)
    assert_one_call(spans)


def test_a_compressed_request_is_read_and_not_changed(spans, server):
    body = gzip.compress(json.dumps({**ASK, "stream": True}).encode())
    server.play(streamed())
    requests.post(server.url + PATH, data=body, headers={"Content-Encoding": "gzip"})
    assert server.received[0].body == body and records(spans)[0]["input"] == "hi"
    assert_one_call(spans)


def test_a_request_body_that_can_be_read_only_once_is_left_to_the_client(spans, server):
    server.play(WHOLE)
    httpx.post(server.url + PATH, content=iter([json.dumps(ASK).encode()]))
    assert json.loads(server.received[0].body) == ASK
    assert_one_call(spans)


@every_client
@pytest.mark.parametrize("seal", [{"Authorization": "AWS4-HMAC-SHA256 Credential=a, Signature=0f"}, {"Digest": "x"}])
def test_a_signed_request_is_not_asked_for_usage(spans, server, post, seal):
    server.play(events(*CHUNKS, "[DONE]"))
    post(server.url + PATH, {**ASK, "stream": True}, seal)
    assert json.loads(server.received[0].body) == {**ASK, "stream": True}
    assert records(spans)[0]["cost"]["total"] is None


@every_client
def test_a_server_that_refuses_our_addition_gets_the_request_as_written(spans, server, post):
    server.play(Canned({"detail": "extra inputs are not permitted"}, status=422), streamed())
    assert post(server.url + PATH, {**ASK, "stream": True}).body == b"".join(streamed().body)
    assert [b"stream_options" in each.body for each in server.received] == [True, False]
    assert_one_call(spans)


@every_client
def test_a_stream_that_is_closed_early_has_unknown_counts(spans, server, post):
    reply, was_closed = streamed(), threading.Event()
    reply.body.insert(1, was_closed)
    server.play(reply)
    post(server.url + PATH, ASK_STREAM, on_chunk=lambda chunk: True)
    was_closed.set()
    [run] = records(spans)
    assert (run["ok"], run["output"], run["output_tokens"], run["cost"]["total"]) == (True, "hel", None, None)


@every_client
@pytest.mark.parametrize("stream", [True, False])
def test_a_body_that_breaks_raises_what_it_would_have(spans, server, post, stream):
    def error_of_call():
        server.play(events(*CHUNKS, breaks=True) if stream else Canned(b'{"id": ', breaks=True))
        with pytest.raises(Exception) as raised:
            post(server.url + PATH, ASK_STREAM if stream else ASK)
        return raised.type

    with own_traffic():
        untraced = error_of_call()
    assert error_of_call() is untraced
    assert [span.status.is_ok for span in model_spans(spans)] == [False]


@every_client
def test_an_error_status_is_a_failed_call_and_the_programs_next_try_a_retry(spans, server, post):
    complaint = {"error": {"message": "slow down"}}
    server.play(Canned(complaint, status=429), WHOLE)
    refused, _ = tracegrade.agent(lambda: [post(server.url + PATH, ASK) for _ in range(2)])()
    assert (refused.status, json.loads(refused.body)) == (429, complaint)
    assert [span.attributes.get("error.type") for span in model_spans(spans)] == ["429", None]
    assert [(run["ok"], run["retries"], run["cost"]["total"]) for run in records(spans)] == [(True, 1, 0.003)]


@every_client
def test_no_credential_is_recorded(spans, server, post):
    server.play(WHOLE, Canned({"error": {"message": "the key hunter2a is wrong"}}, status=401))
    for _ in range(2):
        post(f"{server.url}{PATH}?key=hunter2b", ASK, {"Authorization": "Bearer hunter2c", "x-api-key": "hunter2a"})
    tracegrade.flush()
    assert len(model_spans(spans)) == 2 and not any("hunter2" in span.to_json() for span in spans)
    assert server.received[0].path.endswith("?key=hunter2b")


def test_no_credential_is_recorded_from_an_error_that_quotes_the_url(spans, server):
    server.play(Canned({}, status=503), Canned({}, status=503))
    with pytest.raises(urllib3.exceptions.MaxRetryError, match="hunter2"):
        retries = urllib3.Retry(1, allowed_methods=None, status_forcelist=[503])
        urllib3.request("POST", f"{server.url}{PATH}?code=hunter2", json=ASK, retries=retries)
    tracegrade.flush()
    assert len(model_spans(spans)) == 1 and not any("hunter2" in span.to_json() for span in spans)


@every_client
def test_other_traffic_leaves_no_span(spans, server, post):
    others = [
        ("/orders", ASK),
        ("/api/chat", {"messages": ASK["messages"]}),
        ("/v1/messages", {"to": "+34", "body": "hi"}),
        ("/surveys/7/responses", {"input": "yes"}),
        ("/chain/invoke", {"input": "hi"}),
    ]
    server.play(*[WHOLE] * len(others))
    assert [post(server.url + path, body).status for path, body in others] == [200] * len(others)
    assert not spans


def test_a_dropped_response_ends_its_call(spans, server):
    server.play(streamed())
    requests.post(server.url + PATH, json=ASK_STREAM, stream=True)
    gc.collect()
    assert [run["output_tokens"] for run in records(spans)] == [None]


def test_a_loop_that_stops_at_the_last_event_has_ended_its_call(spans, server):
    server.play(streamed())
    lines = requests.post(server.url + PATH, json=ASK_STREAM, stream=True).iter_lines()
    while next(lines) != b"data: [DONE]":
        pass
    assert_one_call(spans)


def test_a_session_keeps_its_connection_and_its_cookies(spans, server):
    server.play(Canned(WHOLE, headers={"set-cookie": "lb=7; Path=/"}), streamed(), WHOLE)
    with requests.Session() as session:
        for body in (ASK, ASK_STREAM, ASK):
            session.post(server.url + PATH, json=body)
    assert len({each.port for each in server.received}) == 1 and server.received[2].headers["cookie"] == "lb=7"


def test_urllib3s_own_retries_are_one_call(spans, server):
    server.play(Canned({}, status=503), Canned({}, status=503), WHOLE)
    with requests.Session() as session:
        retries = urllib3.Retry(3, allowed_methods=None, status_forcelist=[503])
        session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retries))
        session.post(server.url + PATH, json=ASK)
    assert_one_call(spans)
    assert records(spans)[0]["retries"] == 2


def test_a_client_that_sends_through_another_makes_one_call(spans, server):
    def through_requests(request):
        answer = requests.post(server.url + PATH, data=request.content)
        return httpx.Response(answer.status_code, content=answer.content, headers=dict(answer.headers))

    server.play(WHOLE)
    httpx.Client(transport=httpx.MockTransport(through_requests)).post("https://api.openai.com" + PATH, json=ASK)
    assert_one_call(spans)


def test_an_event_hook_that_reads_the_body(spans, server):
    server.play(streamed())
    client = httpx.Client(event_hooks={"response": [httpx.Response.read]})
    assert client.post(server.url + PATH, json={**ASK, "stream": True}).content == b"".join(
        events(*CHUNKS, "[DONE]").body
    )
    assert_one_call(spans)


def test_aiohttp_reads_on_after_a_read_has_timed_out(spans, server):
    reply, has_timed_out = streamed(), threading.Event()
    reply.body.insert(0, has_timed_out)
    server.play(reply)

    async def read():
        async with aiohttp.ClientSession(server.url) as session, session.post(PATH, json=ASK_STREAM) as response:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(response.content.readline(), 0.01)
            has_timed_out.set()
            return await response.content.read()

    assert asyncio.run(read()) == b"".join(streamed().body)
    assert_one_call(spans)


@pytest.mark.parametrize("client_type", [httpx.AsyncClient, aiohttp.ClientSession])
def test_a_call_that_is_cancelled_while_its_body_comes_has_failed(spans, server, client_type):
    is_over = threading.Event()
    server.play(Canned([streamed().body[0], is_over], "text/event-stream"))

    async def ask():
        async with client_type() as client, asyncio.timeout(0.2):
            await (await client.post(server.url + PATH, json=ASK_STREAM)).read()

    with pytest.raises(TimeoutError):
        asyncio.run(ask())
    is_over.set()
    assert [span.attributes["error.type"] for span in model_spans(spans)] == ["CancelledError"]
