"""A check's agreement with the reviews, as cells of a table."""

from collections.abc import Sequence

from tracegrade_collector.analysis.outcome.fields import Accuracy
from tracegrade_collector.analysis.outcome.wording import rough_percent, rough_range

ACCURACY_HEADER = ("Reviews", "Precision", "Recall", "Kappa")


def accuracy_cells(measured: Accuracy) -> tuple[str, str, str, str]:
    doubt = " hand-picked" if measured["hand_picked"] else "" if measured["checked"] else ", unchecked"
    return (
        f"{measured['reviewed']:,}{doubt}" if measured["reviewed"] else "unchecked",
        share_cell(measured["precision"], measured["precision_interval"]),
        share_cell(measured["recall"], measured["recall_interval"]),
        kappa_cell(measured["kappa"], measured["kappa_interval"]),
    )


def share_cell(share: float | None, interval: Sequence[float] | None) -> str:
    return "unknown" if share is None or not interval else f"{rough_percent(share)} ({rough_range(*interval)})"


def kappa_cell(kappa: float | None, interval: Sequence[float] | None) -> str:
    return "unknown" if kappa is None or not interval else f"{kappa:z.2f} ({interval[0]:z.2f} to {interval[1]:z.2f})"
