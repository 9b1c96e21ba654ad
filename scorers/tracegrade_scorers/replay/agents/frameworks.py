"""Lets a framework's own agent object be replayed as it is. Each conversation keeps its transcript, tool calls too."""

import sys
from importlib import import_module
from typing import Any

from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.replay.agents.base import answer_text

History = list[dict[str, Any]]


def replayable(agent: object) -> object:
    """A class to make anew for each conversation, if `agent` belongs to a known framework. Otherwise `agent`."""
    for module, name, adapt in (
        ("langgraph.pregel", "Pregel", _langgraph),
        ("agents", "Agent", _openai_agents),
        ("pydantic_ai.agent", "AbstractAgent", _pydantic_ai),
    ):
        kind = getattr(sys.modules.get(module), name, None)
        # A program may have a package of its own called `agents`.
        is_theirs = module != "agents" or "agents.run_context" in sys.modules
        if isinstance(kind, type) and is_theirs and isinstance(agent, kind):
            return adapt(agent)
    return agent


def _langgraph(graph: Any) -> type:
    if "messages" not in graph.channels:
        raise TracegradeError("the graph's state has no 'messages'. Name a function that gives it the user's message.")

    class Conversation:
        unsaved: list[Any] | None = None

        async def run(self, message: str, history: History, session_id: str) -> str:
            messages = [*(history if self.unsaved is None else self.unsaved), {"role": "user", "content": message}]
            state = await graph.ainvoke({"messages": messages}, {"configurable": {"thread_id": session_id}})
            self.unsaved = [] if graph.checkpointer else state["messages"]
            return answer_text({"messages": state["messages"]})

    return Conversation


def _openai_agents(first: Any) -> type:
    runner = sys.modules["agents"].Runner

    class Conversation:
        last: Any = None

        async def run(self, message: str, history: History) -> object:
            agent, items = (self.last.last_agent, self.last.to_input_list()) if self.last else (first, history)
            self.last = await runner.run(agent, [*items, {"role": "user", "content": message}])
            return self.last

    return Conversation


def _pydantic_ai(agent: Any) -> type:
    class Conversation:
        last: Any = None

        async def run(self, message: str, history: History) -> object:
            earlier = self.last.all_messages() if self.last else await _pydantic_history(agent, history)
            self.last = await agent.run(message, message_history=earlier)
            return self.last

    return Conversation


async def _pydantic_history(agent: Any, history: History) -> list[Any]:
    """Given a history, Pydantic AI takes it to begin with the system prompt, and does not add that."""
    if not history:
        return []
    kinds = import_module("pydantic_ai.messages")
    prompt = await agent.system_prompt_parts()
    messages = [kinds.ModelRequest(prompt)] if prompt else []
    for said in history:
        role, text = said.get("role"), answer_text(said.get("content"))
        if role == "assistant":
            messages.append(kinds.ModelResponse([kinds.TextPart(text)]))
        else:
            part = kinds.SystemPromptPart if role == "system" else kinds.UserPromptPart
            messages.append(kinds.ModelRequest([part(text)]))
    return messages
