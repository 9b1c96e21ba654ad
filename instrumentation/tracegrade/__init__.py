"""Trace an agent's model and tool calls."""

from tracegrade._api.agent import agent
from tracegrade._api.context import context, current_trace_id
from tracegrade._api.init import flush, init
from tracegrade._api.limit import limit
from tracegrade._api.llm_call import llm_call
from tracegrade._api.score import human_intervention, score
from tracegrade._api.tool import tool, wrap_tools
from tracegrade._shared.errors import LimitExceeded, TracegradeError

__all__ = [
    "LimitExceeded",
    "TracegradeError",
    "agent",
    "context",
    "current_trace_id",
    "flush",
    "human_intervention",
    "init",
    "limit",
    "llm_call",
    "score",
    "tool",
    "wrap_tools",
]
