"""Trace an agent's model and tool calls."""

from tracegrade._agents import agent
from tracegrade._context import context, current_trace_id
from tracegrade._errors import TracegradeError
from tracegrade._model_calls import llm_call
from tracegrade._setup import flush, init
from tracegrade._tools import tool, wrap_tools
from tracegrade._verdicts import human_intervention, score

__all__ = [
    "TracegradeError",
    "agent",
    "context",
    "current_trace_id",
    "flush",
    "human_intervention",
    "init",
    "llm_call",
    "score",
    "tool",
    "wrap_tools",
]
