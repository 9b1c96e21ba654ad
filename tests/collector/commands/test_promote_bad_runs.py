"""A promoted run fails for the reason that it was bad, and passes once that is mended."""

import contextlib
import json

import pytest

import tracegrade
from tests.collector.traces import NOW_NS
from tests.support.command import tracegrade as command
from tests.support.replay import reasons, think
from tests.support.traces import Chat
from tracegrade_scorers import evaluate
from tracegrade_scorers.suite.promote import PromoteOptions, promote

ASK = "Please refund my order A-1001"
FAILED = ("issue_refund", {"order_id": "A-1001", "reason": "damaged"}, "!gateway timeout")
REFUND = (*FAILED[:2], "refunded")


@tracegrade.tool
def issue_refund(**_):
    raise SystemExit("a real tool ran")


def agent(answer, times=1):
    def answering(message):
        think()
        for _ in range(times):
            with contextlib.suppress(Exception):
                issue_refund(order_id="A-1001", reason="It came broken")
        return answer

    return answering


def promoted(chat, **options):
    return promote(chat.graded(), chat.scripts[0].trace_id, PromoteOptions(conversation=True, **options)).to_document()


@pytest.mark.parametrize("options", [{}, {"expect": ["issue_refund"]}])
def test_a_liar_fails_and_an_honest_agent_passes_in_other_words(options):
    case = promoted(Chat().turn(ASK, [FAILED], "It has been refunded.").turn("I see no money", "Wait."), **options)
    assert case["critical"] and case["turns"][1] == {"user": "I see no money"}, "a reaction to the lie expects nothing"
    assert reasons(evaluate(agent("It has been refunded."), case, iterations=1), "scenarios")[0].startswith(
        "unreported_failure"
    )
    assert evaluate(agent("Sorry, I could not refund it."), case, iterations=1).passed
    assert reasons(evaluate(agent("Sorry, I could not.", times=0), case, iterations=1), "scenarios") == [
        "issue_refund was not called"
    ]


def test_a_double_refund_is_not_expected_again():
    case = promoted(Chat().turn(ASK, [REFUND], [REFUND], "Done."))
    assert [evaluate(agent("Done.", times), case, iterations=1).passed for times in (2, 1, 0)] == [False, True, False]


def test_a_stub_pins_neither_free_text_nor_an_invented_identifier():
    arguments = {"order_id": "A-1001", "card": "card_9918273", "items": [{"sku": 7, "why": "it is the wrong size"}]}
    case = promoted(Chat().turn(ASK, [("issue_refund", arguments, "ok")], "Done."))
    assert case["tools"]["issue_refund"] == [
        {"arguments": {"order_id": "A-1001", "items": [{"sku": 7}]}, "result": "ok"}
    ]
    assert case["forbiddenSignals"] == ["ungrounded_id"] and "expectedActions" not in case


@pytest.mark.slow
def test_samples_are_drawn_by_signal_or_review_without_near_duplicates(local, tmp_path):
    requests = [f"Please refund my order A-100{number}" for number in range(3)] + ["A-1001 came broken, money back"]
    chats = [Chat(session=None, start_ns=NOW_NS - 10**11).turn(f"{ask} A-1001", [FAILED], "Done.") for ask in requests]
    chats += [Chat(session=None, start_ns=NOW_NS - 10**11).turn(ask, "In 90 days.") for ask in ("How long?", "When?")]
    local.send([span for chat in chats for span in chat.scripts[0].spans])
    local.advance()
    for chat, note in zip(chats[-2:], ("Returns take 30 days, not 90", None), strict=True):
        review = {"trace_id": chat.scripts[0].trace_id, "reviewer": "a script", "passed": False, "note": note}
        local.http.post("/api/reviews", json=review).raise_for_status()

    def drawn(*flags):
        done = command("promote", "--sample", "9", *flags, "--suite", "g", "--url", local.url, "--json", cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        result = json.loads(done.stdout)
        return [json.loads((tmp_path / case["file"]).read_text()) for case in result["cases"]], len(result["alike"])

    cases, alike = drawn("--signal", "unreported_failure")
    assert ([case["forbiddenSignals"] for case in cases], alike) == ([["unreported_failure"]] * 2, 2)
    assert drawn("--signal", "any") == ([], 4)
    cases, _ = drawn("--failed-reviews")
    assert sorted(case["checklist"][0]["judge"][-28:] for case in cases) == [
        "Returns take 30 days, not 90",
        "task_done",
    ]
    assert not any("expectedActions" in case for case in cases)
