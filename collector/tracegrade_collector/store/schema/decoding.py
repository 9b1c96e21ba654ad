"""How the engine decodes OTLP protobuf into `span_rows` by itself."""

PROTOBUF_MESSAGE = "Batch"
# Concatenated export requests are one request. `at` is ours: the arrival stamp.
PROTOBUF_SCHEMA = """syntax = "proto2";
message Batch { repeated Resource resources = 1; optional int64 at = 15; }
message Resource { optional Attributes resource = 1; repeated Scope scopes = 2; }
message Attributes { repeated Pair attributes = 1; }
message Scope { optional Library scope = 1; repeated Span spans = 2; }
message Library { optional string name = 1; optional string version = 2; }
message Span {
  optional bytes trace = 1; optional bytes id = 2; optional string state = 3; optional bytes parent = 4;
  optional string name = 5; optional int32 kind = 6; optional fixed64 t0 = 7; optional fixed64 t1 = 8;
  repeated Pair attributes = 9; repeated Event events = 11; repeated Link links = 13; optional Status status = 15;
  optional fixed32 flags = 16;
}
message Event { optional fixed64 t = 1; optional string name = 2; repeated Pair attributes = 3; }
message Link {
  optional bytes trace = 1; optional bytes id = 2; optional string state = 3; repeated Pair attributes = 4;
}
message Status { optional string message = 2; optional int32 code = 3; }
message Pair { optional string k = 1; optional Value v = 2; }
message Value {
  optional string s = 1; optional bool b = 2; optional int64 i = 3; optional double d = 4; optional List a = 5;
}
message List { repeated Scalar v = 1; }
message Scalar { optional string s = 1; optional bool b = 2; optional int64 i = 3; optional double d = 4; }
"""

_SCALAR = "s Nullable(String), b Nullable(Bool), i Nullable(Int64), d Nullable(Float64)"
_PAIRS = f"Array(Tuple(k String, v Tuple({_SCALAR}, a Tuple(v Array(Tuple({_SCALAR}))))))"
_INBOX = f"""CREATE TABLE IF NOT EXISTS span_inbox (
    resources Array(Tuple(
        resource Tuple(attributes {_PAIRS}),
        scopes Array(Tuple(
            scope Tuple(name String, version String),
            spans Array(Tuple(
                trace String, id String, state String, parent String, name String, kind Int32, t0 UInt64, t1 UInt64,
                attributes {_PAIRS},
                events Array(Tuple(t UInt64, name String, attributes {_PAIRS})),
                links Array(Tuple(trace String, id String, state String, attributes {_PAIRS})),
                status Tuple(message String, code Int32), flags UInt32)))))),
    at Int64) ENGINE = Null"""


def _map(pairs: str) -> str:
    """Must spell values as `attribute_text` does."""
    item = "coalesce(if(e.s IS NULL, NULL, toJSONString(e.s)), toString(e.i), toString(e.b), toJSONString(e.d), 'null')"
    items = f"if(empty(v.a.v), '', concat('[', arrayStringConcat(arrayMap(e -> {item}, v.a.v), ','), ']'))"
    text = f"assumeNotNull(coalesce(v.s, toString(v.i), toString(v.d), toString(v.b), {items}))"
    return f"mapFromArrays({pairs}.k, arrayMap(v -> {text}, {pairs}.v))"


def _nanoseconds(value: str) -> str:
    return f"toInt64(least({value}, 9223372036854775807))"


# A subquery for each level: with one ARRAY JOIN after another, older servers copy a scope into each of its spans.
_DECODE = f"""CREATE MATERIALIZED VIEW IF NOT EXISTS span_inbox_decode TO span_rows AS
    WITH {_nanoseconds("s.t0")} AS started
    SELECT fromUnixTimestamp64Nano(started, 'UTC') AS Timestamp,
        lower(hex(s.trace)) AS TraceId, lower(hex(s.id)) AS SpanId, lower(hex(s.parent)) AS ParentSpanId,
        s.state AS TraceState, s.name AS SpanName,
        transform(s.kind, [1, 2, 3, 4, 5], ['Internal', 'Server', 'Client', 'Producer', 'Consumer'], 'Unspecified')
            AS SpanKind,
        ResourceAttributes['service.name'] AS ServiceName, ResourceAttributes,
        ScopeName, ScopeVersion,
        {_map("s.attributes")} AS SpanAttributes,
        toUInt64(greatest({_nanoseconds("s.t1")} - started, 0)) AS Duration,
        transform(s.status.code, [1, 2], ['Ok', 'Error'], 'Unset') AS StatusCode, s.status.message AS StatusMessage,
        arrayMap(t -> fromUnixTimestamp64Nano({_nanoseconds("t")}, 'UTC'), s.events.t) AS `Events.Timestamp`,
        s.events.name AS `Events.Name`,
        arrayMap(x -> {_map("x.attributes")}, s.events) AS `Events.Attributes`,
        arrayMap(x -> lower(hex(x)), s.links.trace) AS `Links.TraceId`,
        arrayMap(x -> lower(hex(x)), s.links.id) AS `Links.SpanId`,
        s.links.state AS `Links.TraceState`,
        arrayMap(x -> {_map("x.attributes")}, s.links) AS `Links.Attributes`,
        bitAnd(s.flags, 768) = 768 AS RemoteParent,
        fromUnixTimestamp64Milli(at, 'UTC') AS ArrivedAt,
        toUInt32(intDiv(started, 10000000000)) AS Slot
    FROM (
        SELECT at, ResourceAttributes, c.scope.name AS ScopeName, c.scope.version AS ScopeVersion,
            arrayJoin(c.spans) AS s
        FROM (
            SELECT at, {_map("r.resource.attributes")} AS ResourceAttributes, arrayJoin(r.scopes) AS c
            FROM (SELECT at, arrayJoin(resources) AS r FROM span_inbox)
        )
    )"""

FIRST = [_INBOX, _DECODE]
