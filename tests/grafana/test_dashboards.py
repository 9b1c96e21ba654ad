"""Runs every panel's, variable's and alert's SQL on the real engine, through the route that Grafana would use."""

import json
import re

import pytest
import yaml
from pytest import approx

from deploy.grafana.source.write import GRAFANA, files
from tests.grafana.plugin import in_backend, in_browser
from tests.support.collector import START, in_process
from tests.support.traces import Script
from tracegrade_scorers.config.model import Config

BOARDS = {
    path.stem.removeprefix("tracegrade-"): json.loads(path.read_text("utf-8"))
    for path in sorted(GRAFANA.glob("dashboards/*.json"))
}
PANELS = {(name, panel["title"]): panel for name, board in BOARDS.items() for panel in board["panels"]}
(GROUP,) = json.loads((GRAFANA / "provisioning/alerting/tracegrade.json").read_text())["groups"]
RULES = {rule["uid"].removeprefix("tracegrade-"): rule for rule in GROUP["rules"]}

QUOTED = "o'brien \\' \"shop\""
NOW = int(START)
RANGE = (NOW - 3600, NOW + 3599, 86_400)
# Every model call has 1,000 tokens, and so costs a cent.
CONFIG = Config.model_validate(
    {
        "prices": {"gpt-4o": {"input": 10, "output": 0}},
        "collector": {"sampling": {"services": {"busy": 0.25}}},
    }
)


def run(*replies, service=QUOTED, age=600, failed=False, model="gpt-4o"):
    script = Script((NOW - age) * 10**9, service)
    script.resource |= {"service.version": "v1", "deployment.environment.name": "live"}
    with script.agent(extra={"tenant.id": "acme"}, status="Error" if failed else "Unset"):
        for call in replies:
            script.reply(call)
        script.model(asks=[], model=model)
    return script


class Grafana:
    def __init__(self, collector):
        self.collector = collector
        self.trace_id = ""

    def query(self, sql, time_range=RANGE, **variables):
        expanded = in_backend(in_browser(sql, {"trace_id": self.trace_id, **variables}), *time_range)
        reply = self.collector.http.post("/sql", content=expanded, params={"default_format": "JSON"})
        assert reply.status_code == 200, f"{reply.text}\n{expanded}"
        return reply.json()

    def rows(self, board, title, target=0, **variables):
        return self.query(PANELS[board, title]["targets"][target]["rawSql"], **variables)["data"]

    def check_shapes(self):
        for (board, title), panel in PANELS.items():
            for target in panel["targets"]:
                result = self.query(target["rawSql"])
                check_shape(panel, target, result, f"{board}: {title}")
        for uid, rule in RULES.items():
            model = rule["data"][0]["model"]
            sql = in_backend(model["rawSql"], *RANGE)  # alert rules have no browser
            check_shape({"type": "timeseries"}, model, self.query(sql), uid)


def check_shape(panel, target, result, where):
    kinds = {column["name"]: re.sub(r"(Nullable|LowCardinality)\(", "", column["type"]) for column in result["meta"]}
    numbers = [name for name, kind in kinds.items() if re.match(r"U?Int|Float", kind)]
    labels = [name for name, kind in kinds.items() if kind.startswith("String")]
    assert target["format"] == {"timeseries": 0, "traces": 3}.get(panel["type"], 1), where
    if panel["type"] == "timeseries":
        assert kinds["time"].startswith("DateTime") and numbers and len(numbers + labels) == len(kinds) - 1, where
        times = [row["time"] for row in result["data"]]
        assert times == sorted(times), where
    elif panel["type"] == "stat":
        assert (len(numbers), len(kinds), len(result["data"])) == (1, 1, 1), where
    elif panel["type"] == "nodeGraph":
        needed = {"nodes": {"id", "title"}, "edges": {"id", "source", "target"}}[target["refId"]]
        assert (set(labels), numbers) == (needed, ["mainstat"]), where
    elif panel["type"] == "traces":
        assert {"traceID", "spanID", "parentSpanID", "serviceName", "operationName"} <= set(labels), where
        assert kinds["startTime"] == kinds["duration"] == "Float64", where
        assert kinds["tags"] == kinds["serviceTags"] == "Array(Map(String, String))", where
    else:
        overrides = {o["matcher"]["options"]: o for o in panel.get("fieldConfig", {}).get("overrides", [])}
        assert set(overrides) <= set(kinds), where
        assert ("trace_id" in kinds) == ("trace_id" in overrides), where


def fill(grafana):
    collector = grafana.collector
    look = ("look", {}, "x")
    retried = run(("pay", {}, "!down"), ("pay", {}, "paid"))
    known = [retried, run(look), run(*[look] * 7, failed=True), run(model="unpriced"), run(look, age=86_400)]
    busy = [run(look, service="busy") for _ in range(200)]
    for number, script in enumerate(busy):
        script.spans[0].attributes["session.id"] = f"chat-{number}"
    cycle = run(look, service="broken")
    cycle.spans[0].parent_id = cycle.spans[1].span_id
    late = retried.spans.pop()
    collector.send([span for script in (*known, *busy, cycle) for span in script.spans])
    collector.advance(700)
    collector.send([late, *retried.spans])  # scored again, and sent twice
    collector.http.post("/api/scores", json={"trace_id": retried.trace_id, "name": "liked", "passed": True})
    metrics = {"accuracy": 0.9, "reliability": 0.8, "cost_per_task": 0.01, "scenario_success_rate": 0.7}
    posted = {"report": {"passed": True, "metrics": metrics}, "suite": "golden", "commit": "0123456789abcdef"}
    collector.http.post("/api/evals", json=posted).raise_for_status()
    collector.advance()
    grafana.trace_id = retried.trace_id.upper()
    grafana.looped, grafana.cycle = known[2].trace_id, cycle.trace_id
    grafana.spans = sum(len(script.spans) for script in (*known, *busy, cycle)) + 1
    grafana.spans_sent = grafana.spans + len(retried.spans)
    grafana.kept = collector.value("SELECT count() FROM runs WHERE service = 'busy'")
    reviews = [
        {"trace_id": retried.trace_id, "reviewer": "ana", "passed": True},
        {"trace_id": known[1].trace_id, "reviewer": "ana", "passed": None},
        {"trace_id": grafana.looped, "reviewer": "ana", "passed": False, "note": "<b>Stuck</b>"},
        {"trace_id": grafana.looped, "reviewer": "ben", "passed": True},
        {"trace_id": known[4].trace_id, "reviewer": "ben", "passed": False},  # of the day before
    ]
    collector.http.post("/api/reviews", json=reviews).raise_for_status()
    return grafana


@pytest.fixture(scope="module")
def grafana(tmp_path_factory):
    with in_process(tmp_path_factory.mktemp("grafana"), CONFIG) as collector:
        grafana = Grafana(collector)
        grafana.check_shapes()
        grafana.when_empty = {title: grafana.rows(board, title) for board, title in PANELS if board == "overview"}
        yield fill(grafana)


# For the service with the quotes: four runs of 3, 2, 8 and 1 (unpriced) model calls, which waste 1, 0 and 6 cents.
MONEY = {"Tasks": 4, "Spend": 0.13, "Cost per task": 0.13 / 3, "Waste": 0.07, "Ratio": 13 / 6, "Unpriced": 1 / 14}
LOOPED = {"Path": " → ".join(["look"] * 7), "Cost": 0.08, "Waste": 0.06, "Ratio": 4}
EXPECTED = {
    ("overview", "Failure rate"): [
        {
            "Outcome": "The failure rate is not known yet. It takes 20 reviews of tasks drawn from all of these, "
            "and there are 0. Run: tracegrade review --sample 50"
        }
    ],
    ("overview", "Runs"): [{"Runs": 4}],
    ("overview", "Error rate"): [{"Error rate": 0.25}],
    ("overview", "Cost per task"): [{"Cost per task": 0.13 / 3}],
    ("overview", "Waste"): [{"Waste": 0.07}],
    ("overview", "Latency, p95"): [{"Latency, p95": 320}],
    ("overview", "Unpriced"): [{"Unpriced": 1 / 14}],
    ("overview", "Runs over time"): [{"No error": 3, "Error": 1}],
    ("overview", "Error rate over time"): [{"Errors": 0.25, "Looped": 0.25}],
    ("overview", "Cost per task over time"): [{"Actual": 0.13 / 3, "Ideal": 0.02}],
    ("overview", "Latency over time"): [{"Median": 80, "p95": 320}],
    ("overview", "Cost against the ideal run"): [{"Ratio": 13 / 6}],
    ("overview", "Scores that pass"): [{"scorer": "liked (unchecked)", "passed_share": 1}],
    ("overview", "Failure rate by version"): [{"Version": "v1", "Tasks": 4, "Reviews": 0, "Failure rate": None}],
    ("overview", "Latest runs with an error"): [LOOPED],
    ("signals", "Reviewed tasks"): [{"Reviewed tasks": 2}],
    ("signals", "Failed their review"): [{"Failed their review": 1}],
    ("signals", "Reviewed tasks over time"): [{"Passed": 1, "Failed": 1}],
    ("signals", "Latest reviews"): [
        {"Reviewer": "ben", "Verdict": "passed"},
        {"Reviewer": "ana", "Verdict": "failed", "Note": "<b>Stuck</b>"},
        {"Verdict": "skipped"},
        {"Verdict": "passed"},
    ],
    ("cost", "Spend"): [{"Spend": 0.13}],
    ("cost", "Waste"): [{"Waste": 0.07}],
    ("cost", "Ratio"): [{"Ratio": 13 / 6}],
    ("cost", "Unpriced"): [{"Unpriced": 1 / 14}],
    ("cost", "The parts of the waste"): [{"Retries": 0.01, "Failed tools": 0, "Redundant calls": 0.06, "Carried": 0}],
    ("cost", "Retries per task"): [{"Retries": 0.25, "Identical": 0.25, "Repeats": 1.75}],
    ("cost", "By model"): [
        {"Model": "gpt-4o", "Calls": 13, "Tokens in": 13_000, "Spend": 0.13, "Waste": 0.07, "Unpriced": 0},
        {"Model": "unpriced", "Spend": None, "Unpriced": 1},
    ],
    ("cost", "By tool"): [
        {"Tool": "look", "Calls": 8, "Redundant": 6, "Waste": 0.06},
        {"Tool": "pay", "Calls": 2, "Failed": 0.5, "Retries": 1, "Waste": 0.01},
    ],
    ("cost", "By tenant"): [{"Tenant": "acme", **MONEY}],
    ("cost", "By version"): [{"Version": "v1", **MONEY}],
    ("cost", "Runs above 3×"): [LOOPED],
    ("paths", "Most common paths"): [
        {"Path": path, "Runs": 1} for path in ("(no tool)", "look", LOOPED["Path"], "pay → pay")
    ],
    ("paths", "New paths"): [{"Path": path} for path in ("(no tool)", LOOPED["Path"], "pay → pay")],
    ("paths", "Tasks that loop"): [{"Loop": 0.25, "Stuck": 0}],
    ("paths", "Loops"): [LOOPED],
    ("paths", "From tool to tool"): [
        {"id": node, "mainstat": calls} for node, calls in (("(end)", 4), ("(start)", 4), ("look", 8), ("pay", 2))
    ],
    ("trace", "Spans"): [{"serviceName": QUOTED, "statusCode": code} for code in (0, 0, 2, 0, 0, 0)],
    ("trace", "Steps"): [
        {"Call": "gpt-4o", "Cost": 0.01},
        {"Call": "pay", "Result": "failed: down"},
        {"Waste": 0.01},
        {"Call": "pay", "Wasted as": "retry"},
        {"Waste": 0},
    ],
    ("trace", "Scores"): [{"Score": "liked", "Passed": True}],
    ("evals", "By commit"): [{"Commit": "0123456789", "Verdict": "passed", "Accuracy": 0.9, "Ratio": None}],
    ("evals", "1. Accuracy"): [{"suite": "golden", "accuracy": 0.9}],
    ("evals", "2. Reliability"): [{"reliability": 0.8}],
    ("evals", "3. Cost per task"): [{"cost per task": 0.01}],
    ("evals", "4. Scenarios"): [{"scenario success rate": 0.7}],
}
SIGNAL_PANELS = {
    ("signals", title)
    for title in ("Tasks with a signal", "Not fully checked", "Signals over time", "By signal", "Latest signals")
}


def selected_service(grafana):
    (variable,) = (each for each in BOARDS["overview"]["templating"]["list"] if each["name"] == "service")
    return [row["value"] for row in grafana.query(variable["query"]["rawSql"])["data"] if "brien" in row["value"]]


@pytest.mark.parametrize("panel", EXPECTED, ids=" ".join)
def test_panel_values(grafana, panel):
    chosen = {"service": selected_service(grafana), "agent": ["clerk", "other"], "tenant": ["acme"]}
    rows = grafana.rows(*panel, **({} if panel[0] == "evals" else chosen))
    assert len(rows) == len(EXPECTED[panel])
    for row, expected in zip(rows, EXPECTED[panel], strict=True):
        assert {column: row[column] for column in expected} == approx(expected)


def test_every_panel_has_its_values_checked():
    assert {panel for panel in PANELS if panel[0] != "health"} == set(EXPECTED) | SIGNAL_PANELS


def test_collector_health(grafana):
    rows = {title: grafana.rows(board, title) for board, title in PANELS if board == "health"}
    assert rows.pop("Spans received") == [{"Spans received": grafana.spans}]
    assert rows.pop("Received a second")[0]["Spans"] == approx(grafana.spans / RANGE[2])
    became = {row["became"]: row["traces"] for row in rows.pop("What became of traces")}
    assert became == {"run": grafana.kept + 5, "sampled_out": 200 - grafana.kept, "set_aside": 1}
    assert rows.pop("Traces set aside")[0]["trace_id"] == grafana.cycle
    assert rows.pop("Incomplete runs") == [{"Incomplete runs": 0}]
    assert (rows.pop("Scorer faults"), rows.pop("Scorer faults over time")) == ([{"Scorer faults": 0}], [])
    assert rows.pop("Since the last span")[0]["Since the last span"] is not None
    assert rows.pop("From last span to score")[0].keys() == {"time", "Median", "Longest"}
    assert sum(row["Rows"] for row in rows.pop("Disk")) > grafana.spans_sent
    assert not rows


def test_shapes_with_data(grafana):
    grafana.check_shapes()


def test_an_empty_database_shows_unknown_and_not_zero(grafana):
    assert grafana.when_empty["Runs"] == [{"Runs": 0}]
    for title in ("Error rate", "Cost per task", "Waste", "Latency, p95"):
        assert grafana.when_empty[title] == [{title: None}]


def test_sampled_runs_count_by_their_weight(grafana):
    assert 30 < grafana.kept < 70
    assert grafana.rows("overview", "Runs", service=["busy"]) == [{"Runs": 4 * grafana.kept}]
    assert grafana.rows("cost", "Spend", service=["busy"])[0]["Spend"] == approx(4 * grafana.kept * 0.02)
    assert grafana.rows("cost", "By tool", service=["busy"])[0]["Calls"] == 4 * grafana.kept
    assert grafana.rows("overview", "Error rate")[0]["Error rate"] == approx(1 / (4 + 4 * grafana.kept))


def test_the_graphs_edges_join_its_nodes(grafana):
    edges = grafana.rows("paths", "From tool to tool", 1, service=selected_service(grafana))
    moves = {(edge["source"], edge["target"]): edge["mainstat"] for edge in edges}
    assert (moves["look", "look"], moves["(start)", "look"], moves["(start)", "(end)"], len(moves)) == (6, 2, 1, 7)


def test_the_waterfall_keeps_milliseconds(grafana):
    starts = [span["startTime"] for span in grafana.rows("trace", "Spans")]
    assert [start - starts[0] for start in starts] == approx([0, 20, 40, 60, 80, 100], abs=0.001)


def test_every_variable_lists_its_values(grafana):
    variables = {(name, v["name"]): v for name, board in BOARDS.items() for v in board["templating"]["list"] or ()}
    values = {
        key: [row["value"] for row in grafana.query(variable["query"]["rawSql"])["data"]]
        for key, variable in variables.items()
        if variable["type"] == "query"
    }
    listed = [values["paths", name] for name in ("agent", "version", "environment", "tenant")]
    assert (listed, values["evals", "suite"]) == ([["clerk"], ["v1"], ["live"], ["acme"]], ["golden"])


def test_alert_rules_give_a_value_for_each_service_with_enough_runs(grafana):
    values = {uid: grafana.query(rule["data"][0]["model"]["rawSql"])["data"] for uid, rule in RULES.items()}
    assert {uid: row["value"] for uid, (row,) in values.items()} == approx(
        {"failures": 0, "cost": 0.02, "ratio": 1, "unpriced": 0, "silence": grafana.spans_sent}
    )
    silent = grafana.query(RULES["silence"]["data"][0]["model"]["rawSql"], (NOW + 5000, NOW + 5900, 60))
    assert silent["data"][0]["value"] == 0


def test_the_committed_files_are_current():
    assert {path: path.read_text("utf-8") for path in files()} == files(), "run `make dashboards`"
    assert len(files()) == len(BOARDS) + 1


def test_everything_names_the_provisioned_data_source():
    (source,) = yaml.safe_load((GRAFANA / "provisioning/datasources/tracegrade.yaml").read_text())["datasources"]
    named = {
        (target["datasource"]["type"], target["datasource"]["uid"]) for p in PANELS.values() for target in p["targets"]
    }
    assert named == {(source["type"], source["uid"])}
    assert {rule["data"][0]["datasourceUid"] for rule in RULES.values()} == {source["uid"]}
