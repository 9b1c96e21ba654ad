"""What one model call cost, while its run is still going on. Limits and a replay's budget ask for it."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from tracegrade._shared.attribute_names import SCOPE
from tracegrade_scorers.config.loading import load_config
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.grading.grade import cost_of_run
from tracegrade_scorers.grading.prices.bills import Unpriced, bill_side_call, price_book
from tracegrade_scorers.grading.prices.price_list import load_list_prices
from tracegrade_scorers.model.span import Span, Trace, attribute_text
from tracegrade_scorers.reading.assembly.assemble import read_run
from tracegrade_scorers.reading.assembly.side_calls import side_calls_in
from tracegrade_scorers.reading.assembly.tree import build_tree


def cost_of_call(attributes: Mapping[str, Any], config: Config) -> float | str:
    """In USD, or why it is unknown. The call is read and priced as its span will be, so the two figures agree."""
    now = time.time_ns()
    texts = {key: attribute_text(value) for key, value in attributes.items()}
    trace = Trace([Span("1" * 32, "1" * 16, "", "chat", now, now, texts, {}, scope=SCOPE)])
    if side_calls := side_calls_in(build_tree(trace)):  # by themselves, embeddings make no run
        bill = bill_side_call(side_calls[0], now, price_book(config))
        return bill.reason if isinstance(bill, Unpriced) else bill.input + bill.output
    run = read_run(trace, config)
    if run is None:
        return "a model call could not be read"
    cost = cost_of_run(run, config)
    return str(cost.unknown_reason) if cost.total is None else cost.total


def load_pricing() -> Callable[[Mapping[str, Any]], float | str]:
    """With the prices of the config file that the agent's process finds."""
    load_list_prices()
    return partial(cost_of_call, config=load_config())
