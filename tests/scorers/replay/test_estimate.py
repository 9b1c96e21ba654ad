"""An estimate agrees with what the eval then pays, and itself pays as little as it can."""

import time
from pathlib import Path

import pytest

from tests.scorers.replay import cassette_agents
from tests.scorers.replay.test_cassettes import ASKING, PLAIN, asks, model, play  # noqa: F401
from tests.support.command import tracegrade
from tests.support.replay import think, write
from tracegrade_scorers import evaluate
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.replay.cassettes.folder import CassetteOptions
from tracegrade_scorers.replay.estimate import estimate
from tracegrade_scorers.replay.session import Options
from tracegrade_scorers.suite.loading import suite_of

CASES = [PLAIN, {**PLAIN, "id": "two", "input": "bye"}]
CALL = 0.00035


def estimated(agent=asks, cases=CASES, **options):
    return estimate(agent, suite_of(cases), Config(), Options(**options), Path("out"))


def test_the_last_report_serves_for_the_cases_that_have_not_been_edited(model):  # noqa: F811
    evaluate(asks, CASES, iterations=1, out="out")
    found = estimated(cases=[PLAIN, {**CASES[1], "input": "edited"}], iterations=10)
    assert found["sources"] == {"report": 1, "one_pass": 1} and len(model.requests) == 3
    assert (found["runs"], found["usd"], found["paid_usd"]) == pytest.approx((20, 20 * CALL, CALL))


def test_with_cassettes_only_changed_cases_and_new_iterations_are_counted(model, monkeypatch):  # noqa: F811
    play(cases=CASES, iterations=2)
    monkeypatch.setitem(cassette_agents.PROMPTS, "bye", "Be kind.")
    found = estimated(iterations=3, cassettes=CassetteOptions(Path("tapes")))
    anew = estimated(iterations=3, cassettes=CassetteOptions(Path("tapes"), refresh=True))
    assert (found["live_runs"], found["sources"], len(model.requests)) == (4, {"cassettes": 2}, 4)
    assert found["usd"] == pytest.approx(play(cases=CASES, iterations=3)["spend"]["usd"])
    assert anew["usd"] == found["usd_without_cassettes"] == pytest.approx(6 * CALL)


def test_a_variant_counts_the_recordings_that_it_can_borrow(model):  # noqa: F811
    play(cases=CASES, iterations=3)
    tapes = CassetteOptions(Path("tapes"))
    assert estimated(iterations=3, cassettes=tapes, model="gpt-4o")["live_runs"] == 0
    assert estimated(iterations=3, cassettes=tapes, model="gpt-4o-mini")["live_runs"] == 4


def test_a_slow_start_is_counted_once(model):  # noqa: F811
    play(iterations=10)
    pauses = [0.5]

    def agent(message):
        time.sleep(pauses.pop() if pauses else 0)
        return asks(message)

    found = estimated(agent, [PLAIN], iterations=10, cassettes=CassetteOptions(Path("tapes")))
    assert found["live_runs"] == 0 and 500 <= found["duration_ms"] < 5000


def test_a_model_with_no_price_makes_it_unknown():
    assert estimated(lambda message: think(model="our-own") or "ok")["usd"] is None


@pytest.mark.slow
def test_a_matrix_is_estimated_as_a_whole(model):  # noqa: F811
    write({"agent.py": ASKING, "golden/unit/cases.json": [PLAIN]}, ".")
    command = "eval golden --agent agent.py:answer --iterations 3 --cassettes tapes --matrix model=gpt-4o,gpt-4o-mini"
    assert "6 runs would cost about $0.000742" in tracegrade(*command.split(), "--estimate").stdout
