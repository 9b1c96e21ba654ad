"""Runs and tool calls of agent frameworks, one module for each."""
