"""A recorded run's label travels on its root span, so that it survives an import."""

from dataclasses import asdict

from tracegrade._shared.values import as_count, as_dict, as_list, as_name, as_text
from tracegrade_scorers.model.run import Label
from tracegrade_scorers.model.score import OutsideScore, Score
from tracegrade_scorers.model.span import Attributes

_LABEL = "tracegrade.label"
LABEL_SCORE = "label"


def label_attributes(label: Label) -> dict[str, str]:
    return {_LABEL: as_text(asdict(label))}


def label_from(attributes: Attributes) -> Label | None:
    label = as_dict(attributes.get(_LABEL))
    if "task_id" not in label:
        return None
    success = label.get("success")
    expected = [action for action in as_list(label.get("expected_actions")) if as_name(as_dict(action).get("tool"))]
    return Label(
        as_text(label["task_id"]),
        as_count(label.get("trial")),
        success if isinstance(success, bool) else None,
        [as_dict(action) for action in expected],
    )


def label_score(label: Label, trace_id: str, given_ns: int) -> OutsideScore | None:
    if label.success is None:
        return None
    return OutsideScore(trace_id, LABEL_SCORE, Score(float(label.success), label.success, source="trace"), given_ns)
