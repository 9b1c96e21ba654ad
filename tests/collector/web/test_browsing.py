"""Clicks through every page of a collector whose data does not change."""

import csv
import json
import re
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.collector.web.scripts import MARKUP, TRACEBACK, chat, hostile, long_run, plain, retried, score, troubled
from tests.support.collector import in_process
from tests.support.command import tracegrade
from tracegrade_collector.store.queries import facets


@pytest.fixture(scope="module")
def collector(browser, tmp_path_factory):
    with in_process(tmp_path_factory.mktemp("pages")) as handle:
        yield handle


@pytest.fixture(scope="module", autouse=True)
def seen(collector, tmp_path_factory):
    runs = {"retried": retried(), "hostile": hostile(), "long": long_run(2000), "free": plain("Local", model="ours")}
    turns = chat()
    score(collector, *runs.values(), *turns, *(plain(f"Question {n}", 60 + n) for n in range(54)))
    runs["troubled"] = troubled()
    score(collector, runs["troubled"])
    verdicts = [("retried", "polite", "It never says hello"), ("hostile", MARKUP, MARKUP)]
    scores = [
        {"trace_id": runs[run].trace_id, "name": name, "passed": False, "reason": why} for run, name, why in verdicts
    ]
    scores.append({"trace_id": turns[1].trace_id, "name": "stars", "value": 4, "reason": "Quick"})
    collector.http.post("/api/scores", json=scores).raise_for_status()

    folder = tmp_path_factory.mktemp("suite")
    tracegrade("init", cwd=folder)
    replayed = tracegrade(
        "eval", "golden", "--agent", "golden/example_agent.py:agent", "--iterations", "2", "--json", cwd=folder
    )
    report = json.loads(replayed.stdout)
    report["cases"][0]["id"] = MARKUP
    bare = {"passed": False, "metrics": {"accuracy": 0.75}, "note": MARKUP}
    evals = {}
    for version, posted, hour in (("1.0", report, 10), ("1.1", bare, 11)):
        body = {"report": posted, "version": version, "branch": MARKUP, "time": f"2027-01-01T{hour}:00:00Z"}
        evals[version] = collector.http.post("/api/evals", json=body).raise_for_status().json()["id"]
    return SimpleNamespace(**{name: run.trace_id for name, run in runs.items()}, turn=turns[1].trace_id, evals=evals)


def tile(page, label):
    return page.locator(".tile").filter(has=page.locator("dt", has_text=re.compile(f"^{label}$")))


def rows(page):
    return page.locator("tbody tr")


def test_the_overview_leads_to_the_runs_behind_it(page, seen):
    page.goto("/")
    expect(tile(page, "Runs")).to_contain_text("6059 tasks began")
    expect(tile(page, "Error rate")).to_contain_text("1.7%")
    expect(tile(page, "Cost per task")).to_contain_text("3.4% of tasks unpriced")
    expect(page.locator(".chart canvas")).to_have_count(4)
    page.get_by_role("button", name=re.compile(r"Show \d+$")).first.click()
    page.locator(".findings li", has_text="AEAT is down").get_by_role("link", name="Example run").click()
    expect(page).to_have_url(f"/runs/{seen.retried}")
    page.go_back()
    page.get_by_role("button", name=re.compile(r"Show \d+$")).first.click()
    page.locator(".findings li", has_text="polite").get_by_role("link", name="All that failed it").click()
    expect(rows(page)).to_have_text([re.compile("Alta de autónomo")])
    page.go_back()
    rows(page).filter(has_text="generate_form ×2").get_by_role("link").click()
    expect(rows(page)).to_have_text([re.compile("Alta de autónomo")])


def test_dragging_over_a_chart_narrows_the_window(page):
    page.goto("/?since=2h")
    plot = page.locator(".u-over").first
    plot.drag_to(plot, source_position={"x": 5, "y": 50}, target_position={"x": 60, "y": 50})
    expect(page).to_have_url(re.compile(r"since=2027-01-15T06:0.*until=2027-01-15T06:[2-5]"))
    expect(page.get_by_label("Time range")).to_have_value("own")


def test_search_sorting_and_paging_live_in_the_address(page, seen):
    page.goto("/runs")
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".pager")).to_contain_text("51–60 of 60")
    page.get_by_role("link", name="Cost", exact=True).click()
    expect(page).to_have_url("/runs?sort=cost_total")
    expect(rows(page).first).to_contain_text("Read everything")

    page.keyboard.press("/")
    page.keyboard.type("user:ana meta.plan:gold MADRID\n")
    expect(rows(page)).to_have_count(1)
    page.reload()
    expect(rows(page)).to_have_text([re.compile(r"Alta de autónomo.*\$0.01176\$0.00316")])
    expect(page.get_by_label("Search runs")).to_have_value("MADRID")
    page.get_by_label("Outcome").select_option("Error")
    page.get_by_role("link", name="Clear the filters").click()
    expect(rows(page)).to_have_count(50)

    page.get_by_label("Search runs").fill(seen.free.upper())
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"/runs/{seen.free}")


def test_going_back_returns_to_the_same_place_in_the_list(page):
    page.goto("/runs")
    rows(page).nth(40).scroll_into_view_if_needed()
    rows(page).nth(40).click()
    expect(page.get_by_role("tree")).to_be_visible()
    page.go_back()
    expect(rows(page).nth(40)).to_be_in_viewport()


def test_the_export_has_the_filters_of_the_list(page):
    page.goto("/runs?tool=refund&limit=1")
    with page.expect_download() as saved:
        page.get_by_role("link", name="CSV").click()
    lines = saved.value.path().read_text("utf-8-sig").splitlines()
    assert sorted(row["input"] for row in csv.DictReader(lines)) == ["Refund me", "Try again"]


def test_a_run_by_keyboard_alone(page, seen):
    page.goto("/runs")
    rows(page).first.get_by_role("link").focus()
    for key in ("ArrowDown", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    expect(tile(page, "Waste")).to_contain_text("$0.0031626.9% of it, 1.37× ideal")
    expect(page.locator(".scores")).to_contain_text("It never says hello")
    inspector = page.locator(".inspector")
    expect(inspector).to_contain_text(re.compile('AEAT is down.*"activity": "consultoria"', re.DOTALL))

    page.get_by_role("button", name="Next problem").press("Enter")
    expect(page.get_by_role("treeitem", selected=True)).to_contain_text(
        re.compile(r"generate_formretry.*\(\$0.00282\)")
    )
    expect(inspector).to_contain_text("036-0001")
    for key in ("Tab", "ArrowDown"):
        page.keyboard.press(key)
    expect(inspector).to_contain_text(
        re.compile(r"1,600 \(1,024 cached\).*Done.*Only 1 message was recorded.*Date prisa")
    )
    chosen = page.get_by_role("treeitem", selected=True).get_attribute("id").removeprefix("row-")
    expect(page).to_have_url(re.compile(f"step={chosen}"))
    page.reload()
    expect(inspector).to_contain_text("Date prisa")
    for key in ("Home", "ArrowLeft"):
        page.get_by_role("tree").press(key)
    expect(page.get_by_role("treeitem")).to_have_count(1)


def test_a_run_downloads_as_a_golden_case(page, seen):
    page.goto(f"/runs/{seen.retried}")
    with page.expect_download() as saved:
        page.get_by_role("button", name="Golden case").click()
    assert json.loads(saved.value.path().read_text())["input"] == "Alta de autónomo en Madrid"


def test_an_unknown_cost_is_never_zero(page, seen):
    page.goto(f"/runs/{seen.free}")
    expect(tile(page, "Cost")).to_contain_text("unknown")
    expect(page.locator("main")).to_contain_text("No price is known for ours")
    expect(page.locator("main")).not_to_contain_text("$")


def test_a_long_run_draws_only_what_is_in_view(page, seen):
    page.goto(f"/runs/{seen.long}")
    expect(page.get_by_role("treeitem", selected=True)).to_contain_text("torn out")
    page.get_by_role("tree").press("End")
    expect(page.locator(".inspector")).to_contain_text("text of page 999")
    assert page.get_by_role("treeitem").count() <= 60
    page.get_by_label("Find a step").fill('"page":123}')
    expect(page.get_by_role("treeitem")).to_have_count(1)


def test_a_conversation_shows_the_retry_that_crosses_its_turns(page, seen):
    page.goto(f"/runs/{seen.turn}")
    expect(tile(page, "Waste")).to_have_text("Waste$0")
    page.get_by_role("link", name="Conversation").click()
    expect(page.locator(".bubble.user .text")).to_have_text(["Refund me", "Try again"])
    expect(tile(page, "Tool calls")).to_contain_text("1 failed, 1 retry")
    with page.expect_download() as saved:
        page.get_by_role("button", name="Golden scenario").click()
    assert [turn["user"] for turn in json.loads(saved.value.path().read_text())["turns"]] == ["Refund me", "Try again"]
    page.locator(".call summary", has_text="retry").click()
    page.get_by_role("link", name="Open this step").click()
    expect(page.locator(".inspector")).to_contain_text(
        re.compile("retry across turns.*earlier turn.*refunded", re.DOTALL)
    )
    expect(page.locator("main")).to_contain_text("This turn has 1 retry")


def test_a_conversation_shows_every_cost_and_rating(page, seen):
    page.goto(f"/runs/{seen.turn}/conversation")
    expect(tile(page, "Cost")).to_contain_text("$0.0104")
    expect(page.locator(".billed a")).to_have_text(["gpt-4o · $0.0026"] * 4)
    expect(page.locator(".transcript header .badge")).to_have_text(["stars: 4"])
    expect(page.locator(".scores li")).to_have_text(["stars turn 2Quick4"])


def test_long_errors_code_and_rate_limits_can_be_read(page, seen):
    page.goto(f"/runs/{seen.troubled}")
    expect(tile(page, "Model calls")).to_have_text("Model calls11 retry")
    expect(tile(page, "Tool calls")).to_have_text("Tool calls11 failed")
    expect(page.get_by_role("treeitem")).to_contain_text(["clerk", "1 HTTP retry", "HTTP 429", "200", "python"])
    expect(page.locator(".inspector")).to_contain_text("Only what this request added is shown")
    page.get_by_role("treeitem").last.click()
    expect(page.locator(".inspector .data")).to_contain_text("def f")
    assert '    def f():\n        return "a"\n' in page.locator(".inspector .data").inner_text()
    for error in (page.locator("main > div > .error"), page.locator(".inspector .error")):
        error.get_by_role("button", name="Show all").click()
        expect(error).to_contain_text("the very end")
        assert TRACEBACK in error.inner_text()
    page.get_by_role("link", name="Conversation").click()
    page.locator(".call summary").click()
    page.locator(".call").get_by_role("button", name="Show all").click()
    expect(page.locator(".call")).to_contain_text("the very end")


def test_a_menu_enters_what_was_typed_and_finds_what_it_cannot_list(page, monkeypatch):
    monkeypatch.setattr(facets, "_VALUES", 2)
    page.goto("/runs")
    page.get_by_label("Search runs").fill("my code")
    page.get_by_label("Time range").select_option("All time")
    expect(rows(page)).to_have_text([re.compile("Run my code")])
    page.get_by_label("Search runs").fill("Try again")
    page.get_by_label("Tool", exact=True).select_option("Not all are listed. Find another…")
    page.get_by_label("Find tool").fill("FUN")
    page.get_by_role("button", name="refund").click()
    expect(page).to_have_url("/runs?since=all&q=Try+again&tool=refund")
    expect(rows(page)).to_have_count(1)


def test_a_phone_shows_every_tab_and_when_runs_started(page):
    page.set_viewport_size({"width": 320, "height": 600})
    page.goto("/runs")
    expect(page.get_by_role("link", name="Setup")).to_be_in_viewport(ratio=0.99)
    expect(rows(page).first.locator("time:visible")).to_contain_text("07:59:00")


def test_eval_history_and_reports(page):
    page.goto("/evals")
    expect(rows(page).first).to_contain_text("75%−25.0 pt")
    page.get_by_role("link", name="1.0").click()
    report = page.frame_locator("iframe")
    expect(report.locator("body")).to_contain_text("minAccuracy")
    expect(report.locator("body")).to_contain_text(MARKUP)
    page.go_back()
    page.get_by_role("link", name="1.1").click()
    expect(page.locator("main")).to_contain_text(re.compile('as it was posted.*"accuracy": 0.75', re.DOTALL))


def addresses(seen):
    run = f"/runs/{seen.hostile}"
    return ["/", "/runs", run, f"{run}?step={4:016x}", f"{run}/conversation", "/evals", f"/evals/{seen.evals['1.0']}"]


def test_markup_stays_text_and_fits_a_narrow_window(page, seen):
    page.set_viewport_size({"width": 360, "height": 700})
    for address in addresses(seen):
        page.goto(address)
        expect(page.locator("main")).to_contain_text(MARKUP)
        expect(page.locator(".loading")).to_have_count(0)
        for fold in page.locator("summary").all():
            fold.click()
        assert page.locator("main img, main script").count() == 0, address
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, address


def test_the_theme_follows_the_system_until_it_is_switched(page):
    light, dark = "rgb(245, 246, 248)", "rgb(17, 20, 27)"
    page.emulate_media(color_scheme="dark")
    page.goto("/setup")
    expect(page.locator("html")).to_have_css("background-color", dark)
    page.get_by_label("Light or dark").click()
    expect(page.locator("html")).to_have_css("background-color", light)
    page.reload()
    expect(page.locator("html")).to_have_css("background-color", light)


@pytest.mark.parametrize(
    ("address", "words"),
    [
        ("/runs?offset=5000", "The list ends before this page"),
        ("/runs/abc", "No trace has this id"),
        ("/runs/abc/conversation", "The trace is not known"),
        ("/evals/abc", "No such eval"),
        ("/run/abc", "There is no page at this address"),
    ],
)
def test_a_wrong_address_says_what_is_wrong(page, address, words):
    page.goto(address)
    expect(page.locator("main")).to_contain_text(words)


@pytest.mark.parametrize(
    ("address", "words", "without"),
    [
        (
            "/runs?signal=any&signal=nope",
            "“signal” cannot be “nope”. It can be unrecovered_failure, ",
            "/runs?signal=any",
        ),
        ("/runs?tool=refund&ok=maybe", "“ok” cannot be “maybe”. It can be true or false.", "/runs?tool=refund"),
        ("/runs?flag=", "“flag” cannot be empty. It can be loop, ", "/runs"),
        ("/runs?sort=colour", "“sort” cannot be “colour”. It can be started_at, ", "/runs"),
        ("/runs?limit=0", "“limit” cannot be “0”. It must be at least 1.", "/runs"),
        ("/runs?metadata=gold", "“metadata” cannot be “gold”. It must be KEY=VALUE.", "/runs"),
        ("/?since=soon&service=shop", "“since” cannot be “soon”. 'soon' is neither an age", "/?service=shop"),
        ("/review?until=later", "“until” cannot be “later”", "/review"),
        ("/evals?offset=x", "“offset” cannot be “x”. It must be a whole number.", "/evals"),
    ],
)
@pytest.mark.slow
def test_a_wrong_filter_is_named_and_can_be_dropped(page, address, words, without):
    page.goto(address)
    expect(page.locator(".notice.bad")).to_contain_text(words)
    page.get_by_role("link", name="Drop this filter").click()
    expect(page).to_have_url(without)
    expect(page.locator("tbody tr").first).to_be_visible()
    expect(page.locator(".notice.bad")).to_have_count(0)


def test_a_range_that_ends_an_age_ago_is_the_day_before_that(page):
    page.goto("/runs?until=60h")
    expect(rows(page)).to_have_text([re.compile("Run my code")])


def test_a_typed_signal_may_be_in_any_letter_case(page):
    page.goto("/runs")
    page.get_by_label("Search runs").fill("signal:ANY")
    page.keyboard.press("Enter")
    expect(page).to_have_url("/runs?signal=any")


def failing(page, path):
    """As a proxy does over HTTP/2, which has no status texts."""
    page.add_init_script(f"""
        const real = fetch;
        window.fetch = async (url, ...more) =>
            url.startsWith("{path}") ? new Response("", {{status: 502}}) : real(url, ...more);""")


def test_a_failure_with_no_words_is_shown_by_its_status(page):
    failing(page, "/api/runs")
    page.goto("/runs")
    expect(page.locator(".notice.bad")).to_contain_text("This could not be loaded. It answered 502.")


def test_alerts_that_could_not_be_loaded_do_not_look_like_none(page):
    failing(page, "/api/alerts")
    page.goto("/")
    expect(page.locator("main")).to_contain_text("Whether an alert is firing is not known.")


def test_reviews_that_could_not_be_loaded_do_not_look_like_none(page, seen):
    failing(page, "/api/reviews")
    page.goto(f"/runs/{seen.retried}")
    expect(page.locator(".reviews")).to_contain_text("They could not be loaded.")
