"""Money belongs to the run that spent it, and every place that shows it gives the same figure."""

import csv
import io
import json
import random
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest
from pytest import approx

from tests.grafana.test_dashboards import Grafana
from tests.support.collector import START, in_process
from tests.support.command import tracegrade
from tests.support.production import config_of, play, reconfigure, task
from tests.support.traces import Script
from tracegrade_collector.store.migrations.old_waste import attribute_old_waste

CALL = 0.0026  # of gpt-4o, with 1,000 tokens in and 10 out
DAY = 86_400
PRICES = '[prices."gpt-4o"]\ninput = 10\noutput = 0\n'


def ago(local, moment):
    return local.clock.now - datetime.fromisoformat(moment).replace(tzinfo=UTC).timestamp()


def by_name(local, by, **more):
    return {row["name"]: row for row in local.get("/api/cost", by=by, **more)["rows"]}


def read_csv(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"), newline="")))


@pytest.mark.slow
def test_a_conversation_that_crosses_midnight_is_billed_to_both_months(local):
    reconfigure(local, PRICES)
    for moment, tokens in (("2026-11-30T23:50", 100_000), ("2026-12-01T00:10", 900_000)):
        play(local, task(local, session="s", ago=ago(local, moment), tokens=tokens, more={"tenant.id": "=acme"}))

    def month(name, *flags):
        return tracegrade("cost", "--month", name, "--by", "tenant,model", "--url", local.url, *flags).stdout

    november, december = (json.loads(month(name, "--json")) for name in ("2026-11", "2026-12"))
    assert (november["total"]["cost"], december["total"]["cost"]) == approx((1, 9))
    assert december["rows"][0]["names"] == {"tenant": "=acme", "model": "gpt-4o"}
    assert (november["total"]["tasks"], november["total"]["cost_per_task"]) == approx((1, 10))
    assert (december["total"]["tasks"], december["total"]["runs"]) == (0, 1)
    assert "Spend in December 2026" in (shown := month("2026-12")) and "=acme / gpt-4o" in shown and "$9.00" in shown
    [row] = read_csv(month("2026-12", "--csv"))
    assert (row["tenant"], row["model"], float(row["cost"])) == ("'=acme", "gpt-4o", approx(9))
    assert list(by_name(local, "month", since="2026-01-01")) == ["2026-12", "2026-11"]
    manual = (Path(__file__).parents[3] / "docs/reference/sql.md").read_text("utf-8")
    by_tenant, by_tool = re.findall(r"(?ms)^(SELECT .*?);$", manual)
    assert (local.sql(by_tenant), local.sql(by_tool)) == ([["=acme", approx(9), 0]], [])


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--month", "2026-13"], "not a month such as 2026-12"),
        (["--month", "2026-12", "--since", "1d"], "leave out --since"),
        (["--by", "tenant,colour"], "cannot group by 'colour'"),
    ],
)
def test_bad_options_are_named(flags, complaint):
    refused = tracegrade("cost", *flags)
    assert refused.returncode == 2 and complaint in refused.stderr


def test_waste_that_shows_only_across_turns_moves_to_the_turn_that_paid(local):
    first = task(local, ("pay", {}, "!down"), session="s", version="1.0", ago=30 * 3600)
    play(local, first)
    assert by_name(local, "version", since="7d")["1.0"]["waste"] == approx(CALL)  # nothing has made it good yet
    second = task(local, "pay", session="s", version="2.0")
    play(local, second)
    assert {name: row["waste"] for name, row in by_name(local, "version", since="7d").items()} == approx(
        {"1.0": 0, "2.0": CALL}
    )
    today = local.get("/api/overview")["total"]
    assert (today["waste"], today["retries"], today["tasks"]) == approx((CALL, 1, 0))
    [finding] = local.get("/api/findings")["findings"]
    assert (finding["title"], finding["error"]) == ("pay went wrong in earlier turns and wastes $0.0026 a day", "down")
    listed = local.get("/api/runs", since="7d", sort="waste_in_task")
    assert [run["trace_id"] for run in listed["runs"]] == [second.trace_id, first.trace_id]
    assert listed["in_task"][second.trace_id] == approx({"waste": CALL, "retries": 1})
    assert local.record(first.trace_id)["cost"]["waste"] == approx(CALL)  # the record is of the run by itself

    local.http.post("/api/delete", json={"by": "trace", "values": [second.trace_id]}).raise_for_status()
    local.advance()
    assert by_name(local, "version", since="7d")["1.0"]["waste"] == approx(CALL)


def test_carrying_a_failed_call_is_charged_to_each_later_turn_that_carries_it(local):
    reconfigure(local, PRICES)
    first = Script(int((local.clock.now - 60) * 1e9))
    with first.agent(extra={"gen_ai.conversation.id": "s", "user.id": "first"}):
        first.reply(("pay", {}, "!down"), tokens=1000)
        first.reply(tokens=1500)
    play(local, first, task(local, session="s", tokens=2000, more={"user.id": "second"}))
    wasted = {name: row["waste"] for name, row in by_name(local, "user,tool").items()}
    assert wasted == approx({"first / pay": 0.01 + 0.005, "second / pay": 0.005})


def test_an_earlier_turns_waste_stays_a_part_of_its_cost_when_prices_change(local):
    play(local, task(local, ("pay", {}, "!down"), session="s", version="1", ago=60))
    reconfigure(local, PRICES)
    play(local, task(local, session="s", version="2"))
    assert by_name(local, "version")["1"]["waste"] == approx(CALL)


def test_a_long_conversations_failures_are_found_in_the_window_of_their_turn(local):
    reconfigure(local, 'rules = [{ name = "no-wipe", forbidden = "wipe" }]')
    play(local, task(local, session="s", ago=30 * 3600))
    play(local, task(local, ("pay", {}, "!down"), "wipe", session="s"))
    assert {finding["title"] for finding in local.get("/api/findings")["findings"]} == {
        "pay fails in 100% of calls and wastes $0.0026 a day",
        "no-wipe fails in 100% of the tasks scored",
        "In 100% of runs, a tool failed and nothing made it good",
        "In 100% of runs, a tool failed and the answer does not say so",
    }
    assert "pay fails in 100%" in tracegrade("findings", "--url", local.url).stdout


def test_a_tool_has_one_finding_with_its_errors_beneath(local):
    errors = ["timeout", "timeout", "rate limited"]
    play(local, *(task(local, ("crm", {}, f"!{error}"), "crm") for error in errors), task(local, "crm", "crm"))
    play(local, *(task(local, ("mail", {}, "!smtp down"), "mail") for _ in range(2)))
    play(local, *(task(local, "look") for _ in range(20)))
    crm, mail = local.get("/api/findings")["findings"]
    assert (
        crm["title"] == "crm fails in 37.5% of calls, is repeated needlessly in 12.5% of calls and wastes $0.0104 a day"
    )
    assert [(each["error"], each["calls"], each["waste"]) for each in crm["errors"]] == [
        ("timeout", 2, approx(2 * CALL)),
        ("rate limited", 1, approx(CALL)),
    ]
    assert (mail["share"], list(by_name(local, "tool"))) == (0.5, ["crm", "mail", "look"])
    assert "rate limited (1 call, $0.0026 wasted)" in tracegrade("findings", "--url", local.url).stdout


def test_a_run_that_costs_many_times_its_services_usual_is_named(local):
    reconfigure(local, PRICES)
    costly = task(local, tokens=26_000, more={"tenant.id": "acme"})
    play(local, costly, task(local, tokens=9000), *(task(local, ago=3 * DAY) for _ in range(6)))
    play(local, *(task(local, service="research", tokens=50_000) for _ in range(6)))
    for narrowing in ({}, {"tenant": "acme"}):
        [finding] = local.get("/api/findings", **narrowing)["findings"]
        assert finding["title"] == "1 run of shop cost 26 times its usual $0.01"
        assert (finding["kind"], finding["examples"]) == ("cost_outlier", [costly.trace_id])


@pytest.mark.slow
def test_the_cost_of_a_success_counts_the_failures_and_leaves_out_the_unjudged(local):
    chat = [task(local, session="s", ago=seconds) for seconds in (9, 5)]
    good, also_good, unjudged = task(local), task(local, "look"), task(local, tokens=10**6)
    play(local, *chat, good, also_good, unjudged)
    for script, passed in zip([*chat, good, also_good], (True, False, True, True), strict=True):
        local.http.post("/api/scores", json={"trace_id": script.trace_id, "name": "solved", "passed": passed})
    spend = local.get("/api/cost", success="solved")
    for figures in (spend["total"], *spend["rows"]):
        assert (figures["judged_tasks"], figures["successful_tasks"]) == (3, 2)
        assert figures["cost_per_success"] == approx(5 * CALL / 2)
    shown = tracegrade("cost", "--success", "solved", "--url", local.url).stdout
    assert "2 of 3 tasks passed solved, so a success costs $0.0065. 1 more have no verdict" in shown
    assert (
        "No task here has a verdict from slved" in tracegrade("cost", "--success", "slved", "--url", local.url).stdout
    )


def random_traffic(local, luck):
    """Conversations over three days and two versions, with failures, retries, growing prompts and unpriced calls."""
    scripts = []
    for chat in range(60):
        age, tokens, tenant = luck.uniform(600, 3 * DAY), 1000, luck.choice(["acme", "globex", None])
        for turn in range(luck.choice([1, 2, 4])):
            script = Script(int((local.clock.now - age) * 1e9), luck.choice(["shop"] * 9 + ["desk"]))
            script.resource["service.version"] = "1" if age > DAY else "2"
            names = {"gen_ai.conversation.id": f"chat-{chat}" if chat % 5 else None, "tenant.id": tenant}
            with script.agent(extra=names | {"user.id": f"u{turn}"}, status=luck.choice(["Error"] + ["Unset"] * 9)):
                for _ in range(luck.randrange(4)):
                    call = luck.choice(["pay", "look", "mail"]), {}, luck.choice(["ok", "ok", "!down", "!busy"])
                    script.reply(call, tokens=(tokens := tokens + luck.randrange(400)))
                script.model(tokens + 100, asks=[], model=luck.choice(["gpt-4o", "gpt-4o", "gpt-4o-mini", "ours"]))
            scripts.append(script)
            age *= luck.uniform(0.2, 0.9)
    return scripts


class TestEverySurfaceAgrees:
    @pytest.fixture(scope="class")
    @staticmethod
    def busy(tmp_path_factory):
        with in_process(tmp_path_factory.mktemp("busy"), config_of(""), sample=0.5) as local:
            scripts = random_traffic(local, luck := random.Random(3))
            luck.shuffle(scripts)
            for part in range(3):  # so turns arrive in any order, and earlier ones are revised
                play(local, *scripts[part::3])
            assert local.sql("SELECT DISTINCT weight FROM runs ORDER BY 1") == [[1], [2]]
            assert local.value("SELECT count() FROM runs WHERE abs(waste_in_task - cost_waste) > 1e-9") > 5
            assert local.value("SELECT count() FROM runs WHERE waste_in_task > 0 AND cost_total IS NULL") > 0
            yield local

    @pytest.mark.parametrize(
        ("hours", "names", "condition"),
        [
            (96, {}, "1"),
            (20, {}, "1"),
            (96, {"version": "2", "tenant": "acme"}, "version = '2' AND tenant = 'acme'"),
            (96, {"user": "u1"}, "user = 'u1'"),
            (96, {"ok": "false", "tool": "pay", "q": "clerk"}, "NOT ok AND has(path, 'pay')"),
        ],
    )
    def test_for_any_filter(self, busy, hours, names, condition):
        since = int(START) - hours * 3600
        query = {"since": datetime.fromtimestamp(since, UTC).isoformat(), **names}
        overview, findings = busy.get("/api/overview", **query), busy.get("/api/findings", limit=100, **query)
        rows = read_csv(busy.http.get("/api/runs.csv", params=query).text)
        condition += f" AND started_at >= toDateTime({since})"

        def sums(rows, cost="cost", waste="waste"):
            return [sum(float(row[name] or 0) for row in rows) for name in (cost, waste)]

        figures = {
            "trend": sums(overview["buckets"]),
            "findings": sums([findings]),
            "each finding": [findings["cost"], sum(each["waste"] or 0 for each in findings["findings"])],
            "runs.csv": sums(rows, "weighted_cost", "weighted_waste"),
            "cost.csv": sums(read_csv(busy.http.get("/api/cost.csv", params={"by": "user,model", **query}).text)),
            "runs": busy.sql(
                f"SELECT sum(weight * cost_priced), sum(weight * waste_in_task) FROM runs WHERE {condition}"
            )[0],
            "charges": busy.sql(f"SELECT sum(weight * cost), sum(weight * waste) FROM charges WHERE {condition}")[0],
        }
        for by in ("version", "model", "day,tenant"):
            spend = busy.get("/api/cost", by=by, **query)
            figures |= {f"{by} rows": sums(spend["rows"]), f"{by} total": sums([spend["total"]])}
        if names.keys() <= {"version", "tenant"}:
            chosen = {"time_range": (since, int(START) + 3600, 3600), **{key: [names[key]] for key in names}}
            panels = {
                title: Grafana(busy).rows("cost", title, **chosen)
                for title in ("Spend", "Waste", "By model", "By version", "By tool")
            }
            figures["Grafana"] = sums([panels["Spend"][0] | panels["Waste"][0]], "Spend", "Waste")
            figures |= {title: sums(panels[title], "Spend", "Waste") for title in ("By model", "By version")}
            assert [row["Tool"] for row in panels["By tool"]] == list(by_name(busy, "tool", **query))
        total = overview["total"]
        assert total["waste"] > 0
        assert figures == dict.fromkeys(figures, approx([total["cost"], total["waste"]]))
        assert total["waste_share"] == approx(total["waste"] / total["cost"])
        assert total["unpriced_call_share"] == approx(spend["total"]["unpriced_share"]) == findings["unpriced_share"]
        assert total["cost_per_task"] == approx(spend["total"]["cost_per_task"])
        tools = by_name(busy, "tool", **query)
        found = {each["tool"]: each["waste"] for each in findings["findings"] if each["tool"]}
        assert list(found) == [name for name in tools if name in found]
        assert {name: found.get(name) or 0 for name in tools} == approx(
            {name: row["waste"] for name, row in tools.items()}
        )

    def test_the_turns_add_up_to_their_tasks(self, busy):
        of_tasks = busy.value("SELECT sum(weight * waste) FROM task_steps WHERE kind = 'model'")
        assert busy.value("SELECT sum(weight * waste_in_task) FROM runs") == approx(of_tasks)
        assert busy.value("SELECT sum(retries_in_task) FROM runs") == busy.value("SELECT sum(retries) FROM tasks")

    def test_rows_from_before_the_upgrade_get_the_same_sums(self, busy):
        def figures():
            by_run = busy.sql("SELECT trace_id, waste_in_task, retries_in_task FROM runs ORDER BY trace_id")
            by_call = [row["waste"] for by in ("tool", "model") for row in by_name(busy, by, since="7d").values()]
            return [cell for row in by_run for cell in row] + by_call

        before = figures()
        busy.database.execute(
            """INSERT INTO run_rows SELECT * REPLACE (revision + 1 AS revision, [] AS waste_list,
            NULL AS cross_turn_retries) FROM run_rows FINAL"""
        )
        assert busy.value("SELECT sum(waste_in_task) FROM runs") == 0
        for _ in range(2):
            attribute_old_waste(busy.database)
            assert figures() == approx(before)
