"""Runs and tool calls of agent frameworks: a record for each, the table of them, and the doors that they describe."""
