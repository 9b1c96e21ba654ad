"""An eval that was stored with its runs."""

import itertools
from types import SimpleNamespace

import pytest

from tests.support.collector import in_process
from tests.support.replay import case, look_up, think
from tracegrade_collector.store.queries.watch import last_arrivals
from tracegrade_scorers import evaluate
from tracegrade_scorers.replay.collector_requests import store_eval
from tracegrade_scorers.reports.runs.examples import shown_runs


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    with in_process(tmp_path_factory.mktemp("evals")) as handle:
        yield handle


@pytest.fixture(scope="module")
def stored(collector, tmp_path_factory):
    def store(answers, **marks):
        def agent(message):
            think()
            look_up("the order")
            return next(answers) if message == "flaky" else "shipped"

        out = tmp_path_factory.mktemp("report")
        cases = [case(name, expectedOutput="shipped") for name in ("flaky", "steady")]
        report = evaluate(agent, cases, iterations=2, concurrency=1, out=out).data | marks
        store_eval(collector.url, report, shown_runs(report, out), out)
        return report

    store(itertools.repeat("shipped"), uncommitted=False)
    report = store(iter(["shipped", "lost"]), narrowed=True, collector_url=collector.url)
    collector.advance()
    after, before = collector.http.get("/api/evals").json()["evals"]
    return SimpleNamespace(before=before, after=after, trace_id=report["cases"][0]["failures"][0]["trace_id"])


def test_its_runs_open_with_arguments_and_costs_and_are_not_productions(collector, stored):
    address = f"/api/traces/{stored.trace_id}/waterfall"
    waterfall = collector.http.get(address).json()
    assert (waterfall["outcome"], waterfall["replayed_run"]["cost"]["total"]) == ("replay", pytest.approx(0.0035))
    tool = next(row for row in waterfall["rows"] if row["role"] == "tool")
    content = collector.http.get(f"{address}/{tool['id']}").json()
    assert (content["arguments"], content["result"]) == ('{"what":"the order"}', "found the order")
    assert collector.http.get("/api/runs").json()["runs"] == []
    assert last_arrivals(collector.database, 0) == {}  # or they would hide that production has fallen silent
    page = collector.http.get(f"/evals/{stored.after['id']}/report").text
    assert "They part here" in page and f'href="{collector.url}/runs/{stored.trace_id}"' in page


def test_a_partial_eval_is_out_of_the_trend_and_its_cases_can_be_compared(collector, stored):
    assert (stored.before["in_trend"], stored.after["in_trend"], stored.after["narrowed"]) == (True, False, True)
    changes = collector.http.get(f"/api/evals/{stored.after['id']}/changes?against={stored.before['id']}").json()
    [changed] = changes["changed"]
    assert (changed["id"], changed["change"], changed["trace_id"]) == ("flaky", "worse", stored.trace_id)
    assert (changed["significant"], changes["unchanged"]) == (False, 1)
