"""Splits what the model calls cost into the ideal run and the four kinds of waste."""

from collections import defaultdict
from dataclasses import dataclass, field

from tracegrade._shared.hosted_tools import billed_name
from tracegrade_scorers.grading.prices.bills import Bill, Unpriced
from tracegrade_scorers.model.graded import Cost, GradedStep, SideCharge, WasteCharge, WasteKind
from tracegrade_scorers.model.run import Action, ModelCall

_ROUNDING = 1e-9
_MAX_FEE_CALLS = 1000  # the store has a row for each


@dataclass(slots=True)
class _Prompt:
    """The failed and redundant exchanges that one agent's prompt still holds.

    When the prompt shrinks they are all cut in proportion. Each is kept as a weight under one common scale, so that a
    call costs the same to account however many are carried.
    """

    first_input: int
    last_input: int
    newest: list[GradedStep] = field(default_factory=list)  # their size shows only at the next call
    newest_share: float = 0.0
    carried: list[tuple[GradedStep, float, float]] = field(default_factory=list)  # step, weight, `paid` at the time
    tokens: float = 0.0
    scale: float = 1.0
    paid: float = 0.0  # for one unit of weight
    payer: tuple[str, ModelCall] | None = None  # stands for the calls of one run to one model, since the last settling

    def charge(self, trace_id: str, call: ModelCall, input_tokens: int, price: float) -> float:
        if self.payer is None or (self.payer[0], self.payer[1].model) != (trace_id, call.model):
            self.settle()
            self.payer = trace_id, call
        size = max(0, input_tokens - self.last_input) * self.newest_share
        self.carried += [(step, size / self.scale, self.paid) for step in self.newest]
        self.tokens += size * len(self.newest)
        self.newest, self.last_input = [], input_tokens
        room = max(0, input_tokens - self.first_input)
        if self.tokens > room:
            self.scale *= room / self.tokens
            self.tokens = room
        self.paid += self.scale * price
        if self.scale < 1e-6:
            self.settle()
        return self.tokens * price

    def settle(self) -> None:
        for step, weight, paid_before in self.carried:
            amount = weight * (self.paid - paid_before)
            step.waste = (step.waste or 0.0) + amount
            if amount and self.payer:
                step.charges += (WasteCharge(*self.payer, "carried", amount),)
        self.carried = [
            (step, weight * self.scale, 0.0) for step, weight, _ in self.carried if weight * self.scale > 1e-3
        ]
        self.scale, self.paid = 1.0, 0.0


def split_cost(
    steps: list[GradedStep], bills: dict[ModelCall, Bill | Unpriced], side_bills: dict[ModelCall, Bill | Unpriced]
) -> tuple[Cost, list[SideCharge]]:
    """Also sets each step's `cost` and `waste`, as far as they are known."""
    graded_of: dict[object, GradedStep] = {graded.step: graded for graded in steps}
    asked: dict[ModelCall, list[GradedStep]] = defaultdict(list)
    dead_weight: dict[GradedStep, bool] = {}
    request = None
    for graded in steps:
        if type(action := graded.step) is Action:
            if not action.reattempt or request is None:
                request = graded
                if action.asked_by and not action.hosted:  # a reply is not paid for by the searches within it
                    asked[action.asked_by].append(graded)
            dead_weight[request] = action.ok is False or graded.redundant
            if action.asked_by is None or isinstance(bills[action.asked_by], Bill):
                graded.cost = graded.waste = 0.0
    parts: dict[str, float] = {"retry": 0.0, "failed_tool": 0.0, "redundant": 0.0, "carried": 0.0}
    prompts: dict[tuple[str | None, Action | None], _Prompt] = {}
    for call, bill in bills.items():
        graded, requests = graded_of[call], asked.get(call, [])
        unwasted = _charge_waste(graded, requests, bill, graded_of, parts)
        if not call.ok or not call.usage.input:
            continue
        tokens = call.usage.input
        prompt = prompts.get((call.agent, call.parent))
        if prompt is None:
            prompt = prompts[call.agent, call.parent] = _Prompt(tokens, tokens)
        elif prompt.newest or prompt.tokens:
            price = unwasted * bill.input / tokens if isinstance(bill, Bill) else 0.0
            carried = prompt.charge(graded.trace_id, call, tokens, price)
            parts["carried"] += carried
            graded.waste = None if graded.waste is None else graded.waste + carried
        prompt.last_input = tokens
        if requests:
            prompt.newest, prompt.newest_share = [each for each in requests if dead_weight[each]], 1 / len(requests)
    for prompt in prompts.values():
        prompt.settle()
    sides = _side_charges(bills, side_bills)
    if sides:
        _charge_hosted_actions(steps, [charge for charge, _ in sides])
    return _total(list(bills.values()), sides, parts), [charge for charge, _ in sides]


def _side_charges(
    bills: dict[ModelCall, Bill | Unpriced], side_bills: dict[ModelCall, Bill | Unpriced]
) -> list[tuple[SideCharge, Bill | Unpriced]]:
    sides: list[tuple[SideCharge, Bill | Unpriced]] = []
    for call, bill in side_bills.items():
        cost = bill.input + bill.output if isinstance(bill, Bill) else None
        sides.append((SideCharge("embeddings" if call.unread_address is None else "unread_request", call, cost), bill))
    for call, bill in bills.items():
        if isinstance(bill, Bill):
            for tool, calls, amount in bill.fees:
                charge = SideCharge("hosted_tool", call, amount, tool, min(calls, _MAX_FEE_CALLS))
                reason = f"no price is known for {tool} with {call.response_model or call.model}"
                own = Unpriced(reason, calls=charge.calls) if amount is None else Bill(amount, 0.0, bill.source)
                sides.append((charge, own))
    return sides


def _charge_hosted_actions(steps: list[GradedStep], charges: list[SideCharge]) -> None:
    hosted: dict[tuple[ModelCall | None, str], list[GradedStep]] = defaultdict(list)
    for graded in steps:
        if type(action := graded.step) is Action and action.hosted:
            hosted[action.asked_by, billed_name(action.tool)].append(graded)
    for charge in charges:
        actions = hosted.get((charge.call, charge.tool), [])
        for graded in actions:
            graded.cost = None if charge.cost is None else charge.cost / len(actions)


def _charge_waste(
    graded: GradedStep,
    requests: list[GradedStep],
    bill: Bill | Unpriced,
    graded_of: dict[object, GradedStep],
    parts: dict[str, float],
) -> float:
    """Returns the share of the call that was not wasted."""
    assert isinstance(graded.step, ModelCall)
    cause = _wasted_above(graded, graded_of) or (graded if graded.waste_kind else None)
    if cause:
        graded.waste_kind = cause.waste_kind
    if isinstance(bill, Unpriced):
        return 0.0
    total = graded.cost = bill.input + bill.output
    for request in requests:
        request.cost = total / len(requests)
    wasted: list[tuple[GradedStep, float]] = (
        [(cause, 1.0)] if cause else [(request, 1 / len(requests)) for request in requests if request.waste_kind]
    )
    share = 0.0
    for step, part in wasted:
        kind: WasteKind = step.waste_kind or "retry"
        parts[kind] += total * part
        step.waste = (step.waste or 0.0) + total * part
        step.charges += (WasteCharge(graded.trace_id, graded.step, kind, total * part),)
        share += part
    graded.waste = total * min(1.0, share)
    return max(0.0, 1 - share)


def _wasted_above(graded: GradedStep, graded_of: dict[object, GradedStep]) -> GradedStep | None:
    """The outermost wasted tool call below which a sub-agent made this call."""
    assert isinstance(graded.step, ModelCall)
    cause, parent = None, graded.step.parent
    for _ in range(100):
        if parent is None or parent not in graded_of:  # a pending call gives way to the one that resumes it
            break
        cause = graded_of[parent] if graded_of[parent].waste_kind else cause
        parent = parent.parent
    return cause


def _total(
    of_calls: list[Bill | Unpriced], sides: list[tuple[SideCharge, Bill | Unpriced]], parts: dict[str, float]
) -> Cost:
    bills = of_calls + [bill for _, bill in sides]
    known = [bill for bill in bills if isinstance(bill, Bill)]
    tokens_in, tokens_out = sum([bill.input for bill in known], 0.0), sum([bill.output for bill in known], 0.0)
    total = tokens_in + tokens_out
    cost = Cost(source="+".join(sorted({bill.source for bill in known if bill.source})) or None, priced=total)
    if len(known) < len(bills):
        unpriced = [bill for bill in bills if isinstance(bill, Unpriced)]
        cost.unpriced_calls = sum(bill.calls for bill in unpriced)
        cost.unknown_reason = "; ".join(list(dict.fromkeys(bill.reason for bill in unpriced))[:3])
        if all(isinstance(bill, Bill) for _, bill in sides):  # a model call says nothing of what those cost
            cost.estimate = _estimate(total, of_calls)
    elif not of_calls:
        cost.unknown_reason = "no model call was recorded"
    else:
        cost.embeddings = sum([charge.cost or 0.0 for charge, _ in sides if charge.kind == "embeddings"], 0.0)
        cost.hosted_tools = sum([charge.cost or 0.0 for charge, _ in sides if charge.kind == "hosted_tool"], 0.0)
        waste = sum(parts.values())
        waste = total if waste > total * (1 - _ROUNDING) else waste
        cost.total, cost.input, cost.output, cost.waste, cost.ideal = total, tokens_in, tokens_out, waste, total - waste
        cost.ratio = total / cost.ideal if cost.ideal else None
        cost.retry, cost.failed_tool, cost.redundant, cost.carried = parts.values()
    return cost


def _estimate(priced: float, of_calls: list[Bill | Unpriced]) -> float | None:
    """Each unpriced call by the length of its messages or, failing that, as the mean of the priced ones."""
    known = [bill.input + bill.output for bill in of_calls if isinstance(bill, Bill)]
    estimates = [bill.estimate for bill in of_calls if isinstance(bill, Unpriced)]
    if not any(known) and None in estimates:
        return None
    return priced + sum(sum(known) / len(known) if estimate is None else estimate for estimate in estimates)
