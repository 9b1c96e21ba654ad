"""From files and dialects to spans, and from spans to runs."""
