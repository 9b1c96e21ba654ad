"""Finds the identifiers that a model gave without having been shown them.

That needs the prompts, which a `Run` does not keep. They are read only for an identifier that the run's own steps do
not account for. The result is None where a prompt is missing or cut, or has an image or a file that could hold it.
"""

import re
from collections.abc import Iterator

from tracegrade._shared.messages import Message
from tracegrade._shared.values import as_text
from tracegrade_scorers.identifiers import absent_from, identifiers_in, may_have_identifiers_beyond
from tracegrade_scorers.model.run import Action, ModelCall, Run, UserMessage
from tracegrade_scorers.reading.assembly.model_calls import Exchange
from tracegrade_scorers.reading.assembly.replies import has_media, has_words

_BESIDE_THE_MESSAGES = re.compile(r"(?!.*(?:output|completion|response)).*(?:tool|function|instruction|system|input)")
_CUT = re.compile(r"…\[cut|\[truncated|\(truncated\)|<truncated|\.\.\.truncated", re.IGNORECASE)


def add_unprompted_ids(run: Run, exchanges: list[Exchange], answered_through_tool: bool) -> None:
    """For the replies in words, and for the arguments of calls that write."""
    seen = "\n".join([message.text for message in run.history])
    own: list[str] = []  # what the latest reply said does not ground the rest of that reply
    last = next((step for step in reversed(run.steps) if type(step) is ModelCall and step.parent is None), None)
    for step in run.steps:
        if isinstance(step, UserMessage):
            seen += f"\n{step.text}"
        elif isinstance(step, ModelCall):
            seen += "\n" + "\n".join(own)
            own = [step.text or ""]
            words = run.output if answered_through_tool and step is last else step.text
            if words and step.parent is None:
                step.unprompted_ids = _unprompted(words, seen, step, exchanges)
        else:
            if step.writes and step.asked_by:
                step.unprompted_ids = _unprompted(_described(step), seen, step.asked_by, exchanges)
            own += [step.arguments_key or "", step.result or "", step.error or ""]


def _described(action: Action) -> str:
    """Each value after its name, which may announce it."""
    return "\n".join(f"{name}: {value}" for name, value in _leaves("", action.arguments))


def _leaves(name: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves("".join([each for each in str(key) if not each.isdigit()]), inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _leaves(name, inner)
    elif isinstance(value, str | int):
        yield name, value


def _unprompted(text: str, seen: str, call: ModelCall, exchanges: list[Exchange]) -> tuple[str, ...] | None:
    if not may_have_identifiers_beyond(text, seen):
        return ()
    if not (absent := absent_from([seen], dict.fromkeys([found.text for found in identifiers_in(text)]))):
        return ()
    own = next(exchange for exchange in exchanges if exchange.call is call)
    earlier = exchanges[: exchanges.index(own) + 1]
    prompts = list(dict.fromkeys(text for exchange in reversed(earlier) for text in _prompt_texts(exchange)))
    if not (absent := absent_from(prompts, absent)):
        return ()
    messages = [message for exchange in earlier for message in exchange.inputs]
    is_whole = (
        has_words(own.inputs)
        and not any(map(_is_partly_unseen, messages))
        and not any(message.hosted for exchange in earlier for message in exchange.outputs)
        and not any(map(_CUT.search, prompts))
    )
    return tuple(absent) if is_whole else None


def _prompt_texts(exchange: Exchange) -> Iterator[str]:
    for message in exchange.inputs:
        yield message.text
        yield from (as_text(call.arguments) for call in message.calls)
        yield from (result.text or "" for result in message.results)
    for node in exchange.nodes:
        for attributes in (node.span.attributes, *(event.attributes for event in node.span.events)):
            yield from (value for key, value in attributes.items() if _BESIDE_THE_MESSAGES.match(key))


def _is_partly_unseen(message: Message) -> bool:
    return has_media(message) or any(result.text is None for result in message.results)
