import re

import pytest
from playwright.sync_api import expect

from tests.collector.traces import root, run, trace_id
from tests.support.tokens import SECRETS, named, with_tokens


@pytest.fixture(scope="module")
def collector(browser, tmp_path_factory):
    with with_tokens(tmp_path_factory.mktemp("logins") / "data") as handle:
        yield handle


def log_in(page, token=SECRETS.read_token):
    field = page.get_by_label("Read token")
    field.fill(token)
    field.press("Enter")


def test_an_ended_session_leads_to_the_login_and_back(page):
    page.goto("/setup")
    log_in(page)
    expect(page.locator("main")).to_contain_text("Listening")
    page.get_by_role("button", name="Live").click()  # or an update could meet the ended session before the click does
    expect(page.get_by_role("button", name="Paused")).to_be_visible()
    page.context.clear_cookies()
    page.get_by_role("link", name="Evals").click()
    log_in(page)
    expect(page).to_have_url("/evals")
    expect(page.locator("main")).to_contain_text("No evals yet")
    page.get_by_role("button", name="Log out").click()
    expect(page).to_have_url(re.compile("/login"))
    assert page.context.cookies() == []


def test_the_pages_show_who_is_signed_in_and_only_what_the_role_can_do(page, collector):
    collector.send([root(1, more={"tenant.id": "acme"}), *run(1)[1:]])
    collector.advance()
    page.goto(f"/runs/{trace_id(1)}")
    log_in(page, named(collector, "ana", "review", tenant="acme").token)
    expect(page.locator("header .viewer")).to_have_text("ana acme")
    expect(page.get_by_label("Your name")).to_be_hidden()
    page.get_by_role("button", name="Fail", exact=True).click()
    expect(page.locator(".reviews li strong")).to_have_text("ana")

    page.goto(f"/login?next=/runs/{trace_id(1)}")
    log_in(page, named(collector, "bo", "read").token)
    expect(page.locator("header .viewer")).to_have_text("bo read only")
    expect(page.locator(".reviews li strong")).to_have_text("ana")
    expect(page.locator(".reviews button")).to_have_count(0)

    collector.http.delete("/api/tokens", params={"name": "bo"})
    page.reload()
    expect(page).to_have_url(re.compile("/login"))


@pytest.mark.parametrize(("role", "narrowing"), [("read", "service"), ("review", "service"), ("read", "tenant")])
@pytest.mark.slow
def test_a_customer_is_not_told_how_to_set_things_up(page, collector, role, narrowing):
    page.goto("/")
    log_in(page, named(collector, f"{role} of a {narrowing}", role, **{narrowing: "newco"}).token)
    expect(page.locator("main")).to_contain_text("Those of newco appear here")
    tabs = ["Overview", "Runs", "Topics", "Review", *(["Evals"] if narrowing == "service" else [])]
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(tabs)
    for address, words in (("/evals", "No evals"), ("/setup", "Whoever runs this collector")):
        page.goto(address)
        expect(page.locator("main")).to_contain_text(words)
        expect(page.locator(".snippet")).to_have_count(0)


def test_the_administrator_of_a_service_is_told_how_to_connect_it(page, collector):
    page.goto("/evals")
    log_in(page, named(collector, "owner", "admin", service="newco").token)
    expect(page.locator(".snippet")).to_contain_text("tracegrade eval")
    page.get_by_role("link", name="Setup").click()
    expect(page.locator("main")).to_contain_text("No trace of newco has been scored")
