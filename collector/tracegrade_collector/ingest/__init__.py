"""The OTLP receivers, and the writer that stores what they accept."""
