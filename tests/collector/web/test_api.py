"""The routes behind the pages."""

import csv
import io
import json
import random
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from jsonschema import Draft202012Validator

from tests.collector.web.scripts import chat, hostile, plain, recent, retried, score, troubled
from tests.support.collector import local  # noqa: F401
from tests.support.production import reconfigure
from tracegrade_collector.store.queries import facets
from tracegrade_collector.store.queries import runs as stored_runs
from tracegrade_collector.store.queries.metrics import Window
from tracegrade_collector.store.schema.tables import TABLES
from tracegrade_collector.web import trace_reader


@pytest.fixture
def collector(local):  # noqa: F811
    return local


def test_replies_have_the_shapes_that_openapi_gives(collector):
    scripts = [retried(), hostile(), troubled(), *chat()]
    score(collector, *scripts)
    described = collector.get("/api/openapi.json")
    for schema in described["components"]["schemas"].values():
        schema.setdefault("additionalProperties", False)
    assert "application/x-protobuf" in described["paths"]["/v1/traces"]["post"]["requestBody"]["content"]
    assert "text/csv" in described["paths"]["/api/runs.csv"]["get"]["responses"]["200"]["content"]
    of_a_run = ["runs/{trace_id}", "runs/{trace_id}/conversation", "traces/{trace_id}/waterfall"]
    for route in ["runs", "overview", "facets", "arrivals", *of_a_run, "traces/{trace_id}/waterfall/{row_id}"]:
        shape = described["paths"][f"/api/{route}"]["get"]["responses"]["200"]["content"]["application/json"]["schema"]
        validator = Draft202012Validator({"$ref": shape["$ref"], "components": described["components"]})
        for script in scripts:
            validator.validate(collector.get(f"/api/{route}".format(trace_id=script.trace_id, row_id=f"{2:016x}")))


def test_the_overview_is_weighted_and_keeps_unknown_costs_apart(collector):
    collector.restart_scoring(sample=0.5)
    failed = plain("Fails, and so is always kept", status="Error", model="ours")
    score(collector, failed, *(plain(f"Question {n}", minutes_ago=90) for n in range(40)))
    sampled = collector.value("SELECT count() FROM runs WHERE weight = 2")
    assert 0 < sampled < 40
    overview = collector.get("/api/overview")
    expected = {
        "runs": 2 * sampled + 1,
        "failure_rate": 1 / (2 * sampled + 1),
        "unpriced_share": 1 / (2 * sampled + 1),
        "cost": 2 * sampled * 0.0026,
        "cost_per_task": 0.0026,
        "sampled": True,
    }
    assert {key: overview["total"][key] for key in expected} == pytest.approx(expected)
    assert overview["paths"][0]["cost_per_run"] == pytest.approx(0.0026)
    earlier, later = (bucket for bucket in overview["buckets"] if bucket["runs"])
    assert (earlier["start"], earlier["runs"]) == ("2027-01-15T06:30:00Z", 2 * sampled)
    assert (later["cost"], later["waste"], later["cost_per_task"], later["unpriced_share"]) == (None, None, None, 1)


def test_runs_are_found_by_a_score_that_they_or_their_conversation_failed(collector):
    reconfigure(collector, 'rules = [{ name = "mild", forbidden = ["refund", "generate_form"] }]')
    lone, turns = retried(), chat()
    score(collector, lone, *turns, plain("Passes"))
    for name, expected in (("mild", [lone.trace_id, turns[0].trace_id]), ("' OR 1 --", [])):
        assert [run["trace_id"] for run in collector.get("/api/runs", failed_score=name)["runs"]] == expected
        assert collector.get("/api/overview", failed_score=name)["total"]["runs"] == len(expected)
        assert collector.get("/api/facets", failed_score=name, since="1h")["elsewhere"] is None


def test_the_overview_counts_waste_across_turns(collector):
    score(collector, *chat())
    total = collector.get("/api/overview")["total"]
    assert (total["runs"], total["tasks"], total["retries"], total["tool_failure_rate"]) == (2, 1, 1, 0.5)
    assert total["waste"] == pytest.approx(0.0026)


@pytest.mark.parametrize("window", ["since=1970-01-01&until=9999-01-01", "since=1h&until=2h", "until=1970-01-01"])
def test_any_window_has_a_bounded_number_of_buckets(collector, window):
    assert len(collector.http.get(f"/api/overview?{window}").raise_for_status().json()["buckets"]) <= 62


@pytest.mark.parametrize("since", ["1970-01-01", "1970-01-02", "1970-08-23", "1973-03-04"])
def test_a_window_may_begin_and_end_at_any_date(collector, since):
    score(collector, plain("Hello"))
    counts = [
        collector.get("/api/overview", since=since, until=until)["total"]["runs"]
        for until in ("1974-01-01", "2286-01-01", "2299-01-01")
    ]
    assert counts == [0, 1, 1]


def test_paging_is_exact_whatever_the_order_of_arrival(collector, monkeypatch):
    monkeypatch.setattr(stored_runs, "COUNTED", 10)
    monkeypatch.setattr(stored_runs, "_REPLACED", 0)
    collector.database.execute("SYSTEM STOP MERGES run_rows")
    ages = random.Random(1).sample(range(1, 500), 30)
    scripts = [plain(str(age), age) for age in ages]
    for start in range(0, 30, 10):
        score(collector, *scripts[start : start + 10])
    for script in scripts[20:]:  # late spans leave replaced rows behind
        collector.send([replace(script.spans[0], span_id="f" * 16, parent_id=script.spans[0].span_id, attributes={})])
    collector.advance()
    found, offset = [], 0
    while offset is not None:
        page = collector.get("/api/runs", limit=4, offset=offset)
        assert page["total"] is None
        found += [int(run["input"]) for run in page["runs"]]
        offset = page["next_offset"]
    assert found == sorted(ages)
    assert collector.get("/api/runs", since=f"{sorted(ages)[3]}m", offset=9)["total"] == 3


def test_exports_have_every_match_and_no_formula(collector, monkeypatch):
    monkeypatch.setattr(stored_runs, "_BATCH", 2)
    formulas = ["=1+1", "+1", "-1+2", "@SUM(A1)", "＝1+1"]
    score(collector, *(plain(text, model="ours") for text in [*formulas, 'a, "b"\nñ']), retried())
    text = collector.http.get("/api/runs.csv", params={"agent": "clerk"}).content.decode("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(text, newline="")))
    assert [row["input"] for row in rows] == [*(f"'{formula}" for formula in formulas), 'a, "b"\nñ']
    assert {(row["cost_total"], row["ok"], row["input_tokens"]) for row in rows} == {("", "true", "1000")}
    lines = [json.loads(line) for line in collector.http.get("/api/runs.jsonl").content.splitlines()]
    assert lines == sorted(collector.get("/api/runs")["runs"], key=lambda run: run["trace_id"])


def test_a_tool_call_known_only_from_messages_follows_the_call_that_asked(collector):
    script = recent()
    answer = {"type": "tool_call_response", "id": "c1", "response": "sunny"}
    with script.agent():
        script.model(asks=[("weather", {"city": "Vigo"}, "c1")])
        script.model(asks=[], extra={"gen_ai.input.messages": json.dumps([{"role": "tool", "parts": [answer]}])})
    score(collector, script)
    address = f"/api/traces/{script.trace_id}/waterfall"
    rows = collector.get(address)["rows"]
    assert [row["name"] for row in rows] == ["clerk", "gpt-4o", "weather", "gpt-4o"]
    assert rows[2]["parent"] == rows[0]["id"]
    content = collector.get(f"{address}/{rows[2]['id']}")
    assert (content["arguments"], content["result"]) == ('{"city":"Vigo"}', "sunny")


def test_steps_outlive_their_spans(collector):
    turns = chat()
    score(collector, *turns)
    assert collector.get(f"/api/traces/{turns[0].trace_id}/waterfall")["spans"] == "kept"
    layout = collector.database.layout
    collector.database.execute(f"TRUNCATE TABLE {layout.local(TABLES['span_rows'])}{layout.on_cluster}")
    waterfall = collector.get(f"/api/traces/{turns[0].trace_id}/waterfall")
    assert (waterfall["spans"], [row["name"] for row in waterfall["rows"]]) == ("gone", ["gpt-4o", "refund", "gpt-4o"])
    second = collector.get(f"/api/runs/{turns[0].trace_id}/conversation")["turns"][1]["entries"]
    assert (second[0]["text"], second[2]["step"]["retry"], second[-1]["text"]) == ("Try again", True, "Done.")


def test_pages_allow_only_our_own_scripts(collector):
    policy = collector.http.get("/runs").headers["content-security-policy"]
    assert "default-src 'none'; script-src 'self';" in policy and "unsafe" not in policy
    assert collector.http.get("/static/missing.js").status_code == 404


def test_a_trace_is_read_whole_once_until_a_late_span_comes(collector, monkeypatch):
    reads = []
    summarize = trace_reader.summarize
    monkeypatch.setattr(trace_reader, "summarize", lambda *given: reads.append(1) or summarize(*given))
    monkeypatch.setattr("tracegrade_collector.store.spans.rows._SLICE_BYTES", 1)
    script = retried()
    for place, span in enumerate(script.spans[1:]):  # each in a slot of its own
        span.start_ns, span.end_ns = (at + place * 10**10 for at in (span.start_ns, span.end_ns))
    score(collector, script)
    address = f"/api/traces/{script.trace_id}/waterfall"
    contents = [collector.get(f"{address}/{row['id']}") for row in collector.get(address)["rows"]]
    assert [content["attributes"] for content in contents] == [span.attributes for span in script.spans]
    collector.get(f"/api/runs/{script.trace_id}/conversation")
    assert len(reads) == 1
    collector.send([replace(script.spans[0], span_id="f" * 16, parent_id=script.spans[0].span_id, attributes={})])
    assert (len(collector.get(address)["rows"]), len(reads)) == (9, 2)


def test_large_reads_take_turns_and_a_cancelled_one_is_skipped(collector, monkeypatch):
    scripts = [plain(str(number)) for number in range(trace_reader._REQUESTS_AT_ONCE + 1)]
    score(collector, *scripts)
    *wanted, cancelled = (f"/api/traces/{script.trace_id}/waterfall" for script in scripts)
    reads, go_on, summarize = [], threading.Event(), trace_reader.summarize
    monkeypatch.setattr(trace_reader, "_LARGE_BYTES", 0)
    monkeypatch.setattr(
        trace_reader, "summarize", lambda *given: (reads.append(1), go_on.wait(30), summarize(*given))[2]
    )
    with ThreadPoolExecutor(len(wanted)) as pool:
        replies = pool.map(collector.get, wanted)
        time.sleep(0.5)
        with socket.create_connection(("127.0.0.1", collector.collector.http_port)) as connection:
            connection.sendall(f"GET {cancelled} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        collector.send(plain("Ingest goes on").spans)
        assert len(reads) <= 1
        go_on.set()
        assert [reply["spans"] for reply in replies] == ["kept"] * len(wanted)
    collector.get(wanted[0])
    assert len(reads) == len(wanted)


def test_the_last_hours_end_now_and_all_time_does_not(collector):
    score(collector, plain("A clock a little ahead", -2), plain("Two days ahead", -2880), plain("Old", 2880))
    for period, runs in (({"since": "24h"}, 1), ({"since": "all"}, 3), ({"since": "2027-01-15"}, 2)):
        assert collector.get("/api/runs", **period)["total"] == runs
        assert collector.get("/api/overview", **period)["total"]["runs"] == runs
        assert collector.get("/api/paths", **period)["runs"] == runs
    assert collector.get("/api/overview")["total"]["runs"] == collector.get("/api/paths")["runs"] == 1
    assert collector.get("/api/overview", since="all")["buckets"][0]["start"].startswith("2027-01-13")
    assert collector.get("/api/facets", since="24h")["ahead"]["runs"] == 1
    now_ms = int(collector.clock.now * 1000)
    assert collector.value(f"SELECT count() FROM runs WHERE {Window().last(3_600_000, now_ms).condition()}") == 1


def test_every_trace_has_one_fate_and_every_value_can_be_found(collector, monkeypatch):
    early, no_run, rootless = retried(), recent(), retried()
    no_run.span("GET /health")
    score(collector, early)
    collector.advance(7200)
    score(collector, no_run, *(plain("Hi", extra={"tenant.id": name}) for name in ("Ñu", "b", "c")))
    collector.send([*early.spans[:1], *rootless.spans[1:], *plain("Just now").spans])
    arrivals = collector.get("/api/arrivals")
    fates = {fate["name"]: fate["traces"] for fate in arrivals["fates"]}
    assert fates == {"run": 3, "not_run": 1, "waiting_for_root": 1, "settling": 2}
    assert arrivals["traces"] == collector.get("/api/status")["traces_last_hour"] == 7

    assert collector.get("/api/facets")["incomplete"] == []
    monkeypatch.setattr(facets, "_VALUES", 2)
    listed = collector.get("/api/facets")
    assert (listed["values"]["tenant"], listed["incomplete"]) == (["b", "c"], ["tenant"])
    assert collector.get("/api/facet-values", name="tenant", containing="ñ") == {"values": ["Ñu"]}
    monkeypatch.setattr(facets, "COUNTED", 2)
    assert "service" in collector.get("/api/facets")["incomplete"]
