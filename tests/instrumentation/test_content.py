"""Masking, cutting, and values that are hard to record."""

import functools
import json
import re
import threading
from datetime import datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

import tracegrade
from tests.instrumentation.task import records
from tracegrade._shared.masking import _LONG_NUMBER, Masker, _has_long_number
from tracegrade._tracing.content import policy

KEY = "sk-proj-" + "a1B2" * 8
JSON = st.recursive(
    st.none() | st.integers() | st.text() | st.sampled_from([KEY, "password=x\\", 'token: "a', "ana@example.com"]),
    lambda inner: st.lists(inner) | st.dictionaries(st.text() | st.just("password"), inner) | inner.map(json.dumps),
    max_leaves=12,
)


@tracegrade.tool
def echo(value, password=None):
    return value


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"use {KEY}.", "use #."),
        ("Authorization: Bearer abc.def-12345", "Authorization: Bearer #"),
        ("Authorization: Basic dXNlcjpwdw==", "Authorization: Basic #"),
        ("postgres://ana:hunter2@db/tax", "postgres://ana:#@db/tax"),
        ("https://x.test/?api_key=abc123&page=2", "https://x.test/?api_key=#&page=2"),
        ("Login(user='ana', password='two words')", "Login(user='ana', password='#')"),
        ("DB_PASSWORD=hunter2 next", "DB_PASSWORD=# next"),
        ('cut short: {"accessToken": "abc', 'cut short: {"accessToken": "#'),
        ('{"a":{"client_secret":["x"],"X-Api-Key":5}}', '{"a":{"client_secret":"#","X-Api-Key":"#"}}'),
        (json.dumps({"a": f"line\n{KEY}"}), '{"a":"line\\n#"}'),
        ("AKIA" + "A" * 16, "#"),
        ("ghp_" + "a" * 36, "#"),
        ("eyJhbGciOiJIUzI1.eyJzdWIiOiIx.c2ln", "#"),
        ("-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY----- rest", "# rest"),
    ],
)
def test_secrets_are_masked(text, expected):
    masked = Masker().mask(text)
    assert masked == expected.replace("#", "[masked:secret]")
    assert Masker().mask(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        '{"max_tokens": 5, "next_page_token": "abc", "secretary": "Ana", "key": "b", "passengers": 2}',
        "the bearer certificate is a task-management-requirements matter",
        "invoice 2026-01-15, 1234.56 EUR, order 1234567890123, at 1766645217",
        "0af76519-16cd-43dd-8448-eb211c80319c",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert Masker(["pii"]).mask(text) == text


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("email", "ana.ruiz+tax@example.co.uk"),
        ("phone", "+34 612 345 678"),
        ("phone", "612345678"),
        ("phone", "(415) 555-0132"),
        ("card", "4111 1111 1111 1111"),
        ("iban", "ES91 2100 0418 4502 0005 1332"),
        ("dni", "12345678Z"),
        ("dni", "X1234567L"),
    ],
)
def test_personal_data_is_masked_on_request(kind, text):
    assert Masker().mask(text) == text
    for rule in (kind, "PII"):
        assert Masker([rule]).mask(f"it is {text}.") == f"it is [masked:{kind}]."


def test_custom_rules_and_numbers_keep_json_valid():
    masked = Masker(["card", re.compile(r"CASE-\d+")]).mask('{"card": 4111111111111111, "note": "CASE-12"}')
    assert json.loads(masked) == {"card": "[masked:card]", "note": "[masked:custom]"}
    with pytest.raises(tracegrade.TracegradeError, match="emial"):
        Masker(["emial"])


@given(JSON)
def test_masked_json_is_json_without_the_secret(value):
    masked = Masker(["pii"]).mask(json.dumps(value))
    json.loads(masked)
    assert KEY not in masked


def test_repeats_are_told_apart_behind_a_mask(spans):
    @tracegrade.agent
    def run():
        for password in ("first-one", "second-one", "first-one"):
            echo(1, password=password)

    run()
    assert records(spans)[0]["repeated_calls"] == 1
    assert not any("first-one" in span.to_json() for span in spans)


def test_errors_and_other_libraries_spans_are_masked(spans):
    @tracegrade.tool
    def fail():
        raise ValueError(f"bad key {KEY}")

    with pytest.raises(ValueError, match=KEY), trace.get_tracer("other").start_as_current_span("call") as span:
        span.set_attributes({"http.request.header.authorization": ["abc123"], "input.value": KEY, "odd": "\ud800"})
        fail()
    sent = encode_spans(spans).SerializeToString()
    assert b"bad key [masked:secret]" in sent and KEY.encode() not in sent and b"abc123" not in sent


def test_a_cut_is_marked_keeps_the_shape_and_splits_no_secret(spans):
    policy.limit = 200
    for padding in range(100, 200, 5):
        echo("x" * padding + f" {KEY} " + "y" * 500, password="p")
    for span in spans:
        assert "[cut " in json.loads(span.attributes["gen_ai.tool.call.arguments"])["value"]
        assert "[cut " in span.attributes["gen_ai.tool.call.result"]
        assert "sk-" not in span.to_json()
    assert len({span.attributes["tracegrade.tool.result_digest"] for span in spans}) == len(spans)


class Hostile:
    def __repr__(self):
        raise RuntimeError("no repr")

    def __getattr__(self, name):
        raise RuntimeError("no attributes")


def cyclic():
    loop = {}
    loop["self"] = [loop, loop]
    return loop


def deep():
    value = []
    for _ in range(5000):
        value = [value]
    return value


HARD_VALUES = {
    "huge text": lambda: "x" * 5_000_000,
    "huge list": lambda: list(range(200_000)),
    "cyclic": cyclic,
    "deep": deep,
    "deep text": lambda: "[" * 900 + '"token"' + "]" * 900,
    "binary": lambda: bytes(range(256)) * 1000,
    "surrogate": lambda: "caf\udce9",
    "surrogate key": lambda: {"\ud800": 1, (1, 2): {3}},
    "big integer": lambda: 10**5000,
    "not a number": lambda: float("nan"),
    "raising repr": Hostile,
    "lock": threading.Lock,
}


@pytest.mark.parametrize("kind", HARD_VALUES)
def test_no_value_breaks_the_agent_or_the_batch(spans, kind):
    value = HARD_VALUES[kind]()
    with tracegrade.context(session="s", extra=value):
        assert tracegrade.agent(lambda question: echo(question))(value) is value
    assert len(encode_spans(spans).SerializeToString()) < 200_000
    assert [action["tool"] for action in records(spans)[0]["actions"]] == ["echo"]
    assert "gen_ai.tool.call.result" in spans[0].attributes and "tracegrade.output" in spans[1].attributes


class Artifact:
    def __str__(self):
        return "BK-1042"


@pytest.mark.parametrize(
    ("value", "recorded"),
    [(Artifact(), "BK-1042"), (datetime(2026, 1, 2), '"2026-01-02T00:00:00"'), (Decimal("1.50"), '"1.50"')],
    ids=["own text", "time", "decimal"],
)
def test_a_result_with_no_json_form_is_recorded_as_the_model_reads_it(spans, value, recorded):
    assert echo(value) is value
    assert spans[0].attributes["gen_ai.tool.call.result"] == recorded


def book(desk, room, nights=1):
    return room


@pytest.mark.parametrize(
    ("wrapper", "given", "recorded"),
    [
        (lambda desk, params: book(desk, **params), ("d", {"room": "R-1"}), {"desk": "d", "room": "R-1"}),
        (lambda desk, p: book(desk, **p["values"]), ("d", {"values": {"room": "R-1"}}), {"desk": "d", "room": "R-1"}),
        (lambda room, nights: book("d", room, nights), ("R-1", 2), {"room": "R-1", "nights": 2}),
        (lambda a, b: book(a, b), ("d", {"floor": 2}), {"desk": "d", "room": {"floor": 2}}),
        (lambda *args: book(*args), ("d", {"room": 2}), {"desk": "d", "room": {"room": 2}}),
    ],
    ids=["packed", "packed under a key", "one supplied", "renamed", "passed on"],
)
def test_arguments_are_named_through_a_decorator_that_is_called_differently(spans, wrapper, given, recorded):
    tracegrade.tool(functools.wraps(book)(wrapper))(*given)
    assert json.loads(spans[0].attributes["gen_ai.tool.call.arguments"]) == recorded


def test_an_iterator_is_not_used_up(spans):
    assert list(echo(iter([1, 2]))) == [1, 2]


@given(st.text("0123456789 .()-+a", max_size=24))
def test_the_quick_look_for_a_long_number_misses_none(text):
    assert _has_long_number(text) or not _LONG_NUMBER.search(text)
