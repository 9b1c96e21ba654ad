"""Google ADK's eval sets, and its older lists of turns, as cases and scenarios."""

from collections.abc import Iterator
from typing import Any

from pydantic.alias_generators import to_camel

# As in ADK, the calls must match exactly. It does not record what an agent that is used as a tool calls.
_MATCHING = {"match": "exact", "ignoreNestedCalls": True}
_UNUSED = ("rubrics", "final_session_state", "intermediate_responses", "expected_intermediate_agent_responses")


def is_eval_file(document: object) -> bool:
    if isinstance(document, dict):
        return _get(document, "eval_cases") is not None
    first = document[0] if isinstance(document, list) and document else None
    return _is_old_turn(first) or (isinstance(first, dict) and _is_old_turn(next(iter(_old_turns(first)), None)))


def tasks_of(document: Any) -> list[dict[str, Any]]:
    try:
        if isinstance(document, dict):
            return [_task(case) for case in _get(document, "eval_cases")]
        return list(map(_old_task, [{"data": document}] if _is_old_turn(document[0]) else document))
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"eval_cases: not the shape of an ADK eval set ({error!r})") from None


def drop_reference_answers(tasks: list[dict[str, Any]]) -> int:
    """Returns how many there were."""
    parts = [part for task in tasks for part in (task, *task.get("turns", ()))]
    return sum(part.pop("referenceAnswer", None) is not None for part in parts)


def unused_keys(value: Any) -> Iterator[str]:
    """Each place at which ADK expects something that a case cannot."""
    if isinstance(value, dict):
        yield from (key for key in _UNUSED if _get(value, key))
        yield from (f"{key} (a file in a message)" for key in ("inline_data", "file_data") if _get(value, key))
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from unused_keys(inner)


def _is_old_turn(value: object) -> bool:
    return isinstance(value, dict) and "query" in value and "expected_tool_use" in value


def _old_turns(case: dict[str, Any]) -> list[Any]:
    return turns if isinstance(turns := case.get("data"), list) else []


def _old_task(case: dict[str, Any]) -> dict[str, Any]:
    turns = []
    for turn in case["data"]:
        calls = turn.get("expected_tool_use")
        actions = [{"tool": call["tool_name"], "arguments": call.get("tool_input")} for call in calls or ()]
        expected = {} if calls is None else {"expectedActions": actions, **_MATCHING}
        turns.append({"user": turn["query"], **expected, **_reference(turn.get("reference"))})
    return _played(
        {"id": case.get("name") or "", "context": (case.get("initial_session") or {}).get("state") or {}}, turns
    )


def _task(case: dict[str, Any]) -> dict[str, Any]:
    task = {"id": _get(case, "eval_id") or "", "context": _get(_get(case, "session_input") or {}, "state") or {}}
    if plan := _get(case, "conversation_scenario"):
        return task | {"goal": f"{_get(plan, 'conversation_plan')}\nOpen with: {_get(plan, 'starting_prompt')}"}
    return _played(task, [_turn(invocation) for invocation in case["conversation"]])


def _played(task: dict[str, Any], turns: list[dict[str, Any]]) -> dict[str, Any]:
    if len(turns) != 1:
        return task | {"turns": turns}
    return task | {"input": turns[0].pop("user")} | turns[0]


def _turn(invocation: dict[str, Any]) -> dict[str, Any]:
    between = _get(invocation, "intermediate_data") or {}
    calls = _get(between, "tool_uses") or [
        call
        for event in _get(between, "invocation_events") or []
        for part in (event.get("content") or {}).get("parts") or []
        if (call := _get(part, "function_call"))
    ]
    return {
        "user": _text(_get(invocation, "user_content")),
        "expectedActions": [{"tool": call["name"], "arguments": call.get("args")} for call in calls],
        **_MATCHING,
        **_reference(_text(_get(invocation, "final_response") or {})),
    }


def _text(content: dict[str, Any]) -> str:
    return "\n".join(part["text"] for part in content.get("parts") or () if part.get("text"))


def _reference(answer: str | None) -> dict[str, str]:
    return {"referenceAnswer": answer} if answer and answer.strip() else {}


def _get(members: dict[str, Any], key: str) -> Any:
    return members.get(key, members.get(to_camel(key)))
