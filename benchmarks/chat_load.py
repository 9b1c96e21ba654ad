"""Chats as real agents send them: a trace a turn, with the system prompt and the whole history in every model call."""

import json
import random
import string
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, zip_longest
from pathlib import Path

from tracegrade_scorers.config.model import Config
from tracegrade_scorers.model.run import ModelCall, UserMessage
from tracegrade_scorers.model.span import Span
from tracegrade_scorers.reading.assembly.assemble import read_runs
from tracegrade_scorers.reading.files.read import read_traces
from tracegrade_scorers.reading.otlp.protobuf import request_from_spans

SPANS_PER_REQUEST = 128
_RESOURCE = {"service.name": "support-agent", "service.version": "1.4.2"}
_SECOND = 10**9
_COMMON = "the to you and your I a for is of with that have can will in this be please it my on would like"


@dataclass
class Reply:
    text: str = ""
    calls: list[tuple[str, object, str, bool]] = field(default_factory=list)  # tool, arguments, result, failed


@dataclass
class Chat:
    instructions: str
    turns: list[tuple[str, list[Reply]]]  # what the user said, and the model's replies up to its answer


def recorded_chats(files: Sequence[Path]) -> list[Chat]:
    """From files that `tracegrade score` reads. A run that has no system prompt gets the longest of the others."""
    runs = list(read_runs(read_traces(list(files)), Config()))
    usual = max((run.instructions or "" for run in runs), key=len)
    chats = [Chat(run.instructions or usual, []) for run in runs]
    for chat, run in zip(chats, runs, strict=True):
        for step in run.steps:
            if isinstance(step, UserMessage):
                chat.turns.append((step.text, []))
            elif isinstance(step, ModelCall):
                chat.turns[-1][1].append(Reply(step.text or ""))
            elif chat.turns[-1][1]:
                chat.turns[-1][1][-1].calls.append((step.tool, step.arguments, step.result or "", step.ok is False))
    return chats


def made_up_chats(count: int = 390, turns: int | None = None, seed: int = 0) -> list[Chat]:
    """Shaped like tau-bench's: a 6 KB prompt, 7 turns, and a tool call a turn with 600 bytes of JSON as result."""
    rng = random.Random(seed)
    words = _COMMON.split() + ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 9))) for _ in range(5000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    tools = ("get_order", "get_customer", "search_flights", "check_stock", "update_order", "issue_refund")

    def text(size: int) -> str:
        return " ".join(rng.choices(words, cum_weights=weights, k=rng.randint(size // 9, size // 3))) + "."

    def turn() -> tuple[str, list[Reply]]:
        order, replies = f"W{rng.randrange(10**6, 10**7)}", []
        for _ in range(rng.choice([0, 0, 0, 0, 1, 1, 2, 3])):
            items = [{"name": text(40), "price": rng.randrange(10**5) / 100} for _ in range(rng.randint(2, 14))]
            failed = rng.random() < 0.06
            result = "Error: not found" if failed else json.dumps({"order": order, "items": items})
            replies.append(Reply(calls=[(rng.choice(tools), {"order_id": order, "note": text(20)}, result, failed)]))
        return f"{text(110)} {order}", [*replies, Reply(f"{text(320)} {order * (rng.random() < 0.4)}")]

    instructions = " ".join(text(600) for _ in range(10))
    return [Chat(instructions, [turn() for _ in range(turns or rng.randint(2, 13))]) for _ in range(count)]


def text_of(chats: Sequence[Chat]) -> bytes:
    """All that was said, once."""
    said = [*{chat.instructions: None for chat in chats}]
    for request, replies in (turn for chat in chats for turn in chat.turns):
        said.append(request)
        for reply in replies:
            said += [reply.text, *(f"{tool} {json.dumps(given)} {result}" for tool, given, result, _ in reply.calls)]
    return "\n".join(said).encode()


def rounds(chats: Sequence[Chat], seed: int = 0) -> Iterator[list[list[Span]]]:
    """The chats advance together: each round has the next turn, as a trace, of every chat that has one."""
    rng = random.Random(seed)
    for traces in zip_longest(*[_traces(chat, rng) for chat in chats]):
        yield list(filter(None, traces))


def requests_of(traces: Sequence[Sequence[Span]]) -> list[bytes]:
    spans = [span for trace in traces for span in trace]
    starts = range(0, len(spans), SPANS_PER_REQUEST)
    return [request_from_spans(spans[at : at + SPANS_PER_REQUEST]).SerializeToString() for at in starts]


def _traces(chat: Chat, rng: random.Random) -> Iterator[list[Span]]:
    session, user = rng.randbytes(12).hex(), f"u{rng.randrange(10**4)}"
    history = [_said("system", chat.instructions)]
    at = time.time_ns() - 20 * _SECOND * len(chat.turns)
    for request, replies in chat.turns:
        history.append(_said("user", request))
        steps = [step for reply in replies for step in _steps(reply, history, rng)]
        trace_id, root_id, started = rng.randbytes(16).hex(), rng.randbytes(8).hex(), at
        spans = []
        for name, attributes, failed in steps:
            begin, at = at, at + rng.randrange(_SECOND // 10, _SECOND)
            span = Span(trace_id, rng.randbytes(8).hex(), root_id, name, begin, at, attributes, _RESOURCE)
            span.status = "Error" if failed else "Unset"
            spans.append(span)
        agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "support"}
        agent |= {"gen_ai.conversation.id": session, "user.id": user}
        yield [*spans, Span(trace_id, root_id, "", "invoke_agent support", started, at, agent, _RESOURCE)] * bool(spans)
        at += rng.randrange(5 * _SECOND, 15 * _SECOND)


def _steps(reply: Reply, history: list[str], rng: random.Random) -> Iterator[tuple[str, dict[str, str], bool]]:
    """Also adds the reply and its results to the history, which holds each message as JSON."""
    ids = [f"call_{rng.randbytes(12).hex()}" for _ in reply.calls]
    parts: list[dict] = [{"type": "text", "content": reply.text}] if reply.text else []
    for call_id, (tool, arguments, _, _) in zip(ids, reply.calls, strict=True):
        parts.append({"type": "tool_call", "id": call_id, "name": tool, "arguments": arguments})
    prompt, answer = f"[{', '.join(history)}]", json.dumps({"role": "assistant", "parts": parts})
    history.append(answer)
    chat = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.response.model": "gpt-4o-2024-08-06",
        "gen_ai.response.id": f"chatcmpl-{rng.randbytes(14).hex()}",
        "gen_ai.usage.input_tokens": str(len(prompt) // 4),
        "gen_ai.usage.output_tokens": str(len(answer) // 4),
        "gen_ai.input.messages": prompt,
        "gen_ai.output.messages": f"[{answer}]",
    }
    yield "chat gpt-4o", chat, False
    for call_id, (tool, arguments, result, failed) in zip(ids, reply.calls, strict=True):
        call = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool, "gen_ai.tool.call.id": call_id}
        call |= {"gen_ai.tool.call.arguments": json.dumps(arguments), "gen_ai.tool.call.result": result}
        yield f"execute_tool {tool}", call, failed
        shown = {"type": "tool_call_response", "id": call_id, "response": result}
        history.append(json.dumps({"role": "tool", "parts": [shown]}))


def _said(role: str, text: str) -> str:
    return json.dumps({"role": role, "parts": [{"type": "text", "content": text}]})
