"""The pages of a collector that asks for a token only from senders."""

import pytest
from playwright.sync_api import expect

from tests.collector.traces import run, trace_id
from tests.support.collector import in_process
from tests.support.tokens import SECRETS, holder
from tracegrade_collector.common.settings import Secrets


@pytest.fixture
def collector(browser, tmp_path):
    with in_process(tmp_path / "data", secrets=Secrets(ingest_token=SECRETS.ingest_token)) as handle:
        yield handle


def test_no_review_is_offered_where_it_takes_a_token_and_nobody_can_log_in(page, collector):
    sender = holder(collector, SECRETS.ingest_token)
    sender.send(run(1))
    collector.advance()
    assert collector.http.post("/api/review-queues", json={}).status_code == 401
    page.goto(f"/runs/{trace_id(1)}")
    expect(page.get_by_role("tree")).to_be_visible()
    expect(page.get_by_role("button", name="Fail", exact=True)).to_have_count(0)
    page.goto(f"/review/{sender.http.post('/api/review-queues', json={}).json()['id']}")
    expect(page.locator("main")).to_contain_text("TRACEGRADE_READ_TOKEN")
