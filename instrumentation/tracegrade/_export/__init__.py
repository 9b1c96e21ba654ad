"""Takes ended spans to the collector."""
