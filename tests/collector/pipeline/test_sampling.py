"""A tenth of 20,000 runs gives the totals of all."""

import math
import random

import pytest

from tests.collector.traces import chat, root
from tests.support.captures import capture
from tests.support.collector import in_process
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.grading.grade import grade
from tracegrade_scorers.reading.assembly.assemble import read_runs
from tracegrade_scorers.reading.files.read import read_traces

RUNS, RATE = 20_000, 0.1


def made_up_sizes(luck):
    """Model calls and cost. One run in 200 is a runaway, and those are over half of the spend."""
    return [(120, 4.0) if luck.random() < 0.005 else (1, luck.lognormvariate(-5, 1.2)) for _ in range(RUNS)]


def real_sizes(luck):
    config = Config()
    runs = read_runs(read_traces(sorted(capture("data/tau2-bench-runs").glob("*.json.gz"))), config)
    sizes = [(120 if run.span_count >= 100 else 1, grade([run], config).cost.priced) for run in runs]
    runaways = [size for size in sizes if size[0] > 1]
    # Fewer runaways than in the files, to keep the test quick. The others then pass as ordinary runs, which is harder.
    return [luck.choice(runaways) if luck.random() < 0.002 else (1, luck.choice(sizes)[1]) for _ in range(RUNS)]


@pytest.mark.parametrize("sizes_of", [made_up_sizes, real_sizes])
@pytest.mark.slow
def test_weighted_totals_are_within_three_standard_errors_and_no_error_is_missed(tmp_path, sizes_of):
    luck = random.Random(5)
    spans, failed, total = [], set(), 0.0
    by_chance = {}  # the runs and the cost of each conversation or run that is not kept for certain
    certain = set()
    for number, (calls, cost) in enumerate(sizes_of(luck), 1):
        session = f"talk-{number // 2}" if number % 10 < 2 else None
        fails, tokens = luck.random() < 0.02, round(cost / calls * 1e6)
        spans.append(root(number, session, status="Error" if fails else "Unset"))
        spans += (chat(number, 2 + call, tokens) for call in range(calls))
        total += tokens * calls / 1e6
        runs, spent = by_chance.get(session or number, (0, 0))
        by_chance[session or number] = runs + 1, spent + tokens * calls / 1e6
        failed |= {spans[-1].trace_id} if fails else set()
        certain |= {session or number} if fails or calls > 1 else set()
    drawn = [unit for key, unit in by_chance.items() if key not in certain]
    errors = [math.sqrt(sum(unit[part] ** 2 for unit in drawn) * (1 - RATE) / RATE) for part in (0, 1)]

    config = Config.model_validate({"prices": {"gpt-4o": {"input": 1, "output": 0}}})
    with in_process(tmp_path, config, sample=RATE) as local:
        for start in range(0, len(spans), 20_000):
            local.send(spans[start : start + 20_000])
        local.advance()
        [[scored, runs, cost]] = local.sql("SELECT count(), sum(weight), sum(weight * cost_total) FROM runs")
        assert scored < RUNS * 0.15
        assert abs(runs - RUNS) < 3 * errors[0]
        assert abs(cost - total) < 3 * errors[1] < 0.3 * total
        assert local.get("/api/cost")["total"]["cost"] == pytest.approx(cost)
        assert {row[0] for row in local.sql("SELECT trace_id FROM runs WHERE NOT ok AND weight = 1")} == failed
