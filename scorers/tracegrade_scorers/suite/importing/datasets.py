"""Lists of requests with their right answers: those of Langfuse, LangSmith and DeepEval, and anybody's own."""

import json
import re
from typing import Any

from tracegrade._shared.messages import Message, messages_from
from tracegrade._shared.values import as_dict, parsed
from tracegrade_scorers.suite.importing.records import Entry, Record, Unusable, is_empty, items_of, structured, take
from tracegrade_scorers.suite.spreadsheets import entry_of, key_of

REQUESTS = ("input", "question", "query", "message", "user_input", "user_message", "prompt", "request", "text")
_ANSWERS = ("answer", "expected_answer", "reference", "ground_truth", "expected_response", "response", "expected")
_CALLS = ("expected_tools", "expected_tool", "expected_tool_calls", "expected_trajectory", "trajectory", "tool_calls")


def from_own_list(record: Record) -> None:
    cells = [(key, record.fields.pop(name)) for name in list(record.fields) if (key := key_of(name))]
    for key, value in entry_of(cells, record.decimal_mark).items():
        if key == "expectedActions":  # an empty list says that no tool may be called
            record.entry.setdefault(key, value)
        else:
            record.put(key, value)
    if not record.entry.keys() & {"input", "turns", "goal"}:
        put_request(record, record.take(*REQUESTS))
    if "referenceAnswer" not in record.entry:
        _put_answer(record, record.take(*_ANSWERS), "answer")
    if "expectedActions" not in record.entry:
        _put_calls(record, record.take(*_CALLS))


def from_langfuse(record: Record) -> None:
    if str(record.take("status")).upper() == "ARCHIVED":
        raise Unusable("it is archived")
    record.put("id", record.take("id"))
    put_request(record, record.take("input"))
    _put_answer(record, record.take("expectedOutput"), "expectedOutput")


def from_langsmith(record: Record) -> None:
    """Its CSV has a column for each key, such as `input_question` and `output_answer`."""
    sides: dict[str, Entry] = {"input": {}, "output": {}}
    for name in list(record.fields):
        if column := re.fullmatch(r"(?i)(input|output)s?[_.](.+)", name):
            sides[column[1].lower()][column[2]] = structured(record.fields.pop(name))
    record.put("id", record.take("id"))
    record.put("tags", items_of(structured(record.take("metadata.dataset_split", "split"))))
    put_request(record, record.take("inputs") or sides["input"])
    _put_answer(record, record.take("outputs") or sides["output"], "outputs")


def from_deepeval(record: Record) -> None:
    """Its `context` is facts for a judge, and not something that the agent is given."""
    record.put("id", record.take("name"))
    record.put("description", record.take("comments"))
    if scenario := record.take("scenario"):
        record.put("goal", scenario)
        persona = record.take("persona.characteristics")
        record.put("persona", record.take("user_description") or persona)
        record.put("checklist", [{"judge": outcome} for outcome in items_of(record.take("expected_outcome"))])
    else:
        put_request(record, record.take("input"))
        _put_answer(record, record.take("expected_output"), "expected_output")
        if calls := record.take("expected_tools"):
            _put_calls(record, calls)
            record.put("match", "any_order")
    for key, opening in (("must", "This holds"), ("must_not", "This does not happen")):
        rules = items_of(record.take(f"expectations.{key}"))
        record.put("checklist", [{"judge": f"{opening}: {rule}"} for rule in rules])


def put_request(record: Record, value: Any) -> None:
    """From a text, from messages, or from an object, whose other members become the context."""
    value = structured(value)
    if isinstance(value, dict) and "role" not in value:
        members = {name: held for name, held in value.items() if not is_empty(held)}
        value = None if "input" in record.entry else take(members, *REQUESTS, "messages")
        if value is None and len(members) == 1 and "input" not in record.entry:
            _, value = members.popitem()
        if history := take(members, "history", "chat_history"):
            record.put("history", _history(record, structured(history)))
        record.put("context", members)
        if value is None and members and "input" not in record.entry:
            raise Unusable(f"which of {', '.join(members)} is the user's message? Say so with --map FIELD=input")
        put_request(record, value)
    elif isinstance(value, list | dict):
        said = _history(record, value)
        if not said or said[-1]["role"] != "user":
            raise Unusable("its input is not a text, or messages that end with the user's")
        record.put("input", said.pop()["content"])
        record.put("history", said)
    else:
        record.put("input", value)


def action_of(call: Any) -> Any:
    """From a name, or from a call in any of these tools' forms."""
    if not isinstance(call, dict):
        return call
    members = dict(as_dict(call.get("function")) or call)
    name = take(members, "name", "tool", "tool_name")
    arguments = parsed(take(members, "arguments", "args", "input_parameters", "tool_input"))
    return {"tool": name, "arguments": arguments} if arguments else name


def _history(record: Record, value: Any) -> list[Entry]:
    messages = messages_from(value)
    kept = [message for message in messages if message.role in ("user", "assistant") and message.text]
    record.losses += {f"{message.role} messages in the input" for message in messages if message not in kept}
    return [{"role": message.role, "content": message.text} for message in kept]


def _put_answer(record: Record, value: Any, source: str) -> None:
    value = structured(value)
    if isinstance(value, dict) and "role" not in value:
        members = {name: held for name, held in value.items() if not is_empty(held)}
        _put_calls(record, take(members, *_CALLS))
        answer = take(members, *_ANSWERS, "output", "expected_output", "content", "text", "messages", "message")
        if answer is None and len(members) > 1:
            record.put("referenceAnswer", json.dumps(members, ensure_ascii=False))
            return
        _put_answer(record, members.popitem()[1] if answer is None and members else answer, source)
        record.losses += (f"{source}.{name}" for name in members)
    elif isinstance(value, list | dict) and (replies := _replies(value)):
        _put_calls(record, [{"name": call.name, "args": call.arguments} for reply in replies for call in reply.calls])
        record.put("referenceAnswer", replies[-1].text)
    elif not is_empty(value):
        record.put("referenceAnswer", value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _replies(value: Any) -> list[Message]:
    """What the agent said since the user last spoke."""
    replies: list[Message] = []
    if all(isinstance(item, dict) for item in items_of(value)):
        for message in messages_from(value, "assistant"):
            replies = [] if message.role == "user" else replies + [message] * (message.role == "assistant")
    return replies


def _put_calls(record: Record, calls: Any) -> None:
    if isinstance(calls := structured(calls), str):
        record.entry |= entry_of([("expectedActions", calls)])
    else:
        record.put("expectedActions", list(map(action_of, items_of(calls))))
