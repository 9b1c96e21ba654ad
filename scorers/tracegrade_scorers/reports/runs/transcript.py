"""A run or a conversation as people read it: what was asked, each call with its content and cost, and the answer."""

from collections.abc import Iterator, Sequence
from typing import Literal, NotRequired

from typing_extensions import TypedDict

from tracegrade._shared.messages import Message
from tracegrade._shared.values import as_text
from tracegrade_scorers.model.graded import Graded, GradedStep
from tracegrade_scorers.model.run import Action, ModelCall, UserMessage
from tracegrade_scorers.model.span import Trace
from tracegrade_scorers.reading.assembly.model_calls import Exchange, exchanges_in
from tracegrade_scorers.reading.assembly.tree import build_tree
from tracegrade_scorers.text import common_start


class PromptMessage(TypedDict):
    role: str
    text: str


class Step(TypedDict):
    """`text` is the user's message, the model's reply, the tool's result or the answer. Null: it was not recorded."""

    kind: Literal["user", "model", "tool", "answer"]
    turn: int
    text: str | None
    name: NotRequired[str]  # of the model or the tool
    ok: NotRequired[bool | None]
    error: NotRequired[str | None]
    arguments: NotRequired[str | None]
    parallel: NotRequired[bool]  # one reply asked for this call and the one before it
    prompt: NotRequired[list[PromptMessage]]  # without the messages with which the previous prompt began
    earlier_messages: NotRequired[int]
    input_tokens: NotRequired[int | None]
    output_tokens: NotRequired[int | None]
    cost: NotRequired[float | None]
    marks: NotRequired[list[str]]
    signals: NotRequired[list[str]]


class Transcript(TypedDict):
    trace_id: str
    trace_ids: list[str]  # one for each turn
    session_id: str | None
    case: str | None
    iteration: int | None
    passed: bool | None
    reasons: list[str]
    cost: float | None
    duration_ms: float | None
    steps: list[Step]
    from_baseline: NotRequired[bool]


def transcript_of(graded: Graded, traces: Sequence[Trace]) -> Transcript:
    exchanges = {
        (exchange.node.span.trace_id, exchange.call.span_id): exchange
        for trace in traces
        for exchange in exchanges_in(build_tree(trace))
    }
    return {
        "trace_id": graded.runs[0].trace_id,
        "trace_ids": [run.trace_id for run in graded.runs],
        "session_id": graded.runs[0].session_id,
        "case": None,
        "iteration": None,
        "passed": None,
        "reasons": [],
        "cost": graded.cost.total,
        "duration_ms": graded.duration_ms,
        "steps": list(_steps(graded, exchanges)),
    }


def _steps(graded: Graded, exchanges: dict[tuple[str, str], Exchange]) -> Iterator[Step]:
    previous_prompt: list[PromptMessage] = []
    turn = 0
    for run in graded.runs:
        own = [item for item in graded.steps if item.trace_id == run.trace_id]
        signals = [signal for signal in graded.signals if signal.trace_id == run.trace_id]
        before = None
        for item in own:
            part = item.step
            turn += isinstance(part, UserMessage) or not turn
            if isinstance(part, UserMessage):
                yield {"kind": "user", "turn": turn, "text": part.text}
                continue
            if isinstance(part, Action):
                step = _tool_step(part, turn)
                step["parallel"] = isinstance(before, Action) and before.asked_by is part.asked_by is not None
            else:
                exchange = exchanges.get((run.trace_id, part.span_id))
                prompt = [_message(message) for message in exchange.inputs] if exchange else []
                step = _model_step(item, part, turn, prompt, previous_prompt)
                step["text"] = "\n".join(map(_text, exchange.outputs)) if exchange and exchange.outputs else part.text
                previous_prompt = prompt
            step["marks"] = [mark for mark in ("retry", "redundant", "loop") if getattr(item, mark)]
            step["marks"] += ["stub"] * (isinstance(part, Action) and part.stubbed)
            here = [signal for signal in signals if signal.span_id and signal.span_id == part.span_id]
            step["signals"] = [f"{signal.name}: {signal.evidence}" for signal in here]
            signals = [signal for signal in signals if signal not in here]
            before = part
            yield step
        left = [f"{signal.name}: {signal.evidence}" for signal in signals]
        outcome = run.ok is not False
        yield {"kind": "answer", "turn": turn, "text": run.output, "ok": outcome, "error": run.error, "signals": left}


def _tool_step(action: Action, turn: int) -> Step:
    return {
        "kind": "tool",
        "turn": turn,
        "name": action.tool,
        "arguments": None if action.arguments is None else as_text(action.arguments),
        "text": action.result,
        "ok": action.ok,
        "error": action.error,
    }


def _model_step(
    item: GradedStep, call: ModelCall, turn: int, prompt: list[PromptMessage], previous: list[PromptMessage]
) -> Step:
    shared = common_start(prompt, previous)
    return {
        "kind": "model",
        "turn": turn,
        "name": call.model or call.response_model or "(unnamed)",
        "text": None,
        "ok": call.ok,
        "error": call.error,
        "prompt": prompt[shared:],
        "earlier_messages": shared,
        "input_tokens": call.usage.input,
        "output_tokens": call.usage.output,
        "cost": item.cost,
    }


def _message(message: Message) -> PromptMessage:
    return {"role": "tool" if message.results and not message.text else message.role, "text": _text(message)}


def _text(message: Message) -> str:
    calls = (f"{call.name}({'' if call.arguments is None else as_text(call.arguments)})" for call in message.calls)
    return "\n".join(filter(None, (message.text, *calls, *(result.text for result in message.results))))
