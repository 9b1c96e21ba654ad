"""Pages that are open while data arrives."""

import time

import pytest
from playwright.sync_api import expect

from tests.collector.web.scripts import MARKUP, chat, plain, recent, retried, score
from tests.support.collector import local  # noqa: F401
from tests.support.production import reconfigure


@pytest.fixture
def collector(browser, local):  # noqa: F811
    return local


@pytest.fixture(autouse=True)
def own_clock(page):
    page.clock.install()


def soon(page, locator):
    """Skips the waits between the page's updates."""
    deadline = time.monotonic() + 90
    while not locator.is_visible() and time.monotonic() < deadline:
        page.clock.fast_forward(61_000)
        page.wait_for_timeout(150)
    expect(locator).to_be_visible()


@pytest.mark.slow
def test_from_no_data_to_an_old_import(page, collector):
    page.goto("/")
    expect(page.locator("main")).to_contain_text(f"OTEL_EXPORTER_OTLP_ENDPOINT={collector.url}")
    no_run = recent()
    no_run.span("GET /health")
    score(collector, no_run)
    soon(page, page.get_by_text("1 with no model call and no tool call"))
    soon(page, why := page.locator(".notice a"))
    why.click()
    expect(page.locator("main")).to_contain_text("This trace is no run. It has no model call and no tool call.")
    expect(page.get_by_role("treeitem")).to_contain_text("GET /health")

    page.go_back()
    score(collector, plain("From last month", minutes_ago=30 * 24 * 60))
    soon(page, page.get_by_text("No runs in this time range"))
    page.get_by_role("link", name="Show that range").click()
    expect(page.locator(".tile").first).to_contain_text("Runs1")
    page.get_by_role("navigation").get_by_role("link", name="Runs").click()
    expect(page.locator("tbody")).to_contain_text("From last month")

    score(collector, plain("From today"))
    page.get_by_label("Time range").select_option("Last 24 hours")
    expect(page.locator("tbody")).to_contain_text("From today")
    expect(page.locator(".notice")).to_contain_text("1 run from before this time range")


def test_setup_tells_silence_from_refusals_and_from_a_collector_that_is_away(page, collector):
    page.goto("/setup")
    expect(page.locator(".notice")).to_contain_text("Listening.")
    page.context.set_offline(True)
    soon(page, page.get_by_text("The collector does not answer."))
    page.context.set_offline(False)
    collector.post(b"\xff")
    soon(page, page.get_by_text("1 request was refused in the last hour: not valid OTLP (400)."))
    expect(page.locator(".notice")).to_have_count(1)

    no_run = recent()
    no_run.span("GET /health")
    score(collector, no_run, plain("First"))
    soon(page, page.get_by_text("2 traces arrived"))
    expect(page.locator(".fates a")).to_have_attribute("href", f"/runs/{no_run.trace_id}")


def test_a_trace_becomes_a_run_without_disturbing_its_reader(page, collector):
    script = retried()
    collector.send(script.spans[1:])
    page.goto(f"/runs/{script.trace_id}")
    expect(page.locator("main")).to_contain_text("Its root span has not arrived")
    collector.send(script.spans[:1])
    soon(page, page.get_by_text("once nothing has arrived for 10.0 s"))
    collector.advance()
    soon(page, page.get_by_text("Where the money went"))

    page.get_by_role("treeitem").filter(has_text="check_requirements").click()
    expect(page.locator(".inspector")).to_contain_text("DNI")
    fold = page.locator("summary", has_text="Attributes")
    fold.press("Enter")
    page.evaluate("scrollTo(0, 60)")
    collector.http.post("/api/scores", json={"trace_id": script.trace_id, "name": "helpful", "value": 1})
    soon(page, page.get_by_text("helpful"))
    expect(fold).to_be_focused()
    expect(page.get_by_text("gen_ai.tool.name")).to_be_visible()
    assert page.evaluate("scrollY") == 60


def test_new_runs_wait_while_the_list_is_in_use(page, collector):
    score(collector, plain("First", 9))
    page.goto("/runs")
    search = page.get_by_label("Search runs")
    search.fill("half a thou")
    score(collector, plain("Second", 8))
    soon(page, page.get_by_role("link", name="Second"))
    expect(search).to_be_focused()
    expect(search).to_have_value("half a thou")

    page.get_by_role("link", name="First").focus()
    score(collector, plain("Third", 7))
    soon(page, offer := page.get_by_role("button", name="Show new runs"))
    expect(page.locator("tbody tr")).to_have_count(2)
    expect(page.get_by_role("link", name="First")).to_be_focused()
    offer.click()
    expect(page.locator("tbody tr")).to_have_count(3)


def test_the_data_stays_while_the_collector_is_away(page, collector):
    score(collector, plain("First"))
    page.goto("/runs")
    expect(page.locator("tbody")).to_contain_text("First")
    page.context.set_offline(True)
    soon(page, page.get_by_role("button", name="Offline"))
    expect(page.locator("tbody")).to_contain_text("First")
    page.context.set_offline(False)
    soon(page, page.get_by_role("button", name="Live"))


WAITING_SCORER = """
import pathlib, time
def patient(run):
    while not pathlib.Path(__file__).with_name("go").exists():
        time.sleep(0.05)
    return 0.25, "worth the wait"
def broken(run):
    raise ValueError("no such field")
"""


def test_a_pending_score_says_so_until_it_is_given(page, collector, tmp_path):
    (tmp_path / "mine.py").write_text(WAITING_SCORER)
    entries = (f'[[scorers]]\nuse = "{tmp_path}/mine.py:{name}"\ntimeout = 300\n' for name in ("patient", "broken"))
    reconfigure(collector, "".join(entries))
    try:
        score(collector, script := plain("First"))
        page.goto(f"/runs/{script.trace_id}")
        patient = page.locator(".scores li", has_text="patient")
        expect(patient).to_have_text("patient The scorer has not answered yet.pending")
        assert collector.record(script.trace_id)["scores"]["patient"]["status"] == "pending"
        (tmp_path / "go").touch()
        soon(page, page.get_by_text("worth the wait"))
        expect(patient).to_have_text("patient worth the wait0.25")
        soon(page, page.get_by_text("ValueError: no such field", exact=True))
    finally:
        (tmp_path / "go").touch()
        collector.extensions.resources.close()


def test_an_alert_leads_to_a_turn_that_shows_the_rule_its_conversation_broke(page, collector):
    reconfigure(collector, 'rules = [{ name = "no-refunds", forbidden = "refund", grave = true }]')
    score(collector, *(turns := chat()))
    verdict = {"trace_id": turns[1].trace_id, "name": MARKUP, "value": False}
    collector.http.post("/api/scores", json=verdict).raise_for_status()
    collector.run_jobs()
    page.goto("/")
    alerts = page.get_by_role("region", name="Alerts")
    expect(alerts).to_contain_text("no-refunds in shop")
    alerts.get_by_role("link", name="See the run").click()
    expect(page.locator(".scores li")).to_contain_text(["no-refunds conversation"])
    page.get_by_role("link", name="Conversation").click()
    expect(page.locator(".transcript header .badge")).to_have_text([MARKUP])


def test_a_runs_page_shows_what_embeddings_and_hosted_tools_cost(page, collector):
    script = recent()
    with script.agent():
        script.model(1_000_000, None, model="text-embedding-3-large", extra={"gen_ai.operation.name": "embeddings"})
        script.model(asks=[], extra={"tracegrade.usage.hosted_calls": '{"web_search": 3}'})
    score(collector, script)
    page.goto(f"/runs/{script.trace_id}")
    for part, amount in (("embeddings", "$0.13"), ("hosted tools", "$0.03")):
        expect(page.locator(f"dt:has-text('Of that, {part}') + dd")).to_contain_text(amount)


def test_having_no_findings_is_not_called_having_no_failures(page, collector):
    score(collector, script := plain("First"))
    review = {"trace_id": script.trace_id, "reviewer": "ana", "passed": False}
    collector.http.post("/api/reviews", json=review).raise_for_status()
    page.goto("/")
    expect(page.locator(".card", has_text="Findings").locator(".blank")).to_contain_text("Only reviews can say")
