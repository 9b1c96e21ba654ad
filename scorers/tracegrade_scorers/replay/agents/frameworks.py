"""Lets a framework's own agent object be replayed as it is. Each conversation keeps its transcript, tool calls too."""

import asyncio
import sys
import threading
from collections.abc import Callable
from importlib import import_module
from typing import Any

from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.replay.agents.base import answer_text

History = list[dict[str, Any]]


def replayable(agent: object) -> object:
    """A function, or a class to instantiate per conversation, if `agent` is a known framework's. Else `agent`."""
    for module, name, adapt in (
        ("langgraph.pregel", "Pregel", _langgraph),
        ("agents", "Agent", _openai_agents),
        ("pydantic_ai.agent", "AbstractAgent", _pydantic_ai),
        ("google.adk.agents.base_agent", "BaseAgent", _adk),
        ("agent_framework._agents", "BaseAgent", _agent_framework),
        ("semantic_kernel.agents.agent", "Agent", _semantic_kernel),
        ("haystack.components.agents.agent", "Agent", _haystack),
        ("llama_index.core.agent.workflow.base_agent", "BaseWorkflowAgent", _llama_index),
        ("llama_index.core.agent.workflow.multi_agent_workflow", "AgentWorkflow", _llama_index),
        ("crewai.crew", "Crew", _crew),
        ("crewai.agent.core", "Agent", _crewai_agent),
        ("dspy.primitives.module", "Module", _dspy),
        ("strands.agent.agent", "Agent", _strands),
        ("smolagents.agents", "MultiStepAgent", _smolagents),
        ("autogen_agentchat.agents", "BaseChatAgent", _autogen),
        ("autogen_agentchat.teams", "BaseGroupChat", _autogen),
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


def _adk(agent: Any) -> type:
    runners, events, types = map(import_module, ("google.adk.runners", "google.adk.events", "google.genai.types"))

    def content(role: str, text: str) -> object:
        return types.Content(role="user" if role == "user" else "model", parts=[types.Part(text=text)])

    class Conversation:
        runner: Any = None

        async def run(self, message: str, history: History, session_id: str) -> str:
            where = {"user_id": "replay", "session_id": session_id}
            if self.runner is None:
                self.runner = runners.InMemoryRunner(agent)
                sessions = self.runner.session_service
                session = await sessions.create_session(app_name=self.runner.app_name, **where)
                for role, text in _texts(history):
                    author = "user" if role == "user" else agent.name
                    await sessions.append_event(session, events.Event(author=author, content=content(role, text)))
            answer = ""
            async for event in self.runner.run_async(new_message=content("user", message), **where):
                if event.is_final_response() and event.content:
                    answer = (
                        "".join(part.text or "" for part in event.content.parts or () if not part.thought) or answer
                    )
            return answer

    return Conversation


def _agent_framework(agent: Any) -> type:
    make_message = sys.modules["agent_framework"].Message

    class Conversation:
        session: Any = None

        async def run(self, message: str, history: History) -> object:
            said = [*([] if self.session else _texts(history)), ("user", message)]
            self.session = self.session or agent.create_session()
            response = await agent.run([make_message(role, [text]) for role, text in said], session=self.session)
            return response.messages[-1].text if response.messages else ""

    return Conversation


def _semantic_kernel(agent: Any) -> type:
    make_message = import_module("semantic_kernel.contents").ChatMessageContent

    class Conversation:
        thread: Any = None

        async def run(self, message: str, history: History) -> object:
            said = [*(_texts(history) if self.thread is None else []), ("user", message)]
            messages = [make_message(role=role, content=text) for role, text in said]
            response = await agent.get_response(messages=messages, thread=self.thread)
            self.thread = response.thread
            return response.message.content

    return Conversation


def _haystack(agent: Any) -> type:
    kind = import_module("haystack.dataclasses").ChatMessage

    class Conversation:
        kept: list[Any] | None = None

        def run(self, message: str, history: History) -> object:
            earlier = self.kept or [getattr(kind, f"from_{role}")(text) for role, text in _texts(history)]
            result = agent.run(messages=[*earlier, kind.from_user(message)])
            # The agent puts its system prompt first each time.
            self.kept = result["messages"][1:] if agent.system_prompt else result["messages"]
            return result["last_message"].text

    return Conversation


def _llama_index(agent: Any) -> type:
    make_message, make_context = import_module("llama_index.core.llms").ChatMessage, import_module("workflows").Context

    class Conversation:
        state: Any = None

        async def run(self, message: str, history: History) -> object:
            earlier = [] if self.state else [make_message(role=role, content=text) for role, text in _texts(history)]
            self.state = self.state or make_context(agent)
            return (await agent.run(message, chat_history=earlier or None, ctx=self.state)).response.content

    return Conversation


def _crew(crew: Any) -> Callable[[str], object]:
    names = sorted(crew.fetch_inputs())
    if len(names) != 1:
        raise TracegradeError(
            f"the crew's tasks and agents have {len(names)} inputs, so it is not clear where the user's message goes. "
            "Name a function that takes the message and calls kickoff."
        )
    return lambda message: crew.copy().kickoff(inputs={names[0]: message}).raw


def _crewai_agent(agent: Any) -> Callable[[str, History], object]:
    return lambda message, history: agent.copy().kickoff([*history, {"role": "user", "content": message}]).raw


def _dspy(module: Any) -> object:
    signature = getattr(module, "signature", None)
    if signature is None:
        return module  # the program's own, whose `forward` takes the message
    field, output = next(iter(signature.input_fields)), list(signature.output_fields)[-1]
    return lambda message: module(**{field: message})[output]


def _strands(agent: Any) -> type:
    turn, first = threading.Lock(), list(agent.messages)

    class Conversation:
        kept: list[Any] | None = None

        def run(self, message: str, history: History) -> str:
            given = [{"role": role, "content": [{"text": text}]} for role, text in _texts(history)]
            with turn:  # the agent holds one conversation at a time
                agent.messages = self.kept = self.kept or [*first, *given]
                answer = str(agent(message)).strip()
                self.kept = agent.messages
            return answer

    return Conversation


def _smolagents(agent: Any) -> type:
    turn = threading.Lock()

    class Conversation:
        steps: list[Any] | None = None

        def run(self, message: str, history: History) -> object:
            is_first = self.steps is None
            told = "".join(f"{role}: {text}\n" for role, text in _texts(history)) if is_first else ""
            with turn:  # the agent holds one conversation at a time
                agent.memory.steps = self.steps or []
                answer = agent.run(f"{told}user: {message}" if told else message, reset=is_first)
                self.steps = agent.memory.steps
            return answer

    return Conversation


def _autogen(agent: Any) -> type:
    """An agent or a team."""
    make_message = import_module("autogen_agentchat.messages").TextMessage
    turn = threading.Lock()
    first: list[object] = []

    class Conversation:
        state: object = None

        async def run(self, message: str, history: History) -> object:
            said = [*([] if self.state else _texts(history)), ("user", message)]
            # The agent holds one conversation at a time. This wait can be cancelled, and works on any event loop.
            while not turn.acquire(blocking=False):
                await asyncio.sleep(0.005)
            try:
                first[:] = first or [await agent.save_state()]
                await agent.load_state(self.state or first[0])
                result = await agent.run(task=[make_message(content=text, source=role) for role, text in said])
                self.state = await agent.save_state()
            finally:
                turn.release()
            return result.messages[-1].content

    return Conversation


def _texts(history: History) -> list[tuple[str, str]]:
    return [(said.get("role", "user"), answer_text(said.get("content"))) for said in history]
