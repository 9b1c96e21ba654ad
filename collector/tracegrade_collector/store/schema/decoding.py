"""The schema with which the engine decodes OTLP protobuf. Its field names are those of the table `span_inbox`."""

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
