"""Makes a golden case or scenario of what happened in production."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import orjson

from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.model.graded import Graded, GradedStep
from tracegrade_scorers.model.run import Action, UserMessage
from tracegrade_scorers.suite.anonymize import Anonymizer
from tracegrade_scorers.suite.model import Case, Scenario

UNRECORDED = "(fill in: no result was recorded)"
_MATCHERS = {"$regex", "$approx", "$ignore"}


@dataclass(frozen=True)
class PromoteOptions:
    """What should have happened. `expect` and `forbid` cover the whole case or scenario."""

    conversation: bool = False
    until_turn: int | None = None
    expect: Sequence[str] | None = None
    forbid: Sequence[str] = ()
    replace: Sequence[str] = ()  # personal data that no pattern finds


@dataclass
class _Turn:
    trace_id: str
    user: str
    answer: str | None = None
    calls: list[tuple[Action, GradedStep]] = field(default_factory=list)


def promote(graded: Graded, trace_id: str, options: PromoteOptions) -> Case | Scenario:
    """`graded` is the whole conversation that the trace belongs to."""
    everything = _turns(graded)
    turns = everything if options.conversation else [turn for turn in everything if turn.trace_id == trace_id]
    earlier = everything[: everything.index(turns[0])] if turns else []
    if options.until_turn and options.until_turn > len(turns):
        raise TracegradeError(f"there is no turn {options.until_turn}: the conversation has {len(turns)}")
    turns = turns[: options.until_turn]
    if not turns or not all(turn.user.strip() for turn in turns):
        raise TracegradeError("the user's message was not recorded, so the run cannot be replayed")
    actions = [action for turn in turns for action, _ in turn.calls]
    recorded = [[turn.user, turn.answer] for turn in everything]
    recorded += [[action.arguments, action.result, action.error] for turn in everything for action, _ in turn.calls]
    hide = Anonymizer(recorded, graded.runs[0].user, options.replace).apply

    first = graded.runs[0]
    origin = " ".join(filter(None, (first.service, first.version))) or "production"
    document: dict[str, Any] = {"id": f"run-{turns[0].trace_id[-12:]}", "description": f"From {origin}, {trace_id}."}
    if len(turns) == 1:
        document |= {"input": hide(turns[0].user), **_expectations(turns[0], options)}
    else:
        document["id"] = f"conversation-{turns[0].trace_id[-12:]}"
        document["turns"] = [{"user": hide(turn.user), **_expectations(turn, options)} for turn in turns]
    if options.expect is not None:
        document["expectedActions"] = list(options.expect)
    if options.forbid:
        document["forbiddenActions"] = list(options.forbid)
    if earlier:
        said = (pair for turn in earlier for pair in (("user", turn.user), ("assistant", turn.answer)))
        document["history"] = [{"role": role, "content": hide(text)} for role, text in said if text]
    if options.expect is not None or options.forbid:
        document["critical"] = True  # or one case among many could never block a deploy
    stubs = _stubs(actions, hide) | {
        tool: [{"result": UNRECORDED}] for tool in options.expect or () if all(a.tool != tool for a in actions)
    }
    document |= {"tags": ["promoted"], "strictTools": True} | ({"tools": stubs} if stubs else {})
    return (Case if len(turns) == 1 else Scenario).model_validate(document)


def _turns(graded: Graded) -> list[_Turn]:
    turns: list[_Turn] = []
    for each in graded.steps:
        if isinstance(each.step, UserMessage):
            turns.append(_Turn(each.trace_id, each.step.text))
        elif isinstance(each.step, Action) and turns:
            turns[-1].calls.append((each.step, each))
    last_turns = {turn.trace_id: turn for turn in turns}
    for run in graded.runs:
        if run.trace_id in last_turns:
            last_turns[run.trace_id].answer = run.output
    return turns


def _expectations(turn: _Turn, options: PromoteOptions) -> dict[str, Any]:
    """The successful, non-redundant calls. Those inside another tool are left out, since a stub answers for it."""
    if options.expect is not None:
        return {}
    calls = [(action, each) for action, each in turn.calls if action.parent is None]
    allowed = [(action, each) for action, each in calls if action.tool not in options.forbid]
    useful = [action.tool for action, each in allowed if action.ok and not each.redundant]
    if useful or not calls:
        return {"expectedActions": useful}
    if len(allowed) < len(calls):
        return {}
    return {"expectedActions": list(dict.fromkeys(action.tool for action, _ in calls)), "match": "only"}


def _stubs(actions: Sequence[Action], hide: Any) -> dict[str, list[dict[str, Any]]]:
    sequences: dict[tuple[str, bytes], list[dict[str, Any]]] = {}
    for action in actions:
        if action.hosted or action.ok is None:  # the provider runs the one, and the other has no result to give
            continue
        arguments = _matchable(hide(action.arguments)) if isinstance(action.arguments, dict) else None
        stub = {"arguments": arguments} if arguments else {}
        if action.result is None and not action.ok:
            stub["error"] = hide((action.error or "").strip() or "the tool failed")
        elif not action.ok and not _shows_failure(action):
            stub["error"] = hide(action.error or action.result)
        else:
            stub["result"] = UNRECORDED if action.result is None else hide(_as_returned(action.result))
        sequences.setdefault((action.tool, orjson.dumps(arguments, option=orjson.OPT_SORT_KEYS)), []).append(stub)
    stubs: dict[str, list[dict[str, Any]]] = {}
    for (tool, _), sequence in sequences.items():
        while len(sequence) > 1 and sequence[-1] == sequence[-2]:
            sequence.pop()  # the last one repeats by itself
        stubs.setdefault(tool, []).extend(sequence)
    return stubs


def _shows_failure(action: Action) -> bool:
    """Whether returning the result fails the call again. If only its span said so, the stub must raise."""
    return "error" in (action.result or "")[:2000].lower()


def _as_returned(result: str) -> Any:
    """A value that was not a string is recorded as compact JSON."""
    try:
        value = orjson.loads(result)
        return value if orjson.dumps(value).decode() == result and not isinstance(value, str) else result
    except (ValueError, TypeError):
        return result


def _matchable(value: Any) -> Any:
    """What was masked or cut can match nothing, and a recorded value must not act as a matcher."""
    if isinstance(value, dict):
        return {key: _matchable(item) for key, item in value.items() if key not in _MATCHERS and key != "…"}
    if isinstance(value, list):
        return {"$ignore": True} if value and "…[cut" in str(value[-1]) else [_matchable(item) for item in value]
    return {"$ignore": True} if isinstance(value, str) and ("[masked:" in value or "…[cut" in value) else value
