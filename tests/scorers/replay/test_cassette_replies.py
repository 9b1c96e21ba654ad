"""A reply comes out of a cassette as it went in, in every framing, and nothing masked stays in between."""

import base64
import json
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.instrumentation.wire.test_bedrock import CONVERSE_EVENTS
from tests.support.canned_server import amazon_events
from tracegrade._adapters.wire.framing import framing_for
from tracegrade._shared.model_requests import ModelRequest, ModelResponse
from tracegrade_scorers.replay.cassettes import replies, requests
from tracegrade_scorers.replay.cassettes.files import Cassette, Iteration, Recording, read_cassette, write_cassette
from tracegrade_scorers.replay.cassettes.marks import Marker


def sse(documents):
    return "text/event-stream", [f"data: {json.dumps(each)}\n\n".encode() for each in documents]


def amazon(events):
    return "application/vnd.amazon.eventstream", amazon_events(*events).body


def claude(piece):
    return {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": piece}}


def tool_piece(index, piece):
    return {"choices": [{"index": 0, "delta": {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}}]}


STREAMS = {
    "chat": lambda pieces: sse({"choices": [{"delta": {"content": one}, "logprobs": None}]} for one in pieces),
    "interleaved tools": lambda pieces: sse(
        each for one in pieces for each in (tool_piece(0, one), tool_piece(1, "x"))
    ),
    "responses": lambda pieces: sse(
        {"type": "response.output_text.delta", "delta": one, "sequence_number": n} for n, one in enumerate(pieces)
    ),
    "anthropic": lambda pieces: sse(map(claude, pieces)),
    "gemini as a list": lambda pieces: (
        "application/json",
        [json.dumps([{"candidates": [{"content": {"parts": [{"text": one}]}}]} for one in pieces]).encode()],
    ),
    "ollama": lambda pieces: (
        "application/x-ndjson",
        [json.dumps({"message": {"content": one}}).encode() + b"\n" for one in pieces],
    ),
    "converse": lambda pieces: amazon(
        [*CONVERSE_EVENTS, *(("contentBlockDelta", {"contentBlockIndex": 5, "delta": {"text": one}}) for one in pieces)]
    ),
    "invoke": lambda pieces: amazon(
        ("chunk", {"bytes": base64.b64encode(json.dumps(claude(one)).encode()).decode()}) for one in pieces
    ),
}


def documents(content_type, chunks):
    framing = framing_for(content_type)
    return [frame.document for frame in [*framing.feed(b"".join(chunks)), *framing.finish()]]


def through_a_file(content_type, chunks, asked="hi", asked_again="hi"):
    marker = Marker(("pii",), (), "")
    sent, again = (
        requests.as_recorded(ModelRequest("POST", "http://x/chat", json.dumps({"input": text}).encode()), marker)
        for text in (asked, asked_again)
    )
    reply = replies.stored(
        ModelResponse(200, content_type, chunks), marker.for_reply(sent.request.text, sent.values), False
    )
    call = Recording("chat", sent.request, reply, datetime.now(UTC), 1.0)
    write_cassette(Cassette("one", {1: Iteration([call])}), Path("one.json"))
    [read] = read_cassette(Path("one.json")).iterations[1].calls
    assert read.request == again.request
    return replies.response_of(read.reply, again.values, 1.0).chunks


@given(st.sampled_from(list(STREAMS)), st.lists(st.text('aé😀 "\\\n[]{}:', max_size=4), min_size=1, max_size=8))
def test_a_stream_keeps_its_events(name, pieces):
    content_type, chunks = STREAMS[name](pieces)
    assert documents(content_type, through_a_file(content_type, chunks)) == documents(content_type, chunks)


@given(st.sampled_from(list(STREAMS)), st.sets(st.integers(1, 40)))
def test_a_value_is_masked_wherever_the_stream_cuts_it_and_the_new_one_is_put_back(name, cuts):
    text = "Write to ana.garcia@example.com, please."
    content_type, chunks = STREAMS[name]([text[a:b] for a, b in pairwise([0, *sorted(cuts), len(text)])])
    replayed = through_a_file(content_type, chunks, "I am ana.garcia@example.com", "I am bo@example.org")
    stored = Path("one.json").read_text()
    assert "Write to [masked:email:1], please." in stored and "garcia" not in stored
    pieces = replies._pieces(documents(content_type, replayed))
    said = "".join(holder[path[-1]] for path, places, holder in pieces if places[-1:] != (1,))
    assert said.endswith("Write to bo@example.org, please.")


def test_a_password_and_a_number_in_a_tools_arguments_are_masked_and_put_back():
    reply = {"content": [{"input": {"password": 'hun"ter2', "phone": 612345678}}], "created": 1767017104}
    asked = json.dumps({"password": 'hun"ter2', "phone": "612345678"})
    assert json.loads(*through_a_file("application/json", [json.dumps(reply).encode()], asked, asked)) == reply
    assert "ter2" not in Path("one.json").read_text() and "612345678" not in Path("one.json").read_text()


@pytest.mark.parametrize("body", [b"\xff\xfe\x00audio", b"plain text", b""])
def test_a_reply_that_is_no_json_keeps_its_bytes(body):
    assert through_a_file("application/octet-stream", [body]) == [body]


def test_an_error_within_a_stream_is_known_as_one():
    overloaded = sse([claude("an error"), {"type": "error", "error": {"type": "overloaded_error"}}])
    streams = (overloaded, amazon([("throttlingException", {})]), sse([claude("an error")]))
    assert [replies.reports_error(ModelResponse(200, *stream)) for stream in streams] == [True, True, False]
