"""Read runs from spans, score them, and replay golden suites."""
