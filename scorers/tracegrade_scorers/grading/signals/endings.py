"""Turns that end without a real answer."""

import re
from collections.abc import Iterator, Sequence

from tracegrade_scorers.grading.signals.evidence import Observation, quoted, span_of
from tracegrade_scorers.grading.signals.prose import Prose
from tracegrade_scorers.grading.turns import Turn

_TOKEN_LIMITS = {"length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded"}
# The errors, and the stock answers, with which frameworks end a run that has used up its steps or tokens.
_LIMIT_ERROR = re.compile(
    r"max(?:imum)?[\W_]*(?:number of )?(?:turns|steps|iter|rounds|tokens|llm.?calls|context)"
    r"|(?:recursion|iteration|step|turn|usage|request|token|calls?)[\W_]*limit|GraphRecursion|context.length.exceeded",
    re.IGNORECASE,
)
_LIMIT_ANSWER = re.compile(r"Agent stopped due to (?:iteration limit|max iterations)|Sorry, need more steps to process")


def givings_up(turns: Sequence[Turn], prose: Prose) -> Iterator[Observation]:
    for turn, following in zip(turns, [*turns[1:], None], strict=True):
        if not turn.is_answered or _reached_token_limit(turn) or (following and following.may_be_scripted):
            continue
        answer = turn.answer
        verdict = None if answer is None else not answer.strip() or prose.only_gives_up(answer)
        if verdict is None:
            yield None
        elif verdict and answer is not None and not any(action.handover for action, _ in turn.actions):
            evidence = f"the whole answer is {quoted(answer)}" if answer.strip() else "the answer is empty"
            yield turn.run.trace_id, turn.answer_span_id, evidence


def cut_offs(turns: Sequence[Turn], prose: Prose) -> Iterator[Observation]:
    for turn, following in zip(turns, [*turns[1:], None], strict=True):
        run, call = turn.run, turn.last_call
        ends_its_run = following is None or following.run is not run
        if call and _reached_token_limit(turn):
            yield run.trace_id, call.span_id, f"the reply stopped at the token limit ({call.finish_reason})"
        elif ends_its_run and run.limit_reached:
            yield run.trace_id, turn.answer_span_id, "a limit on spending refused the next model call"
        elif ends_its_run and run.error and _LIMIT_ERROR.search(run.error[:500]):
            yield run.trace_id, turn.answer_span_id, f"the run ended with {quoted(run.error)}"
        elif turn.answer and _LIMIT_ANSWER.match(turn.answer):
            yield run.trace_id, turn.answer_span_id, f"the run ended with {quoted(turn.answer)}"
        elif following is None and run.complete and not run.only_model_calls:  # else the rest may be on its way
            unanswered = (each for each in turn.actions if each[0].ok is None and not each[0].awaits_approval)
            for action, graded in unanswered:
                yield graded.trace_id, span_of(action), f"it ended while the call to {action.tool} had no result"
                break


def _reached_token_limit(turn: Turn) -> bool:
    return turn.last_call is not None and turn.last_call.finish_reason in _TOKEN_LIMITS
