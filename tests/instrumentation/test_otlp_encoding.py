"""Our encoding of spans against OpenTelemetry's own."""

import itertools
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans as stock_encoding
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider

from tracegrade._shared.otlp_encoding import encode_spans

TEXT = st.text(max_size=6)
SCALARS = (TEXT, st.booleans(), st.integers(-(2**63), 2**63 - 1), st.floats())
ATTRIBUTES = st.dictionaries(
    st.text(min_size=1, max_size=4), st.one_of(*SCALARS, *(st.lists(kind, max_size=3) for kind in SCALARS)), max_size=5
)
CONTEXTS = st.builds(
    trace.SpanContext,
    st.integers(1, 2**128 - 1),
    st.integers(1, 2**64 - 1),
    st.booleans(),
    st.just(trace.TraceFlags(1)),
    st.sampled_from([trace.TraceState(), trace.TraceState([("a", "1"), ("b", "2")])]),
)
LIMITS = SpanLimits(max_attributes=3, max_events=1, max_links=1)
NUMBERS = itertools.count(1)
IDS = SimpleNamespace(
    generate_span_id=NUMBERS.__next__, generate_trace_id=NUMBERS.__next__, is_trace_id_random=lambda: False
)
TRACERS = [
    TracerProvider(None, resource, False, id_generator=IDS, span_limits=LIMITS).get_tracer(*scope)
    for resource in (Resource({}), Resource({"service.name": "a"}, "https://example.com/1"))
    for scope in (("one",), ("two", "2.0", "https://example.com/2", {"level": 1}))
]


@st.composite
def spans(draw):
    parent = draw(st.none() | CONTEXTS.map(trace.NonRecordingSpan).map(trace.set_span_in_context))
    links = draw(st.lists(st.builds(trace.Link, CONTEXTS, ATTRIBUTES), max_size=2))
    tracer, kind = draw(st.sampled_from(TRACERS)), draw(st.sampled_from(trace.SpanKind))
    span = tracer.start_span(draw(TEXT), parent, kind, draw(ATTRIBUTES), links)
    for name, attributes in draw(st.lists(st.tuples(TEXT, ATTRIBUTES), max_size=2)):
        span.add_event(name, attributes)
    code = draw(st.sampled_from(trace.StatusCode))
    span.set_status(code, draw(TEXT) if code is trace.StatusCode.ERROR else None)
    span.end()
    return span


@given(st.lists(spans(), max_size=4))
def test_the_bytes_are_those_of_the_stock_exporter(batch):
    assert encode_spans(batch).SerializeToString() == stock_encoding(batch).SerializeToString()


def test_values_that_protobuf_cannot_hold_cost_no_span():
    span = TRACERS[0].start_span("cut \ud83d", attributes={"text": "cut \ud83d", "huge": 2**70})
    span.end()
    [encoded] = encode_spans([span]).resource_spans[0].scope_spans[0].spans
    assert [encoded.name, *(each.value.string_value for each in encoded.attributes)] == ["cut ?", "cut ?", str(2**70)]
