"""Each run's part of its task's waste, retries and signals.

A later turn can change those of an earlier one, as when its retry makes good a call that had failed. The earlier
turn's row is then written again one revision higher, as for a late score.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from operator import itemgetter
from typing import NamedTuple

import orjson

from tracegrade_collector.store.engine.database import Database, literal
from tracegrade_collector.store.results.columns import SignalColumns
from tracegrade_collector.store.results.revising import REVISING, latest_revisions
from tracegrade_collector.store.results.rows import names_of, preview, run_rows_of, signal_cells, signal_columns
from tracegrade_collector.store.spans.arrivals import Arrived
from tracegrade_scorers.model.graded import Graded, WastePart
from tracegrade_scorers.model.run import Action, ModelCall
from tracegrade_scorers.model.signal import Signal

_REVISIONS = """Array(Tuple(id String, retries Int32,
    waste Array(Tuple(String, String, String, String, Nullable(String), Float64, UInt32, Bool)),
    signals Array(String), unchecked Array(String),
    signal_list Array(Tuple(name String, trace_id String, span_id Nullable(String), evidence String))))"""
_signal_values = itemgetter(*SignalColumns.__annotations__)


class WasteKey(NamedTuple):
    kind: WastePart
    model: str  # the one that was paid
    provider: str
    tool: str  # empty for a model call that failed
    cause: str | None  # the error that is to blame; for a retry, the one before it


@dataclass(slots=True)
class WasteSum:
    amount: float = 0.0
    calls: int = 0  # the wasted calls of this run. Carrying an earlier call in a prompt is none.
    loop: bool = False


@dataclass(slots=True)
class TurnShare:
    priced: float = 0.0  # what the turn cost at the prices that the amounts were worked out with
    retried_steps: int = 0
    waste: dict[WasteKey, WasteSum] = field(default_factory=lambda: defaultdict(WasteSum))
    signals: SignalColumns | None = None  # None leaves the stored ones

    def waste_list(self, scale: float = 1) -> list[tuple[object, ...]]:
        return [(*key, each.amount * scale, each.calls, each.loop) for key, each in self.waste.items()]

    def columns(self, own: Graded) -> dict[str, object]:
        """`own` is the run as graded by itself."""
        retries = self.retried_steps - sum([step.retry for step in own.steps])
        signals = signal_cells(self.signals) if self.signals else {}
        return {"waste_list": self.waste_list(), "cross_turn_retries": retries, **signals}


def turn_shares(graded: Graded) -> dict[str, TurnShare]:
    """By trace id."""
    shares = {run.trace_id: TurnShare() for run in graded.runs}
    signals: dict[str, list[Signal]] = defaultdict(list)
    for signal in graded.signals:
        signals[signal.trace_id].append(signal)
    without = signal_columns([], graded.unchecked_signals)
    for trace_id, share in shares.items():
        share.signals = signal_columns(signals[trace_id], graded.unchecked_signals) if trace_id in signals else without
    last_errors: dict[str, str | None] = {}
    for item in graded.steps:
        step, share = item.step, shares[item.trace_id]
        if isinstance(step, Action):
            tool, payer = step.tool, step.asked_by
        elif isinstance(step, ModelCall):
            tool, payer = "", step
            share.priced += item.cost or 0.0
        else:
            continue
        share.retried_steps += item.retry
        if step.ok is False:
            last_errors[tool] = preview(step.error)
        cause = None if item.redundant else last_errors.get(tool)
        if tool and (item.waste_kind or item.loop):
            own = share.waste[WasteKey(item.waste_kind or "failed_tool", *names_of(payer), tool, cause)]
            own.calls += bool(item.waste_kind)
            own.loop |= item.loop
        for charge in item.charges:
            key = WasteKey(charge.part, *names_of(charge.call), tool, cause)
            shares[charge.trace_id].waste[key].amount += charge.amount
    return shares


def revise_turns(
    database: Database, arrived: Collection[Arrived], shares: Mapping[str, TurnShare], *, only_old: bool = False
) -> None:
    """Writes the stored runs again whose share has changed. `only_old` keeps to those that never had one."""
    if not arrived:
        return
    with REVISING:
        latest = latest_revisions("run_rows", run_rows_of(arrived), "trace_id")
        changed = {}
        for trace_id, priced, own_retries, cross_turn_retries, stored, *stored_signals in database.rows(
            f"""SELECT trace_id, arraySum(s -> if(s.kind = 'model', ifNull(s.cost, 0), 0), step_list),
                arrayCount(s -> s.retry, step_list), cross_turn_retries, waste_list,
                signals, unchecked_signals, signal_list
            FROM {latest} WHERE outcome = 'run' AND {"cross_turn_retries IS NULL" if only_old else 1}"""
        ):
            share = shares[trace_id]
            # Prices may have changed since the run was scored, and its waste has to be a part of its stored cost.
            waste = share.waste_list(priced / share.priced if share.priced else 0)
            retries = share.retried_steps - own_retries
            signals = list(_signal_values(share.signals)) if share.signals else stored_signals
            before = cross_turn_retries, _rounded([each.values() for each in stored]), stored_signals
            if (retries, _rounded(waste), signals) != before:
                changed[trace_id] = trace_id, retries, waste, *signals
        if changed:
            keys = run_rows_of([trace for trace in arrived if trace.trace_id in changed])
            # As one text, since a statement may have only so many parts.
            revisions = f"JSONExtract({literal(orjson.dumps([*changed.values()]).decode())}, {literal(_REVISIONS)})"
            database.execute(
                f"""INSERT INTO run_rows
                SELECT stored.* REPLACE (
                    revision + 1 AS revision, new_waste AS waste_list, new_retries AS cross_turn_retries,
                    new_signals AS signals, new_unchecked AS unchecked_signals, new_list AS signal_list)
                FROM {latest_revisions("run_rows", keys, "trace_id")} AS stored
                JOIN (SELECT r.id AS id, r.retries AS new_retries, r.waste AS new_waste, r.signals AS new_signals,
                        r.unchecked AS new_unchecked, r.signal_list AS new_list
                    FROM (SELECT arrayJoin({revisions}) AS r)) AS revised ON stored.trace_id = revised.id
                SETTINGS max_partitions_per_insert_block = 0"""
            )


def _rounded(rows: Collection[Collection[object]]) -> list[list[object]]:
    return [[round(cell, 12) if isinstance(cell, float) else cell for cell in row] for row in rows]
