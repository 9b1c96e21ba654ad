"""OTLP, as protobuf and as JSON."""
