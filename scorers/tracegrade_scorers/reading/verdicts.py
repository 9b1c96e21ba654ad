"""`gen_ai.evaluation.result` events and log records."""

import math

from tracegrade_scorers.model.run import Verdict
from tracegrade_scorers.model.span import Attributes


def verdict_from(attributes: Attributes, time_ns: int) -> Verdict | None:
    name = attributes.get("gen_ai.evaluation.name")
    if not name:
        return None
    try:
        value = float(attributes.get("gen_ai.evaluation.score.value", "nan"))
    except ValueError:
        value = math.nan
    return Verdict(
        name,
        value if math.isfinite(value) else None,
        attributes.get("gen_ai.evaluation.score.label") or None,
        attributes.get("gen_ai.evaluation.explanation") or attributes.get("error.type") or None,
        time_ns,
    )


def passed(verdict: Verdict) -> bool | None:
    """Only a label says whether a value is good; a number has no fixed range."""
    label = (verdict.label or "").lower()
    if label in ("pass", "passed", "true", "correct"):
        return True
    return False if label in ("fail", "failed", "false", "incorrect") else None
