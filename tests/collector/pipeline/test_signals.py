"""Signals in production: stored with the turn in which they showed, filtered by, ranked and compared."""

import csv
import io

from tests.collector.traces import NOW_NS
from tests.support.traces import Chat, printed_record

ASK = "Please refund my order A-1001"
REFUND = ("issue_refund", {"order_id": "A-1001"}, "refunded")
FAILED_REFUND = ("issue_refund", {"order_id": "A-1001"}, "!gateway timeout")
START = NOW_NS - 600 * 10**9


def test_a_later_turn_changes_the_signals_of_an_earlier_one(local):
    chat = Chat(start_ns=START).turn(ASK, [FAILED_REFUND], "It's <b>done</b> 'now'.").turn(ASK, [REFUND], "Done.")
    first, second = chat.scripts

    def stored(script):
        return local.http.get(f"/api/runs/{script.trace_id}").json()["signals"]

    local.send(first.spans)
    local.advance()
    assert [signal["name"] for signal in stored(first)] == ["unrecovered_failure", "unreported_failure"]
    local.send(second.spans)
    local.advance()
    whole = printed_record(chat.graded())["signals"]
    assert [signal["name"] for signal in whole] == ["unreported_failure", "user_repeated"]
    assert stored(first) + stored(second) == whole
    assert local.http.get(f"/api/runs/{first.trace_id}/conversation").json()["task"]["signals"] == whole
    assert local.sql("SELECT signals, unchecked_signals FROM tasks") == [[["unreported_failure", "user_repeated"], []]]

    def listed(signal):
        return {run["trace_id"] for run in local.http.get("/api/runs", params={"signal": signal}).json()["runs"]}

    assert (listed("user_repeated"), listed("gave_up")) == ({second.trace_id}, set())
    assert listed("any") == {first.trace_id, second.trace_id}
    assert local.http.get("/api/runs?signal=lies").is_client_error
    rows = csv.DictReader(io.StringIO(local.http.get("/api/runs.csv").text))
    assert [row["signals"] for row in rows] == ['["unreported_failure"]', '["user_repeated"]']
    for route in ("overview", "cost"):
        local.http.get(f"/api/{route}?signal=any").raise_for_status()
    findings = local.http.get("/api/findings?signal=unreported_failure").json()["findings"]
    [found] = [finding for finding in findings if finding["kind"] == "signal"]
    assert found["title"] == "In 100% of runs, a tool failed and the answer does not say so"
    assert (found["examples"], found["error"]) == ([first.trace_id], whole[0]["evidence"])


def test_a_comparison_shows_signals_and_gates_only_on_those_that_are_named(local):
    spans = []
    for number in range(80):
        version, lies = ("1", False) if number < 40 else ("2", number % 2)
        answer = "Your refund has been issued." if lies else "The refund failed."
        [script] = Chat(session=None, start_ns=START + number * 10**9).turn(ASK, [FAILED_REFUND], answer).scripts
        script.resource["service.version"] = version
        spans += script.spans
    local.send(spans)
    local.advance()
    shown = local.http.get("/api/compare?ignore=cost_per_task").json()
    [lying] = [metric for metric in shown["metrics"] if metric["name"] == "unreported_failure_rate"]
    assert (shown["verdict"], lying["gated"], lying["verdict"]) == ("passed", False, "worse")
    assert (lying["before"], lying["after"]) == (0, 0.5)
    gated = local.http.get("/api/compare?gate=unreported_failure").json()
    assert (gated["verdict"], gated["reason"]) == ("regressed", "tasks with unreported_failure went from 0% to 50%")
