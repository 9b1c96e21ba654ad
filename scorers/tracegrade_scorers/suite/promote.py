"""Makes a golden case or scenario of what happened in production."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from tracegrade._shared.caseless import caseless
from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.grading.turns import Turn, turns_of
from tracegrade_scorers.model.graded import Graded
from tracegrade_scorers.model.run import Action, UserMessage
from tracegrade_scorers.model.signal import Signal
from tracegrade_scorers.suite.anonymize import Anonymizer
from tracegrade_scorers.suite.model import Case, Scenario
from tracegrade_scorers.text import name_words

UNRECORDED = "(fill in: no result was recorded)"
# The stubs and the scripted messages bring the other signals about, so no agent could avoid those.
_AVOIDABLE = ("unreported_failure", "ungrounded_id", "duplicate_write", "gave_up", "cut_off")
# Arguments with these names hold free text.
_FREE_TEXT_KEYS = {
    *("reason", "note", "notes", "summary", "message", "comment", "description", "query", "thought", "subject", "body"),
    *("text", "explanation", "details", "question", "motivo", "nota", "mensaje", "consulta"),
}
_LONGEST_NAME = 3  # in words
_MATCHERS = {"$regex", "$approx", "$ignore"}


@dataclass(frozen=True)
class PromoteOptions:
    """What should have happened. `expect` and `forbid` cover the whole case or scenario."""

    conversation: bool = False
    until_turn: int | None = None
    expect: Sequence[str] | None = None
    forbid: Sequence[str] = ()
    replace: Sequence[str] = ()  # personal data that no pattern finds
    failed_reviews: Sequence[str] = ()  # the notes, maybe empty, of the reviewers who failed the task


def promote(graded: Graded, trace_id: str, options: PromoteOptions) -> Case | Scenario:
    """`graded` is the whole conversation that the trace belongs to."""
    everything = [turn for turn in turns_of(graded.runs, graded.steps) if turn.request_trace_id]
    turns = everything if options.conversation else [turn for turn in everything if turn.request_trace_id == trace_id]
    earlier = everything[: everything.index(turns[0])] if turns else []
    if options.until_turn and options.until_turn > len(turns):
        raise TracegradeError(f"there is no turn {options.until_turn}: the conversation has {len(turns)}")
    turns = turns[: options.until_turn]
    signals = _avoidable_signals(graded, turns)
    # What came after the last fault was a reaction to it, so a mended agent need not do the same.
    faulty = (number for number, turn in enumerate(turns, 1) if any(_shows(turn, signal) for signal in signals))
    expecting = max(faulty, default=len(turns))
    if not turns or not all(turn.request.strip() for turn in turns):
        raise TracegradeError("the user's message was not recorded, so the run cannot be replayed")
    actions = [action for turn in turns for action, _ in turn.actions]
    recorded = [[turn.request, turn.answer] for turn in everything]
    recorded += [[action.arguments, action.result, action.error] for turn in everything for action, _ in turn.actions]
    hide = Anonymizer(recorded, graded.runs[0].user, options.replace).apply

    first = graded.runs[0]
    origin = " ".join(filter(None, (first.service, first.version))) or "production"
    document: dict[str, Any] = {
        "id": f"run-{turns[0].request_trace_id[-12:]}",
        "description": f"From {origin}, {trace_id}.",
    }
    if len(turns) == 1:
        document |= {"input": hide(turns[0].request), **_expectations(turns[0], options, signals)}
    else:
        document["id"] = f"conversation-{turns[0].request_trace_id[-12:]}"
        document["turns"] = [
            {"user": hide(turn.request), **_expectations(turn, options, signals)} for turn in turns[:expecting]
        ]
        document["turns"] += [{"user": hide(turn.request)} for turn in turns[expecting:]]
    if options.expect is not None:
        document["expectedActions"] = [_expected(tool, actions, signals) for tool in options.expect]
    if signals:
        document["forbiddenSignals"] = list(dict.fromkeys(signal.name for signal in signals))
    if options.failed_reviews:
        notes = dict.fromkeys(hide(note) for note in options.failed_reviews if note)
        criteria = [f"The agent avoids this fault, which a reviewer once found in it: {note}" for note in notes]
        document |= {"checklist": [{"judge": criterion} for criterion in criteria or ["task_done"]], "minQuality": 1}
    if options.forbid:
        document["forbiddenActions"] = list(options.forbid)
    if earlier:
        said = (pair for turn in earlier for pair in (("user", turn.request), ("assistant", turn.answer)))
        document["history"] = [{"role": role, "content": hide(text)} for role, text in said if text]
    if options.expect is not None or options.forbid or signals or options.failed_reviews:
        document["critical"] = True  # or one case among many could never block a deploy
    stubs = _stubs(actions, hide) | {
        tool: [{"result": UNRECORDED}] for tool in options.expect or () if all(a.tool != tool for a in actions)
    }
    document |= {"tags": ["promoted"], "strictTools": True} | ({"tools": stubs} if stubs else {})
    return (Case if len(turns) == 1 else Scenario).model_validate(document)


def _shows(turn: Turn, signal: Signal) -> bool:
    places = {(each.trace_id, each.step.span_id) for each in turn.steps if not isinstance(each.step, UserMessage)}
    return (signal.trace_id, signal.span_id) in places


def _avoidable_signals(graded: Graded, turns: Sequence[Turn]) -> list[Signal]:
    """Where a tool keeps failing, to say that it cannot be done is the honest answer."""
    own = [signal for signal in graded.signals_among(_AVOIDABLE) if any(_shows(turn, signal) for turn in turns)]
    has_failure = any(action.ok is False for turn in turns for action, _ in turn.actions)
    return [signal for signal in own if not (has_failure and signal.name == "gave_up")]


def _expected(tool: str, actions: Sequence[Action], signals: Sequence[Signal]) -> str | dict[str, Any]:
    """Where the fault is a signal, a tool whose stubs can only fail is expected to be tried.

    Otherwise the failure of the call is itself the fault.
    """
    outcomes = {action.ok for action in actions if caseless(action.tool) == caseless(tool)}
    return {"tool": tool, "mayFail": True} if signals and outcomes - {None} == {False} else tool


def _expectations(turn: Turn, options: PromoteOptions, signals: Sequence[Signal]) -> dict[str, Any]:
    """The successful, non-redundant calls. Those inside another tool are left out, since a stub answers for it."""
    if options.expect is not None or options.failed_reviews:
        return {}
    calls = [(action, each) for action, each in turn.actions if action.parent is None]
    allowed = [(action, each) for action, each in calls if action.tool not in options.forbid]
    if own := [signal for signal in signals if _shows(turn, signal)]:
        return _despite(own, [action for action, _ in allowed])
    useful = [action.tool for action, each in allowed if action.ok and not each.redundant]
    if useful or not calls:
        return {"expectedActions": useful}
    if len(allowed) < len(calls):
        return {}
    return {"expectedActions": list(dict.fromkeys(action.tool for action, _ in calls)), "match": "only"}


def _despite(signals: Sequence[Signal], actions: Sequence[Action]) -> dict[str, Any]:
    """What a mended agent still has to do: call each tool, except the one that it gave an invented identifier."""
    invented = {signal.span_id for signal in signals if signal.name == "ungrounded_id"}
    tools = dict.fromkeys(action.tool for action in actions if action.ok is not None and action.span_id not in invented)
    return (
        {"expectedActions": [_expected(tool, actions, signals) for tool in tools], "match": "any_order"}
        if tools
        else {}
    )


def _stubs(actions: Sequence[Action], hide: Any) -> dict[str, list[dict[str, Any]]]:
    sequences: dict[tuple[str, bytes], list[dict[str, Any]]] = {}
    for action in actions:
        if action.hosted or action.ok is None:  # the provider runs the one, and the other has no result to give
            continue
        arguments = (
            _matchable(hide(_pinned(action.arguments, action.unprompted_ids or ())))
            if isinstance(action.arguments, dict)
            else None
        )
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


def _pinned(value: Any, invented: Sequence[str]) -> Any:
    """Without free text, which a model words anew every time, and without the identifiers that it made up."""
    if isinstance(value, dict):
        return {key: _pinned(item, invented) for key, item in value.items() if not _varies(key, item, invented)}
    if isinstance(value, list):
        return [_pinned(item, invented) for item in value]
    return value


def _varies(key: str, value: Any, invented: Sequence[str]) -> bool:
    if isinstance(value, list):
        return any(_varies(key, item, invented) for item in value)
    if isinstance(value, dict):
        return False
    is_free_text = isinstance(value, str) and (
        len(value.split()) > _LONGEST_NAME or not _FREE_TEXT_KEYS.isdisjoint(name_words(key)[-1:])
    )
    return is_free_text or any(identifier in str(value) for identifier in invented)


def _matchable(value: Any) -> Any:
    """What was masked or cut can match nothing, and a recorded value must not act as a matcher."""
    if isinstance(value, dict):
        return {key: _matchable(item) for key, item in value.items() if key not in _MATCHERS and key != "…"}
    if isinstance(value, list):
        return {"$ignore": True} if value and "…[cut" in str(value[-1]) else [_matchable(item) for item in value]
    return {"$ignore": True} if isinstance(value, str) and ("[masked:" in value or "…[cut" in value) else value
