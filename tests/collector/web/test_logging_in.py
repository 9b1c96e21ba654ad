import re

import pytest
from playwright.sync_api import expect

from tests.support.collector import serve

TOKEN = "a-read-token-for-this-test"


@pytest.fixture
def collector(browser, tmp_path):
    with serve(tmp_path, env={"TRACEGRADE_READ_TOKEN": TOKEN}) as handle:
        yield handle


def log_in(page):
    field = page.get_by_label("Read token")
    field.fill(TOKEN)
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
