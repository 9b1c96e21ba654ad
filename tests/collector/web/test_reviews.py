"""Reviews and queues through the API, as files, and in the browser."""

import csv
import io

import pytest
from playwright.sync_api import expect

from tests.support.collector import in_process
from tests.support.command import tracegrade
from tests.support.reviews import draw, post, refund, refunds, store


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    """Each test has a service of its own."""
    with in_process(tmp_path_factory.mktemp("reviews")) as collector:
        yield collector


def review(collector, trace_id, reviewer, passed, **more):
    post(collector, "/api/reviews", {"trace_id": trace_id, "reviewer": reviewer, "passed": passed, **more})


def verdicts(collector, service):
    found = collector.get("/api/reviews", service=service)["reviews"]
    return [(each["trace_id"], each["reviewer"], each["passed"], each["note"]) for each in found]


def test_each_reviewers_latest_counts_and_the_majority_decides(collector):
    session = {"session.id": "chat", "tenant.id": "acme"}
    first, second = store(collector, [refund(n, service="votes", extra=session) for n in range(2)])

    def marks():
        return collector.get("/api/runs", service="votes")["reviewed"]

    review(collector, second.upper(), "Ana", False)
    review(collector, first, " ana ", True)
    assert marks() == {first: True, second: True}
    review(collector, second, "Ben", False, note="wrong sum")
    assert verdicts(collector, "votes") == [(first, "ana", True, None), (first, "Ben", False, "wrong sum")]
    assert marks()[first] is False
    review(collector, first, "Cy", True)
    assert marks()[first] is True
    collector.http.delete("/api/reviews", params={"trace_id": second, "reviewer": "CY"}).raise_for_status()
    assert marks()[first] is False
    assert collector.sql("SELECT count(), any(tenant) FROM review_rows WHERE service = 'votes'") == [[5, "acme"]]
    assert draw(collector, 5, service="votes")[1] == [first]


def test_bad_requests_are_refused_whole(collector):
    (known,) = store(collector, [refund(0, service="refused")])
    good = {"trace_id": known, "reviewer": "ana", "passed": True}
    for change, status, cause in [
        ({"trace_id": "f" * 32}, 404, "review 2: the trace"),
        ({"queue": "nope"}, 400, "no queue 'nope' has drawn"),
        ({"reviewer": " "}, 400, "reviewer"),
        ({"passed": "maybe"}, 400, "passed"),
    ]:
        reply = collector.http.post("/api/reviews", json=[good, good | change])
        assert (reply.status_code, cause in reply.text) == (status, True), reply.text
    for body in ({"size": 0}, {"servise": "x"}, {"since": "lately"}, {"signal": "nope"}):
        assert collector.http.post("/api/review-queues", json=body).status_code == 400
    for headers in ({"Origin": "https://other.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "cross-site"}):
        for path, body in (("/api/reviews", good), ("/api/review-queues", {}), ("/api/reviews.csv", {})):
            assert collector.http.post(path, json=body, headers=headers).status_code == 403
    assert verdicts(collector, "refused") == []
    queue = post(collector, "/api/review-queues", {"tool": "issue_refund"}, service="refused")
    assert [item["trace_id"] for item in queue["items"]] == [known]


def test_labels_go_out_and_in_as_csv(collector, tmp_path):
    store(collector, refunds(4, seed=0, service="sheet"))
    file, options = tmp_path / "queue.csv", ("--service", "sheet", "--url", collector.url)
    assert "Drew 4 tasks" in tracegrade("review", "--sample", 9, "--export", file, *options).stdout
    rows = list(csv.DictReader(io.StringIO(file.read_text("utf-8-sig"))))
    ids, note = [row["trace_id"] for row in rows], '=SUM(A1); "señor"\nsecond line'
    with file.open("w", encoding="utf-16", newline="") as saved:
        table = [
            [id, said, note * (said == "FAIL"), rows[0]["queue"]]
            for id, said in zip(ids, ["FAIL", "Yes", "skip", ""], strict=True)
        ]
        csv.writer(saved, delimiter=";").writerows([["My labels"], [], ["Trace ID", "Passed", "Note", "Queue"], *table])
    printed = tracegrade("review", "--import", file, "--reviewer", "Zoë", *options).stdout
    assert printed == "Stored 3 reviews. Left out: 1 row with no verdict.\n"
    expected = [(ids[0], "Zoë", False, note), (ids[1], "Zoë", True, None), (ids[2], "Zoë", None, None)]
    assert verdicts(collector, "sheet") == expected
    assert [collector.get("/api/outcome", service="sheet")[key] for key in ("reviewed", "skipped")] == [2, 1]
    exported = collector.http.get("/api/reviews.csv", params={"service": "sheet"}).content
    assert b"'=SUM" in exported
    assert collector.http.post("/api/reviews.csv", content=exported).json() == {"stored": 3, "unanswered": 0}
    assert verdicts(collector, "sheet") == expected
    for text, cause in [
        (f"trace_id,reviewer,passed\n{ids[0]},a,true\n\n{ids[1]},a,dunno", "line 4: 'dunno' is no verdict"),
        (f"trace_id,passed\n{ids[0]},true", "line 2: it names no reviewer"),
        ("trace_id,reviewer,passed\n1.2E+31,a,true", "line 2: trace_id: expected 32 hex digits"),
        (f"trace_id,reviewer,passed,note\n{ids[0]},a,true,one, two", "line 2: it has more cells"),
        ("id,score", "expected a header"),
    ]:
        assert cause in collector.http.post("/api/reviews.csv", content=text).json()["detail"]
    assert verdicts(collector, "sheet") == expected


def test_a_queue_is_reviewed_from_the_keyboard_without_seeing_the_checks(collector, page):
    ids = store(collector, refunds(3, seed=0, service="keys"))
    post(collector, "/api/scores", [{"trace_id": id, "name": "strict_judge", "passed": False} for id in ids])
    page.goto("/?service=keys")
    expect(page.get_by_role("heading", name="The failure rate is not known yet.")).to_be_visible()
    page.get_by_role("button", name="Draw 50 tasks to review").click()
    page.get_by_label("Your name").fill("Ana")
    page.keyboard.press("Enter")
    drawn = [item["trace_id"] for item in collector.get(f"/api/review-queues/{page.url.rpartition('/')[2]}")["items"]]

    def press(key, then):
        expect(page.get_by_role("button", name="Pass")).to_be_enabled()
        page.keyboard.press(key)
        expect(page.get_by_text(f"{then} of 3 done")).to_be_visible()

    expect(page.locator(".plain")).to_contain_text("refunded euros: 40")
    assert "strict_judge" not in page.content()
    page.keyboard.press("n")
    page.keyboard.type("pass, fail or skip")
    page.keyboard.press("Enter")
    press("f", 1)
    expect(page.get_by_role("status").filter(has_text="Flagged by")).to_contain_text("strict_judge")
    press("p", 2)
    press("u", 1)
    assert verdicts(collector, "keys") == [(drawn[0], "Ana", False, "pass, fail or skip")]
    press("s", 2)
    page.reload()
    press("p", 3)
    expect(page.get_by_text("This queue is done")).to_be_visible()
    assert {id: passed for id, _, passed, _ in verdicts(collector, "keys")} == dict(
        zip(drawn, [False, None, True], strict=True)
    )
    page.get_by_role("link", name="See the failure rate").click()
    page.goto("/review?service=keys")
    page.get_by_text("False alarms: 1").click()
    expect(page.locator(".ids a")).to_have_attribute("href", f"/runs/{drawn[2]}/conversation")


def test_a_run_is_neutral_until_it_is_reviewed_on_its_own_page(collector, page):
    (id,) = store(collector, [refund(0, service="own")])
    post(collector, "/api/scores", {"trace_id": id, "name": "tone", "label": "rude", "reason": "It swore."})
    page.goto(f"/runs/{id}")
    expect(page.locator("h1 .mark.unknown")).to_have_attribute("title", "No error, and not reviewed")
    expect(page.locator(".scores li", has_text="It swore.")).to_contain_text("rude")
    page.get_by_label("Your name").fill("Ben")
    page.get_by_label("Note").fill("<b>fine</b>")
    page.get_by_role("button", name="Pass").click()
    expect(page.locator("h1 .mark.ok")).to_have_attribute("title", "Reviewed as a success")
    expect(page.locator(".reviews li")).to_contain_text("<b>fine</b>")
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("h1 .mark.unknown")).to_be_visible()
