"""Google ADK eval sets as cases and scenarios."""

from typing import Any

from pydantic.alias_generators import to_camel


def is_eval_set(document: object) -> bool:
    return isinstance(document, dict) and _get(document, "eval_cases") is not None


def tasks_of(eval_set: dict[str, Any]) -> list[dict[str, Any]]:
    """As in ADK, the calls must match exactly. The reference answer is one wording of many, so it is not checked."""
    try:
        return [_task(case) for case in _get(eval_set, "eval_cases")]
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"eval_cases: not the shape of an ADK eval set ({error!r})") from None


def _task(case: dict[str, Any]) -> dict[str, Any]:
    task = {"id": _get(case, "eval_id") or "", "context": _get(_get(case, "session_input") or {}, "state") or {}}
    if plan := _get(case, "conversation_scenario"):
        return task | {"goal": f"{_get(plan, 'conversation_plan')}\nOpen with: {_get(plan, 'starting_prompt')}"}
    turns = [_turn(invocation) for invocation in case["conversation"]]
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
        "user": "\n".join(part["text"] for part in _get(invocation, "user_content")["parts"] if part.get("text")),
        "expectedActions": [{"tool": call["name"], "arguments": call.get("args")} for call in calls],
        "match": "exact",
        "ignoreNestedCalls": True,  # ADK does not record what an agent that is used as a tool calls
    }


def _get(members: dict[str, Any], key: str) -> Any:
    return members.get(key, members.get(to_camel(key)))
