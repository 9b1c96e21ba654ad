"""Compares what an agent did with what a case expects."""

import json
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

from tracegrade._shared.caseless import caseless
from tracegrade._shared.formatting import money
from tracegrade._shared.terminal import one_line
from tracegrade_scorers.checks.judge.verdicts import Judge
from tracegrade_scorers.checks.matching import PathMatch, fits, match_path
from tracegrade_scorers.checks.matching_values import differences, has_words
from tracegrade_scorers.gate.results import Miss
from tracegrade_scorers.model.graded import Cost, Graded
from tracegrade_scorers.model.run import Action
from tracegrade_scorers.model.score import Score
from tracegrade_scorers.model.signal import why_unchecked
from tracegrade_scorers.suite.model import ChecklistItem, Expectations, ExpectedAction
from tracegrade_scorers.text import fold, leaf_texts

_SAME_MEANING = (
    "The agent's last answer means the same as the reference answer: it gives the reference's facts and conclusion, "
    "and contradicts none of them. Wording, order, language, pleasantries and further detail do not matter. Tool "
    "results are no part of the answer. The reference answer is: "
)


def check_expectations(
    expected: Expectations, actions: Sequence[Action], answer: str, cost: Cost
) -> tuple[list[Miss], dict[str, float]]:
    """What was missed, and partial credit for tools, order and entities."""
    misses, credit = ([], {}) if expected.expected_actions is None else _check_own_path(expected, actions)
    if expected.expected_entities:
        absent = _absent_entities(expected, actions, answer)
        credit["entities"] = 1 - len(absent) / len(expected.expected_entities)
        where = "arguments or the answer" if expected.entities_in == "anywhere" else expected.entities_in
        misses += (Miss("entity", f"'{entity}' is not in the {where}") for entity in absent)
    if expected.expected_output and not has_words(fold(answer), expected.expected_output):
        misses.append(Miss("output", f"the answer does not say '{expected.expected_output}'"))
    for forbidden in expected.forbidden_actions:
        if steps := [step for step, action in enumerate(actions, 1) if fits(forbidden, action)]:
            misses.append(Miss("forbidden", f"called {spelled(forbidden)}, which is forbidden", steps[0]))
    for tool, most in expected.max_calls.items():
        steps = [step for step, a in enumerate(actions, 1) if a.ok and caseless(a.tool) == caseless(tool)]
        if len(steps) > most:
            misses.append(Miss("max_calls", f"called {tool} {len(steps)} times; maxCalls is {most}", steps[most]))
    if expected.max_cost is not None:
        if cost.total is None:
            misses.append(Miss("cost", f"the cost is unknown ({cost.unknown_reason}), so maxCost cannot hold"))
        elif cost.total > expected.max_cost + 1e-12:
            misses.append(Miss("cost", f"cost more than maxCost, {money(expected.max_cost)}"))
    return misses, credit


def check_reference(reference: str, graded: Graded, judge: Judge) -> list[Miss]:
    """Whether the last answer means what the reference answer does."""
    if fold(reference) == fold(graded.runs[-1].output or ""):
        return []
    verdict = judge.verdict(_SAME_MEANING + json.dumps(reference, ensure_ascii=False), graded)
    if verdict.passed:
        return []
    outcome = "could not be compared with" if verdict.passed is None else "does not mean the same as"
    return [Miss("reference", f"the answer {outcome} the reference: {verdict.reason}", unknown=verdict.passed is None)]


def check_signals(forbidden: Sequence[str], graded: Graded) -> list[Miss]:
    spans = [action.span_id for action in graded.runs[-1].actions]
    found = [
        Miss(
            "signal", f"{each.name}: {each.evidence}", spans.index(each.span_id) + 1 if each.span_id in spans else None
        )
        for each in graded.signals_among(forbidden)
    ]
    return found or [Miss("signal", why_unchecked(name), unknown=True) for name in graded.unchecked_among(forbidden)]


def _check_own_path(expected: Expectations, actions: Sequence[Action]) -> tuple[list[Miss], dict[str, float]]:
    if not expected.ignore_nested_calls:
        return check_path(expected, actions)
    steps = [step for step, action in enumerate(actions, 1) if action.parent is None]
    misses, credit = check_path(expected, [actions[step - 1] for step in steps])
    for miss in misses:  # a miss counts its step among all the calls
        miss.step = miss.step and [*steps, len(actions) + 1][miss.step - 1]
    return misses, credit


def check_path(expected: Expectations, actions: Sequence[Action]) -> tuple[list[Miss], dict[str, float]]:
    wanted = expected.expected_actions or []
    actions = _with_attempts(wanted, actions)
    match = match_path(wanted, actions, expected.match)
    if match.passed:
        return [], {"tools": 1.0, "order": 1.0}
    unordered = match if expected.match in ("any_order", "only") else match_path(wanted, actions, "any_order")
    step = None if match.first_wrong is None else match.first_wrong + 1
    misses = [_why_missing(place, wanted, actions, unordered, step) for place in match.missing]
    beyond = "but no tool may be called" if not wanted else "which is not expected"
    first_calls = {actions[at].tool: at for at in reversed(match.extra)}
    misses += (Miss("extra", f"called {tool}, {beyond}", at + 1) for tool, at in reversed(first_calls.items()))
    return misses, {"tools": unordered.score, "order": match.score}


def _with_attempts(wanted: list[ExpectedAction], actions: Sequence[Action]) -> list[Action]:
    """An expectation that may fail, and has no successful call, is met by the first call that failed."""
    counted = list(actions)
    for one in wanted:
        tried = [
            at for at, action in enumerate(counted) if one.may_fail and action.ok is not None and fits(one, action)
        ]
        if tried and not any(actions[at].ok for at in tried):
            first = next((at for at in tried if not counted[at].ok), tried[0])
            counted[first] = replace(counted[first], ok=True)
    return counted


def _why_missing(
    place: int, wanted: list[ExpectedAction], actions: Sequence[Action], unordered: PathMatch, step: int | None
) -> Miss:
    one = wanted[place]
    if not any(wanted[other] == one for other in unordered.missing):
        return Miss("order", f"{spelled(one)} (expected step {place + 1}) came out of order", step)
    same_tool = [(at, action) for at, action in enumerate(actions, 1) if caseless(action.tool) == caseless(one.tool)]
    fitting = [(at, action) for at, action in same_tool if fits(one, action)]
    if any(action.ok for _, action in fitting):
        return Miss("missing", f"{spelled(one)} (expected step {place + 1}) was not called often enough", step)
    if fitting and fitting[-1][1].ok is None:
        cause = "it waits for approval, or was asked for and never ran"
        return Miss("pending", f"{one.tool} is pending: {cause}", fitting[-1][0])
    if fitting:
        return Miss("failed", f"{one.tool} failed: {fitting[-1][1].error or fitting[-1][1].result}", fitting[0][0])
    if same_tool:
        wrong = {at: list(differences(one.arguments, action.arguments)) for at, action in reversed(same_tool)}
        at = min(wrong, key=lambda at: len(wrong[at]))
        told = (
            f"{name} {'absent' if had is None else _json(had)}, not {_json(due)}" for name, due, had in wrong[at][:3]
        )
        return Miss("arguments", f"{one.tool} had {'; '.join(told) or 'other arguments'}", at)
    return Miss("missing", f"{spelled(one)} was not called", step)


def _absent_entities(expected: Expectations, actions: Sequence[Action], answer: str) -> list[str]:
    texts = [] if expected.entities_in == "arguments" else [answer]
    if expected.entities_in != "answer":
        texts += (text for action in actions if action.ok for text in leaf_texts(action.arguments))
    haystack = fold(" \0 ".join(texts))
    return [entity for entity in expected.expected_entities if not has_words(haystack, entity)]


def check_quality(
    checklist: Sequence[ChecklistItem], graded: Graded, judge: Judge | None
) -> tuple[float, float, list[Miss]]:
    """The weighted shares that are met and that could not be judged, over all the answers; and what was not met."""
    met = unknown = 0.0
    misses = []
    for check in checklist:
        score = _apply(check, graded, judge)
        if score.passed:
            met += check.weight
        else:
            unknown += check.weight * (score.passed is None)
            misses.append(Miss("checklist", score.reason or "", unknown=score.passed is None))
    total = sum(check.weight for check in checklist)
    return met / total, unknown / total, misses


def _apply(check: ChecklistItem, graded: Graded, judge: Judge | None) -> Score:
    answers = [run.output or "" for run in graded.runs]
    if check.contains:
        held = any(fold(check.contains) in fold(answer) for answer in answers)
        return Score(passed=held, reason=f"no answer contains '{check.contains}'")
    if check.not_contains:
        held = not any(fold(check.not_contains) in fold(answer) for answer in answers)
        return Score(passed=held, reason=f"an answer contains '{check.not_contains}'")
    if check.equals:
        return Score(passed=fold(check.equals) == fold(answers[-1]), reason=f"the answer is not '{check.equals}'")
    if check.regex is not None:
        held = any(re.search(check.regex, unicodedata.normalize("NFC", answer)) for answer in answers)
        return Score(passed=held, reason=f"no answer matches /{check.regex}/")
    if check.action:
        held = any(action.ok and fits(check.action, action) for action in graded.actions)
        return Score(passed=held, reason=f"{spelled(check.action)} was not called")
    assert judge is not None and check.judge is not None
    verdict = judge.verdict(check.judge, graded)
    outcome = "unknown" if verdict.passed is None else "not met"
    return Score(passed=verdict.passed, reason=f"'{check.judge}' is {outcome}: {verdict.reason}")


def spelled(action: ExpectedAction) -> str:
    return f"{action.tool}({_json(action.arguments)})" if action.arguments else action.tool


def _json(value: object) -> str:
    return one_line(json.dumps(value, ensure_ascii=False, default=str), 80)
