"""The collector: OTLP in, scored runs out. Its commands and routes are public; its modules are not."""
