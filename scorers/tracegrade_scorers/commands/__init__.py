"""Commands that need no collector."""
