"""How well a check, or a second reviewer, agrees with the reviews. A positive is a failure."""

import math
from collections.abc import Iterable, Sequence
from typing import Annotated, NamedTuple

from pydantic import Field
from typing_extensions import TypedDict

from tracegrade_scorers.statistics.formulas import Z_95, agresti_coull


class Pair(NamedTuple):
    flagged: bool
    failed: bool
    weight: float = 1  # how many tasks this one stands for


class Agreement(TypedDict):
    """Each interval is a 95% one. A figure that these tasks cannot give is null."""

    reviewed: Annotated[int, Field(description="The tasks that have both verdicts")]
    disagreed: int
    precision: Annotated[float | None, Field(description="Of the tasks that it flags, the share that failed")]
    precision_interval: list[float] | None
    recall: Annotated[float | None, Field(description="Of the tasks that failed, the share that it flags")]
    recall_interval: list[float] | None
    kappa: Annotated[float | None, Field(description="Cohen's kappa: 1 is full agreement, and 0 that of chance")]
    kappa_interval: list[float] | None


def agreement(given: Iterable[Pair]) -> Agreement:
    pairs = list(given)
    precision, precision_interval = _precision(pairs)
    recall, recall_interval = _recall(pairs)
    kappa, kappa_interval = _kappa(pairs)
    return {
        "reviewed": len(pairs),
        "disagreed": sum(pair.flagged != pair.failed for pair in pairs),
        "precision": precision,
        "precision_interval": precision_interval,
        "recall": recall,
        "recall_interval": recall_interval,
        "kappa": kappa,
        "kappa_interval": kappa_interval,
    }


def _units(pairs: Sequence[Pair]) -> float:
    """Kish's effective sample size."""
    return sum(pair.weight for pair in pairs) ** 2 / sum(pair.weight**2 for pair in pairs)


def _share(pairs: Sequence[Pair], flagged: bool, failed: bool) -> float:
    return sum(pair.weight for pair in pairs if pair[:2] == (flagged, failed)) / sum(pair.weight for pair in pairs)


def _precision(pairs: Sequence[Pair]) -> tuple[float | None, list[float] | None]:
    if not (flagged := [pair for pair in pairs if pair.flagged]):
        return None, None
    precision = _share(flagged, True, True)
    return precision, agresti_coull(precision, _units(flagged))


def _recall(pairs: Sequence[Pair]) -> tuple[float | None, list[float] | None]:
    """Flagged tasks are drawn more often. So a miss weighs more than a hit, and that counts even if none was seen."""
    if not (failed := [pair for pair in pairs if pair.failed]):
        return None, None
    recall = _share(failed, True, True)
    hit, miss = (_typical_weight([pair for pair in pairs if pair.flagged == side] or pairs) for side in (True, False))
    units = sum(pair.weight for pair in failed) / ((1 - recall) * hit + recall * miss)
    return recall, agresti_coull(recall, units)


def _typical_weight(pairs: Sequence[Pair]) -> float:
    return sum(pair.weight for pair in pairs) / _units(pairs)


def _kappa(pairs: Sequence[Pair]) -> tuple[float | None, list[float] | None]:
    """One task is added to each cell for the interval, which an empty cell would otherwise shrink to nothing."""
    if {pair[:2] for pair in pairs} in (set(), {(True, True)}, {(False, False)}):
        return None, None
    cells = [[_share(pairs, flagged, failed) for failed in (False, True)] for flagged in (False, True)]
    units = _units(pairs)
    kappa, _ = _kappa_and_variance(cells)
    centre, variance = _kappa_and_variance([[(cell * units + 1) / (units + 4) for cell in row] for row in cells])
    half = Z_95 * math.sqrt(variance / (units + 4))
    return kappa, [max(-1.0, min(kappa, centre - half)), min(1.0, max(kappa, centre + half))]


def _kappa_and_variance(cells: Sequence[Sequence[float]]) -> tuple[float, float]:
    """The variance is for one task, by the delta method (Fleiss, Cohen and Everitt)."""
    rows, columns = list(map(sum, cells)), list(map(sum, zip(*cells, strict=True)))
    by_chance = rows[0] * columns[0] + rows[1] * columns[1]
    kappa = (cells[0][0] + cells[1][1] - by_chance) / (1 - by_chance)
    slopes = [(cells[i][j], (i == j) - (columns[i] + rows[j]) * (1 - kappa)) for i in (0, 1) for j in (0, 1)]
    centre = sum(share * slope for share, slope in slopes)
    return kappa, sum(share * (slope - centre) ** 2 for share, slope in slopes) / (1 - by_chance) ** 2
