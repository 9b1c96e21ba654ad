"""Builds the body for an agent's service, and finds the answer in text, JSON or a stream of events."""

import json
import re
from typing import Any

from tracegrade._shared.server_sent_events import events_in
from tracegrade_scorers.replay.agents.base import AgentFailed, answer_text, text_in

PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_LINE_END = re.compile("\r\n|\r|\n")


def filled(template: Any, fields: dict[str, Any]) -> Any:
    """A string that is one `{{name}}` becomes that value, of whatever type."""
    if isinstance(template, dict):
        return {key: filled(item, fields) for key, item in template.items()}
    if isinstance(template, list):
        return [filled(item, fields) for item in template]
    if not isinstance(template, str):
        return template
    if whole := PLACEHOLDER.fullmatch(template):
        return fields[whole[1]]
    return PLACEHOLDER.sub(lambda found: answer_text(fields[found[1]]), template)


def answer_in(body: str, path: str | None) -> str:
    document = _parsed(body)
    if path is None:
        return answer_text(document)
    if (answer := _at(document, path)) is None:
        raise AgentFailed(f"the reply has nothing at '{path}': {body[:200]}")
    return answer_text(answer)


def streamed_answer(body: str, path: str | None, server_sent: bool) -> str:
    """Joins the pieces. A last event that repeats the whole answer is not counted twice."""
    pieces = []
    if server_sent:
        events = [(event.name, event.data) for event in events_in(body.encode()) if event.data is not None]
    else:
        events = [("", line) for line in _LINE_END.split(body) if line]
    for name, data in events:
        document = _parsed(data)
        if name == "error" or (isinstance(document, dict) and document.get("error")):
            raise AgentFailed(f"the stream reported an error: {data[:200]}")
        if data != "[DONE]" and (piece := text_in(_at(document, path) if path else document)):
            pieces.append(piece)
    return pieces[-1] if len(pieces) > 2 and pieces[-1] == "".join(pieces[:-1]) else "".join(pieces)


def _parsed(text: str) -> object:
    try:
        return json.loads(text) if text.lstrip().startswith(("{", "[", '"')) else text
    except (ValueError, RecursionError):
        return text


def _at(document: Any, path: str) -> object:
    for key in re.findall(r"[^.\[\]$]+", path):
        try:
            document = document[int(key) if isinstance(document, list) else key]
        except (LookupError, TypeError, ValueError):
            return None
    return document
