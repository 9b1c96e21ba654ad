"""One table of metrics serves the API, the commands, alerts, the gate and Grafana."""

from pathlib import Path

import pytest

from tests.grafana.test_dashboards import Grafana
from tests.support.collector import local  # noqa: F401
from tests.support.production import play, task
from tracegrade_collector.alerts.thresholds import Gauge
from tracegrade_scorers.config.alerts import Alerts, Threshold
from tracegrade_scorers.gate.report import conclude, heading
from tracegrade_scorers.gate.results import Attempt, CaseResults
from tracegrade_scorers.gate.thresholds import CRITICAL_GATE, GATES, GateLimits
from tracegrade_scorers.metrics import METRICS
from tracegrade_scorers.model.graded import Cost
from tracegrade_scorers.model.signal import SIGNALS
from tracegrade_scorers.reports.wording import gate_figures
from tracegrade_scorers.suite.model import Thresholds


def test_a_metric_has_one_value_wherever_it_is_shown(local):  # noqa: F811
    for version in "12":
        calls = ("look", "find", "mail", ("pay", {}, "!down"))
        turns = (task(local, call, session=version, version=version, error="down" * (call == "look")) for call in calls)
        play(local, *turns)
    gauge = Gauge(local.database, Alerts(), int(local.clock.now * 1000))
    watched = {name: gauge.measure(Threshold(metric=name, max=0.5)).value for name in METRICS if METRICS[name].measure}
    assert (watched["error_rate"], watched["task_error_rate"]) == (0.25, 1)
    overview, compared = local.get("/api/overview")["total"], local.get("/api/compare")
    comparison = compared["after"] | {entry["metric"]: entry["after"] for entry in compared["metrics"]}
    for shown in (overview, comparison):
        shared = {"error_rate", "task_error_rate", "tool_error_rate", "task_tool_error_rate", "cost_per_task"}
        assert shared <= shown.keys()
        assert all(shown[name] == pytest.approx(watched[name]) for name in shown.keys() & watched.keys())
    for title, name in (("Error rate", "error_rate"), ("Latency, p95", "p95_run_duration_ms")):
        assert Grafana(local).rows("overview", title) == [{title: watched[name]}]
    # The released name keeps the meaning that it had in each place.
    released = {entry["name"]: entry["after"] for entry in compared["metrics"]}
    assert (overview["failure_rate"], released["failure_rate"]) == (0.25, 1)
    assert gauge.measure(Threshold(metric="failure_rate", max=0.5)).value == 1


def test_the_manual_defines_every_metric_of_production():
    page = (Path(__file__).parents[1] / "docs/reference/metrics.md").read_text("utf-8")
    defined = "".join(row.split("|")[1] for row in page.splitlines() if row.startswith("|"))
    assert [name for name, metric in METRICS.items() if metric.measure and f"`{name}`" not in defined] == []


def test_every_threshold_has_a_gate_that_bounds_the_right_way():
    keys = {field.alias for field in Thresholds.model_fields.values()} - {"blockDeployOnFailure", "maxSignalRates"}
    assert GATES.keys() == {*keys, CRITICAL_GATE, *(f"maxSignalRates.{name}" for name in ("any", *SIGNALS))}
    assert all(name.startswith("min") == gate.metric.higher_is_better for name, gate in GATES.items())


def test_a_gate_goes_by_its_metric_and_not_by_its_name(monkeypatch):
    monkeypatch.setitem(GATES, "budget", GATES["maxCostPerTask"])
    monkeypatch.setitem(GATES, "minCostlyRetries", GATES["maxRetriesPerTask"])
    results = [CaseResults("a", attempts=[Attempt(True, cost=Cost(unknown_reason="no price"), llm_calls=1)])]
    limits = GateLimits({"budget": 0.05, "minCostlyRetries": 1})
    budget, retries = conclude(heading("suite", None), results, limits, None)["gates"]
    assert (budget["passed"], budget["detail"], gate_figures(budget)) == (False, "no price", ("unknown", "≤ $0.05"))
    assert (retries["passed"], gate_figures(retries)) == (True, ("0.00", "≤ 1.00"))
