"""Findings, spend, comparisons and coverage."""

import json
import random
import subprocess
import sys

import pytest

from tests.support.command import tracegrade
from tests.support.production import play, task
from tests.support.traces import Script
from tracegrade._shared.formatting import money
from tracegrade._shared.server_extra import SERVER_MODULES
from tracegrade_collector.analysis.differences import difference
from tracegrade_collector.store.queries.metrics import Sample
from tracegrade_scorers.suite.coverage import coverage
from tracegrade_scorers.suite.loading import suite_of


def test_findings_group_errors_and_account_for_all_the_waste(local):
    scripts = [task(local, ("pay", {}, f"!order #{n} of 'a{n}' is locked"), "pay") for n in range(3)]
    scripts += [task(local, ("pay", {}, f"!HTTP {status}")) for status in (404, 503)]
    scripts += [task(local, ("mail", {}, "!down"), session="s", ago=9), task(local, "mail", session="s")]
    scripts += [task(local, "look", "look", "look"), task(local, error="crash 1"), task(local, error="crash 2")]
    play(local, *scripts)
    local.http.post("/api/scores", json={"trace_id": scripts[0].trace_id, "name": "thumb", "value": False})
    result = local.get("/api/findings")
    found = {(f["kind"], f["tool"], f["error"]): f for f in result["findings"]}
    locked = found["tool_error", "pay", "order #0 of 'a0' is locked"]
    assert locked["title"] == "pay fails in 62.5% of calls and wastes $0.013 a day"
    assert [(each["calls"], each["waste"]) for each in locked["errors"]] == [
        (calls, pytest.approx(calls * 0.0026)) for calls in (3, 1, 1)
    ]
    assert set(locked["errors"][0]["examples"]) == {script.trace_id for script in scripts[:3]}
    assert found["tool_error", "mail", "down"]["waste"] == pytest.approx(0.0026)  # its retry came a turn later
    assert found["redundant", "look", None]["loops"] == 1
    assert found["run_error", None, "crash 1"]["runs"] == 2
    signals = {f["signal"] for f in found.values() if f["kind"] == "signal"}
    assert signals == {"unrecovered_failure", "unreported_failure"}
    assert len(found) == 5 + len(signals) and found["score", None, None]["score"] == "thumb"
    assert sum(f["waste"] or 0 for f in found.values()) == pytest.approx(result["waste"])
    impacts = [f["impact"] for f in result["findings"]]
    assert impacts == sorted(impacts, reverse=True)
    assert local.get("/api/findings", tenant="' OR 1 --")["findings"] == []


def test_an_unknown_cost_is_never_shown_as_zero_nor_span_text_as_markup(local):
    hostile = "[red]\x1b[2J"
    unpriced = task(local, ("pay", {}, "!down"), more={"tenant.id": hostile})
    for span in unpriced.spans[1::2]:
        span.attributes["gen_ai.request.model"] = "invented"
    play(local, task(local, "look"), unpriced)
    spend = local.get("/api/cost", by="tenant")
    assert [(row["name"], row["cost"], row["unpriced_share"]) for row in spend["rows"]] == [
        (None, pytest.approx(0.0052), 0),
        (hostile, None, 1),
    ]
    assert spend["total"]["unpriced_share"] == 0.5
    assert [(row["cost"], row["waste"]) for row in local.get("/api/cost", by="tool")["rows"]] == [
        (pytest.approx(0.0026), 0),
        (None, None),
    ]
    assert local.get("/api/findings")["findings"][0]["title"] == "pay fails in 100% of calls, at an unknown cost"
    shown = tracegrade("cost", "--by", "Tenant", "--url", local.url, env={"COLUMNS": "80"}).stdout
    assert "[red]\\x1b[2J" in shown and "unknown" in shown and max(map(len, shown.splitlines())) <= 80


def test_small_and_partly_priced_amounts_stay_true(local):
    partly = task(local, ("pay", {}, "!down"), "pay", ago=10 * 86400)
    partly.spans[-1].attributes["gen_ai.request.model"] = "invented"
    play(local, partly, task(local, service="dear", tokens=10**6))
    spend = local.get("/api/cost", by="model", since="30d")
    assert spend["total"]["waste"] == spend["rows"][0]["waste"] == pytest.approx(0.0026)
    assert local.get("/api/findings", since="30d")["findings"][0]["title"].endswith("wasted $0.0026 in all")
    assert [money(amount) for amount in (0, 0.004, 0.006)] == ["$0", "$0.004", "$0.006"]


@pytest.mark.slow
def test_an_empty_answer_says_where_the_runs_are(local, tmp_path):
    nothing = tracegrade("promote", "--uncovered", "1", "--suite", tmp_path / "golden", "--url", local.url)
    assert nothing.returncode == 2 and "the collector has scored none yet" in nothing.stderr
    play(local, task(local, "look", ago=10 * 86400))
    assert "but 1 run from 2027-01-05 to 2027-01-05. Try --since 2027-01-05" in (
        tracegrade("findings", "--url", local.url).stdout
    )
    assert "with --service shpo. The latest have: shop" in (
        tracegrade("cost", "--service", "shpo", "--url", local.url).stdout
    )


def test_a_faulty_verdict_is_told_plainly(local):
    refused = local.http.post("/api/scores", json={"trace_id": "a" * 32, "name": "thumb", "valu": 1})
    assert refused.json()["detail"] == "body.score.valu: Extra inputs are not permitted"


@pytest.mark.slow
def test_compare_gates_on_what_is_significantly_worse(local):
    luck = random.Random(1)

    def release(version, tasks=60, tool="look", tokens=1000, failing=0.05, ago=5):
        for _ in range(tasks):
            size, error = tokens and int(tokens * luck.uniform(0.5, 1.5)), "down" * (luck.random() < failing)
            yield task(local, tool, version=version, tokens=size, error=error, ago=ago)

    play(
        local, *release("old", ago=9000), *release("same"), *release("dear", tokens=1500), *release("bad", failing=0.4)
    )
    play(local, *release("few", 8, failing=1), *release("dark", tokens=None), *release("other", tool="guess"))

    def compared(after, before="old", **more):
        result = local.get("/api/compare", before=before, after=after, **more)
        return result["verdict"], [entry["name"] for entry in result["metrics"] if entry["verdict"] == "worse"]

    assert compared("same") == compared("other") == compared("old", "bad") == ("passed", [])
    assert compared("dear") == ("regressed", ["cost_per_task"])
    assert compared("dear", tolerance=1)[0] == compared("dear", ignore="cost_per_task")[0] == "passed"
    assert compared("bad") == ("regressed", ["failure_rate"])
    assert compared("few") == compared("dark") == ("inconclusive", [])
    assert compared("1h..", "3h..1h", version="old")[0] == "inconclusive"
    assert local.get("/api/compare", before="3h..1h", after="1h..now")["after"]["tasks"] == 308
    assert local.http.get("/api/compare?before=old&after=nope").status_code == 404
    shifted = tracegrade("compare", "old", "other", "--fail-on-shift", "--json", "--url", local.url)
    assert shifted.returncode == 1 and json.loads(shifted.stdout)["transitions"]["distance"] == 1
    narrow = tracegrade("compare", "old", "other", "--url", local.url, env={"PYTHONIOENCODING": "ascii"})
    assert narrow.returncode == 0 and "(start) -> guess" in narrow.stdout
    few = tracegrade("compare", "old", "few", "--url", local.url)
    assert few.returncode == 3 and "too few tasks to compare the mix" in few.stdout


@pytest.mark.parametrize("is_rate", [True, False])
def test_intervals_hold_under_sampling_that_keeps_every_failure(is_rate):
    luck = random.Random(2)

    def sampled():
        units = []
        for _ in range(1000):
            failed = luck.random() < 0.05
            if failed or luck.random() < 0.2:
                units.append((1 if failed else 5, failed if is_rate else luck.lognormvariate(failed, 1)))
        sums = [sum(w**a * x**b for w, x in units) for a, b in ((1, 0), (1, 1), (2, 0), (2, 1), (2, 2))]
        return Sample(len(units), *sums)

    intervals = [difference(sampled(), sampled(), is_rate).interval for _ in range(400)]
    assert 0.92 <= sum(low <= 0 <= high for low, high in intervals) / 400 <= 0.98


def test_coverage_counts_new_tools_and_transitions_but_not_retries_or_parallel_order(local):
    parallel = Script(int(local.clock.now * 1e9))
    with parallel.agent():
        parallel.reply(("pay", {}, "ok"), ("look", {}, "ok"))
        parallel.reply()
    covered = [parallel, task(local, "look", ("pay", {}, "!down"), "pay"), task(local, "Look")]
    play(local, *covered, task(local, "pay", "look"), task(local, "guess", tokens=9000), task(local, "guess"))
    cases = [{"id": tools[-1], "input": "x", "expectedActions": tools} for tools in (["look", "pay"], ["fax"])]
    result = coverage(suite_of(cases), local.get("/api/paths"))
    assert result["uncovered"]["run_share"] == 0.5
    assert result["uncovered"]["cost"] == pytest.approx(0.0452 + 0.0052 + 0.0078)
    assert [(path["path"], path["runs"]) for path in result["paths"]] == [(["guess"], 2), (["pay", "look"], 1)]
    assert [(move["from"], move["to"]) for move in result["transitions"]] == [("pay", "look")]
    assert result["stale_cases"] == [{"id": "fax", "path": ["fax"]}]


def test_the_commands_need_no_server_extra():
    commands = ("cost", "findings", "compare", "coverage", "promote", "rescore")
    modules = [*(f"commands.{name}" for name in commands), "commands.suite_additions"]
    imports = "".join(f"import tracegrade_collector.{module}; " for module in modules)
    code = f"{imports}import sys; print(sorted({SERVER_MODULES} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
