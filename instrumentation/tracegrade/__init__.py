"""Trace an agent's model and tool calls."""
