"""What each model call said, why it stopped, and what the run's first call had been told before."""

import sys

from tracegrade._shared import attribute_names as names
from tracegrade._shared.messages import Message, OtherPart, message_from
from tracegrade._shared.values import parsed
from tracegrade_scorers.model.run import ChatMessage
from tracegrade_scorers.model.span import Span
from tracegrade_scorers.reading.assembly.model_calls import Exchange

_HIDDEN = "__REDACTED__"  # OpenInference's mark
_STORED_HISTORY = ("previous_response", "previous_interaction")


def add_reply(exchange: Exchange) -> None:
    call, text = exchange.call, exchange.text
    for node in exchange.nodes:
        call.finish_reason = call.finish_reason or node.dialect.finish_reason(node.span)
    if text != _HIDDEN and (text or _said_nothing(exchange)):
        call.text = text


def _said_nothing(exchange: Exchange) -> bool:
    """With content capture off, a reply has no words either. But then the prompt has none."""
    if exchange.asks:
        return True
    outputs = exchange.outputs
    if any(message.hosted or has_media(message) for message in outputs):
        return False
    was_read_by_us = exchange.node.span.scope == names.SCOPE and exchange.call.finish_reason in ("stop", "end_turn")
    return (bool(outputs) or was_read_by_us or exchange.call.usage.output == 0) and has_words(exchange.inputs)


def has_media(message: Message) -> bool:
    return any(type(part) is OtherPart and part.kind != "reasoning" for part in message.parts)


def has_words(messages: list[Message]) -> bool:
    return any(
        (message.text and message.text != _HIDDEN) or any(result.text for result in message.results)
        for message in messages
    )


def history_of(first: Exchange) -> tuple[ChatMessage, ...]:
    """Every turn of a conversation repeats the earlier ones, so equal texts share their memory."""
    messages = first.inputs
    if messages and messages[-1].role == "user":
        messages = messages[:-1]
    messages = with_instructions(first.node.span, messages)
    history = []
    for message in messages:
        if message.text:
            history.append(ChatMessage(message.role, sys.intern(message.text)))
        history += [ChatMessage("tool", sys.intern(result.text)) for result in message.results if result.text]
    return tuple(history)


def with_instructions(span: Span, messages: list[Message]) -> list[Message]:
    """The conventions keep the system prompt apart from the other messages."""
    stated = span.attributes.get("gen_ai.system_instructions")
    if stated and not any(message.role == "system" for message in messages):
        return [message_from({"parts": parsed(stated)}, "system"), *messages]
    return messages


def has_history_elsewhere(reports: list[Span], inputs: list[Message]) -> bool:
    """Other libraries only name the previous response, and some add its messages to the prompt that they record."""
    if any(names.STORED_PROMPT in span.attributes for span in reports):
        return True
    if any(message.role == "assistant" for message in inputs):
        return False
    for span in reports:
        attributes = span.attributes
        described = "".join([*attributes, attributes.get("llm.invocation_parameters", "")])
        if any(key in described for key in _STORED_HISTORY):
            return True
    return False
