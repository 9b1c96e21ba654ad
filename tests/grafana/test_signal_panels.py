"""The panels of signals, over conversations whose signals are known."""

from pytest import approx

from tests.grafana.test_dashboards import NOW, SIGNAL_PANELS, Grafana
from tests.support.collector import local  # noqa: F401
from tests.support.reviews import answer
from tests.support.traces import Chat, conversation


def test_signals_count_once_for_a_task_and_unchecked_tasks_are_left_out(local):  # noqa: F811
    def chat(session):
        return Chat(session=session, start_ns=(NOW - 600) * 10**9).turn("Hello there", "Hello, how can I help?")

    lies = [chat(name).turn("Pay the bill", [("pay", {}, "!down")], "The bill is paid.") for name in "ab"]
    honest = chat("c").turn("Pay my bill", [("pay", {}, "paid")], "The bill is paid.")
    wordless = conversation([("look", {}, "x")], start_ns=(NOW - 600) * 10**9)
    wordless.spans[-1].attributes.pop("gen_ai.output.messages")
    scripts = [*(script for each in (*lies, honest) for script in each.scripts), wordless]
    local.send([span for script in scripts for span in script.spans])
    local.advance(700)
    first = lies[0].scripts[0].trace_id
    answer(local, [first], {first: True})

    rows = {title: Grafana(local).rows(board, title) for board, title in SIGNAL_PANELS}
    assert rows.pop("Tasks with a signal") == [{"Tasks with a signal": approx(2 / 3)}]
    assert rows.pop("Not fully checked") == [{"Not fully checked": 0.25}]
    (rates,) = rows.pop("Signals over time")
    by_signal = {row.pop("Signal"): row for row in rows.pop("By signal")}
    assert {name: row["Share"] for name, row in by_signal.items()} == {name: rates[name] for name in by_signal}
    counts = {name: [row[key] for key in ("Tasks", "Reviewed", "Failed review")] for name, row in by_signal.items()}
    assert (counts["unreported_failure"], counts["duplicate_write"]) == ([2, 1, 1], [0, 0, 0])
    assert (rates["unrecovered_failure"], rates["gave_up"], by_signal["gave_up"]["Not checked"]) == (0.5, 0, 1)
    assert {(row["trace_id"], row["Signal"]) for row in rows.pop("Latest signals")} == {
        (each.scripts[1].trace_id, name) for each in lies for name in ("unrecovered_failure", "unreported_failure")
    }
    assert not rows
