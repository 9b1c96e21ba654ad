"""`gen_ai.evaluation.result` events and log records."""

import math

from tracegrade_scorers.model.score import OutsideScore, Score, Source
from tracegrade_scorers.model.span import Attributes

_VERDICTS = {
    **dict.fromkeys(("pass", "passed", "true", "correct"), True),
    **dict.fromkeys(("fail", "failed", "false", "incorrect"), False),
}


def outside_score_from(attributes: Attributes, trace_id: str, given_ns: int, source: Source) -> OutsideScore | None:
    get = attributes.get
    name = get("gen_ai.evaluation.name")
    if not name:
        return None
    try:
        value = float(get("gen_ai.evaluation.score.value", "nan"))
    except ValueError:
        value = math.nan
    label = get("gen_ai.evaluation.score.label") or None
    score = Score(
        value if math.isfinite(value) else None,
        verdict_of_label(label),
        get("gen_ai.evaluation.explanation") or get("error.type") or None,
        label=label,
        status="error" if get("error.type") else "ok",
        source=source,
    )
    return OutsideScore(trace_id, name, score, given_ns, "" if trace_id else get("gen_ai.response.id", ""))


def verdict_of_label(label: str | None) -> bool | None:
    """Only a label says whether a value is good; a number has no fixed range."""
    return _VERDICTS.get((label or "").lower())
