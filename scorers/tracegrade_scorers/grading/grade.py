"""Scores a run, or the runs of one conversation as a whole."""

from collections.abc import Iterable, Sequence

from tracegrade_scorers.config.model import Config
from tracegrade_scorers.grading.cost import split_cost
from tracegrade_scorers.grading.pending import steps_of
from tracegrade_scorers.grading.prices.bills import Bill, Unpriced, bill, bill_side_call, price_book
from tracegrade_scorers.grading.prices.rates import PriceBook
from tracegrade_scorers.grading.repeats import mark_repeats
from tracegrade_scorers.grading.retries import mark_retries, replies
from tracegrade_scorers.grading.signals.find import add_signals
from tracegrade_scorers.grading.signals.prose import prose_for
from tracegrade_scorers.model.graded import Cost, Flag, Graded
from tracegrade_scorers.model.run import Action, ModelCall, Run

DESIGN_PROBLEM_RATIO = 3
Bills = dict[ModelCall, Bill | Unpriced]


class GradingMemo:
    """What grading a conversation has worked out, and need not work out again when it has one more turn."""

    def __init__(self, config: Config) -> None:
        self.prose = prose_for(config.signals).remembering()
        self.bills: dict[Run, Bills] = {}


def grade(runs: Sequence[Run], config: Config, memo: GradingMemo | None = None) -> Graded:
    ordered = sorted(runs, key=lambda run: (run.start_ns, run.trace_id)) if len(runs) > 1 else list(runs)
    steps = steps_of(ordered)
    sequence = list(replies(steps))
    stuck = mark_retries(sequence)
    loops = mark_repeats(sequence)
    book = price_book(config)
    known = memo.bills if memo else {}
    bills: Bills = {}
    for run in ordered:
        if run not in known:
            known[run] = _bills_of(run, book)
        bills |= known[run]
    side_bills = {call: bill_side_call(call, run.start_ns, book) for run in ordered for call in run.side_calls}
    cost, side_charges = split_cost(steps, bills, side_bills)
    flags: dict[Flag, bool] = {
        "loop": loops > 0,
        "stuck": stuck,
        "over_3x": is_design_problem(cost.ratio),
        "all_waste": bool(cost.total) and not cost.ideal,
        "limit_exceeded": any(run.limit_reached for run in ordered),
    }
    retries = sum([call.http_retries for call in bills])
    identical = repeated = handovers = 0
    for graded in steps:
        retries += graded.retry
        if type(graded.step) is Action:
            identical += graded.identical_retry
            repeated += graded.repeated
            handovers += graded.step.handover and graded.step.ok is True
    result = Graded(
        ordered,
        steps,
        cost,
        len(bills),
        *token_totals(bills),
        retries=retries,
        identical_retries=identical,
        repeated_calls=repeated,
        loops=loops,
        human_interventions=handovers + sum([len(run.interventions) for run in ordered]),
        flags=[flag for flag, raised in flags.items() if raised],
        scores={given.name: given.score for run in ordered for given in run.outside_scores},
        side_charges=side_charges,
    )
    add_signals(result, memo.prose if memo else prose_for(config.signals))
    return result


def cost_of_run(run: Run, config: Config) -> Cost:
    """Only its price, with nothing counted as waste."""
    book = price_book(config)
    side_bills = {call: bill_side_call(call, run.start_ns, book) for call in run.side_calls}
    return split_cost(steps_of([run]), _bills_of(run, book), side_bills)[0]


def _bills_of(run: Run, book: PriceBook) -> Bills:
    calls = run.model_calls
    has_cache_counts = any(call.usage.cached is not None or call.usage.cache_write is not None for call in calls)
    return {call: bill(call, run.start_ns, has_cache_counts, book) for call in calls}


def is_design_problem(cost_ratio: float | None) -> bool:
    return cost_ratio is not None and cost_ratio > DESIGN_PROBLEM_RATIO + 1e-9


def token_totals(calls: Iterable[ModelCall]) -> tuple[int | None, int | None, int | None]:
    """Input, cached and output. One successful call without a count makes the total unknown.

    Libraries leave the cache count out when it is zero, so it is unknown only if no call has one.
    """
    inputs: list[int | None] = []
    outputs: list[int | None] = []
    cached = None
    for call in calls:
        usage = call.usage
        inputs.append(usage.input if call.ok else usage.input or 0)
        outputs.append(usage.output if call.ok else usage.output or 0)
        if usage.cached is not None:
            cached = (cached or 0) + usage.cached
    total_input = _sum(inputs)
    return total_input, None if total_input is None else cached, _sum(outputs)


def _sum(counts: list[int | None]) -> int | None:
    return None if not counts or None in counts else sum(filter(None, counts))
