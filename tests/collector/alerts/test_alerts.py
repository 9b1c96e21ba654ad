"""Alerts, on a fake clock."""

import json

import pytest

from tests.support.production import config_of, play, reconfigure, task
from tracegrade._shared.errors import TracegradeError
from tracegrade_collector.common.settings import Settings
from tracegrade_collector.pipeline.wiring import check_extensions


@pytest.fixture
def watch(local, webhook, monkeypatch):
    """Plays runs, lets time pass, restarts, checks, and returns what the webhook was newly told."""
    monkeypatch.setenv("TRACEGRADE_WEBHOOK_URL", webhook.url)

    def watch(text, *scripts, wait=0, **settings):
        reconfigure(local, text, **settings)
        play(local, *scripts)
        local.advance(wait)
        before = len(webhook.bodies)
        local.run_jobs()
        return webhook.told()[before:]

    return watch


@pytest.mark.slow
def test_a_threshold_needs_a_sample_and_speaks_once_at_each_end(local, watch):
    text = '[alerts]\nmin_sample = 10\nthresholds = [{ metric = "failure_rate", max = 0.2, service = "shop" }]'
    name = "failure_rate above 0.2, service shop"
    assert watch(text, *(task(local, error="down") for _ in range(9)), task(local, service="other")) == []
    assert watch(text, task(local)) == [("firing", name)]
    assert watch(text, task(local, error="down")) == []
    assert watch(text, wait=4000) == []  # no traffic is no recovery
    assert [alert["name"] for alert in local.get("/api/alerts")["firing"]] == [name]
    assert watch(text, *(task(local, error="down" * (n < 2)) for n in range(10))) == [("resolved", name)]
    assert watch(text) == []


def test_one_grave_breach_is_told_in_order_however_long_the_webhook_is_down(local, watch, webhook, caplog):
    text = 'rules = [{ name = "no-wipe", forbidden = "wipe", grave = true }, { name = "mild", forbidden = "look" }]'
    service = "<!channel> @here https://evil.example [x](y)"
    webhook.status = 500
    assert watch(text, task(local, "look", session="a", service=service, ago=10**6)) == []
    assert watch(text, task(local, "wipe", session="a", service=service, ago=10**6)) == []
    assert watch(text, wait=4000) == []
    assert len(webhook.refused) == 2
    webhook.status = 200
    assert [state for state, _ in watch(text)] == ["firing", "resolved"]
    assert watch(text) == []
    told = webhook.bodies[0]
    assert told["alert"]["id"] == webhook.refused[0]["alert"]["id"] and "wipe is forbidden" in told["text"]
    assert not any(live in told["text"] for live in ("<", "@here", "://", "evil.example", "]("))
    assert "HTTP 500" in caplog.text and "hush" not in caplog.text + json.dumps(local.get("/api/alerts"))


def test_traces_that_stop_arriving(local, watch):
    text = '[alerts]\nsilence = "10m"'
    assert watch(text, task(local, ago=-9000), task(local, service="busy"), wait=400) == []
    assert watch(text, task(local, service="busy"), wait=400) == [("firing", "no traces from shop")]
    assert watch(text, task(local, service="busy"), wait=400) == []
    assert watch(text, task(local, ago=9000)) == [("resolved", "no traces from shop")]
    assert watch(text + '\nservice = "never"') == []
    assert watch(text + '\nservice = "never"', wait=700) == [("firing", "no traces from never")]


@pytest.mark.parametrize("versions", ["111", "123"])
@pytest.mark.slow
def test_drift_does_not_become_its_own_baseline_nor_its_recovery_a_drift(local, watch, webhook, versions):
    def traffic(tool, version, tasks=40):
        return watch("[alerts]", *(task(local, tool, version=version) for _ in range(tasks)), wait=60)

    assert traffic("look", versions[0]) == []
    local.advance(4000)
    assert traffic("look", versions[0]) == []
    local.advance(4000)
    assert traffic("guess", versions[1]) == [("firing", "drift in shop")]
    assert "(start) → guess went from 0% to 100% of tasks" in webhook.bodies[0]["alert"]["detail"]
    local.advance(4000)
    assert traffic("guess", versions[1], 200) == []
    local.advance(4000)
    assert traffic("look", versions[2]) == [("resolved", "drift in shop")]
    assert traffic("look", versions[2]) == []


def test_the_suites_cost_limit_is_on_whole_conversations(local, watch, tmp_path):
    (tmp_path / "golden/unit").mkdir(parents=True)
    (tmp_path / "golden/unit/a.json").write_text('{"input": "x", "expectedActions": []}')
    (tmp_path / "golden/thresholds.json").write_text('{"minAccuracy": 1, "maxCostPerTask": 0.004}')
    options = {"suite": tmp_path / "golden"}
    text = "[alerts]\nmin_sample = 2"
    assert watch(text, *(task(local, session=name) for name in "ab"), **options) == []  # $0.0026 a turn
    assert watch(text, *(task(local, session=name) for name in "ab"), **options) == [("firing", "maxCostPerTask")]
    assert watch(text) == [("resolved", "maxCostPerTask")]
    local.advance(4000)
    unpriced = [task(local, tokens=None) for _ in range(3)]
    assert watch(text, task(local), *unpriced, **options) == [("firing", "maxCostPerTask")]


def test_a_bad_webhook_address_is_refused_and_not_shown():
    config = config_of('[alerts]\nwebhook_url = "hooks.slack.com/hush"')
    with pytest.raises(TracegradeError, match="should be an http") as refusal:
        check_extensions(Settings(), config)
    assert "hush" not in f"{refusal.value} {config!r}"
    with pytest.raises(TracegradeError, match="NO_SUCH_HOOK is not set"):
        check_extensions(Settings(), config_of('[alerts]\nwebhook_env = "NO_SUCH_HOOK"'))


def test_a_scope_names_services_in_any_letter_case(local, watch):
    limit = '{ metric = "error_rate", max = 0.2, service = ["STRASSE", "Gestori\\u0301a"] }'
    text = f'[alerts]\nmin_sample = 2\nsilence = "10m"\nservice = "STRASSE"\nthresholds = [{limit}]'
    failing = [task(local, service=service, error="down") for service in ("straße", "gestoría")]
    assert [state for state, _ in watch(text, *failing, wait=400)] == ["firing"]
    assert watch(text, task(local, service="straße"), wait=400) == []  # nor is it taken for silent


def test_a_share_of_no_calls_raises_no_alert(local, watch):
    text = '[alerts]\nmin_sample = 1\nthresholds = [{ metric = "tool_error_rate", max = 0.2 }]'
    assert watch(text, task(local)) == []
    assert watch(text, task(local, ("pay", {}, "!down"))) == [("firing", "tool_error_rate above 0.2")]
