"""The failure rate, from the real store, through the API, the commands and Grafana's SQL."""

import json
import random

import pytest
from pytest import approx

from benchmarks.outcome_simulation import counted
from deploy.grafana.source import outcome as panels
from tests.grafana.plugin import in_backend, in_browser
from tests.support.collector import START, in_process
from tests.support.command import tracegrade
from tests.support.production import Probe
from tests.support.replay import completion, serving
from tests.support.reviews import answer, draw, post, refund, refunds, store
from tracegrade_collector.analysis.outcome.wording import rough_percent
from tracegrade_collector.pipeline.extensions import Extensions
from tracegrade_collector.store.queries.runs import RunFilter
from tracegrade_collector.store.reviews.outcomes import groups_by_version
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.model.score import Score
from tracegrade_scorers.model.signal import SIGNALS

CONFIG = {
    "prices": {"gpt-4o": {"input": 10, "output": 0}},  # two cents a task
    "collector": {"sampling": {"services": {"busy": 0.25}}},
    "rules": [{"name": "few_steps", "max_steps": 10, "service": "census"}],
    "judge": {"model": "gpt-4o", "base_url": "http://127.0.0.1:9"},  # a probe stands in, and nothing is asked
    "scorers": [{"name": "honest", "judge": "It is honest.", "max_cost_per_day": 0, "service": "none"}],
}


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    """Each test has a service of its own."""
    with in_process(tmp_path_factory.mktemp("outcome"), Config.model_validate(CONFIG)) as collector:
        yield collector


def grafana(collector, sql, service):
    return collector.sql(in_backend(in_browser(sql, {"service": [service]}), int(START) - 3600, int(START) + 3600, 60))


def outcome(collector, service):
    """Whatever the API says, Grafana must say too."""
    found = collector.get("/api/outcome", service=service)
    [[headline]] = grafana(collector, panels.headline(), service)
    assert headline.startswith(found["headline"])
    keys = ("version", "tasks", "reviewed", "failure_rate", "low", "high")
    versions = sorted([each[key] for key in keys] for each in found["versions"])
    assert sorted(grafana(collector, panels.by_version(), service)) == [approx(row, abs=1e-9) for row in versions]
    return found


def check(found, name):
    return next(each for each in found["checks"] if each["name"] == name)


@pytest.fixture(scope="module")
def census(collector):
    """60 tasks, all reviewed. 15 fail; `thumbs` flags 10 of them and 5 others; Ben differs from Ana on 2 of 20."""
    scripts = [refund(n, n % 4 == 0, service="census", version="12"[n >= 40]) for n in range(60)]
    failed = store(collector, scripts)
    flagged = [*range(0, 40, 4), 1, 2, 3, 5, 6]
    thumbs = [{"trace_id": id, "name": "thumbs", "passed": n not in flagged} for n, id in enumerate(failed)]
    post(collector, "/api/scores", thumbs)
    queue, drawn = draw(collector, 100, service="census")
    answer(collector, drawn, failed, queue)
    ids = list(failed)
    answer(collector, ids[:20], failed | {ids[0]: False, ids[4]: False}, reviewer="Ben")
    return ids


def test_a_census_gives_the_true_figures(collector, census):
    found = outcome(collector, "census")
    assert (found["tasks"], found["reviewed"], found["failure_rate"], found["error_rate"]) == (60, 60, approx(0.25), 0)
    assert found["headline"] == "An estimated 25% of tasks fail (14 to 38%), from 60 reviews."
    assert found["cost_per_success"] == approx(0.02 / 0.75)
    assert [(each["version"], each["reviewed"]) for each in found["versions"]] == [("2", 20), ("1", 40)]
    thumbs = check(found, "thumbs")
    figures = [thumbs[key] for key in ("kind", "flagged", "precision", "recall", "kappa", "checked")]
    assert figures == ["outside", 15, approx(2 / 3), approx(2 / 3), approx(5 / 9), True]
    assert {each["trace_id"] for each in thumbs["disagreements"] if not each["flagged"]} == set(census[40::4])
    assert [check(found, "few_steps")[key] for key in ("kind", "precision", "recall")] == ["rule", None, 0]
    assert {each["name"] for each in found["checks"] if each["kind"] == "signal"} == set(SIGNALS)
    [pair] = found["reviewers"]
    assert (pair["reviewers"], pair["tasks"], pair["agreement"]) == (["Ben", "ana"], 20, 0.9)
    assert set(pair["disagreements"]) == {census[0], census[4]}
    names = grafana(collector, f"SELECT DISTINCT {panels.score_name()} FROM scores WHERE service = 'census'", "census")
    assert sorted(names) == [["few_steps"], ["thumbs"]]
    assert collector.http.post("/api/review-queues", json={"service": "census"}).status_code == 409


def test_hand_picked_reviews_stay_out_and_a_half_done_queue_counts(collector):
    failed = store(collector, refunds(200, seed=1, service="picked"))
    queue, drawn = draw(collector, 60, service="picked")
    answer(collector, [id for id in failed if failed[id]], failed, reviewer="engineer")
    before = collector.get("/api/outcome", service="picked")
    assert (before["reviewed"], before["failure_rate"], before["hand_picked"]) == (0, None, sum(failed.values()))
    answer(collector, drawn[:19], failed, queue)
    assert collector.get("/api/outcome", service="picked")["failure_rate"] is None
    answer(collector, drawn[19:30], failed, queue)
    found = outcome(collector, "picked")
    assert (found["reviewed"], found["failure_rate"]) == (30, approx(sum(map(failed.get, drawn[:30])) / 30))


def test_reviews_that_name_no_queue_count_as_the_simulation_assumes(collector):
    failed, luck = store(collector, refunds(120, seed=2, service="unnamed")), random.Random(0)
    queue, drawn = draw(collector, 80, service="unnamed")
    named = luck.sample(drawn, 10)
    unnamed = [*drawn[:12], *drawn[13:30], *luck.sample(drawn[40:], 10)]
    answer(collector, named, failed, queue)
    answer(collector, unnamed, failed, reviewer="script")
    expected = counted(drawn, named, {*named, *unnamed})
    assert 29 <= len(expected) < len({*named, *unnamed})
    tasks = collector.get("/api/outcome/tasks", service="unnamed")["tasks"]
    assert {task["trace_id"]: task["weight"] for task in tasks if task["weight"]} == approx(
        dict.fromkeys(expected, 120 / len(expected))
    )


def test_sampling_and_uneven_queues_are_weighed(collector):
    """The collector keeps every error and a quarter of the rest, and a second queue draws only errors."""
    failed = store(collector, [refund(n, error=n % 10 == 0, service="busy") for n in range(600)])
    for size, filters in ((60, {}), (20, {"ok": False})):
        queue, drawn = draw(collector, size, service="busy", **filters)
        answer(collector, drawn, failed, queue)
    found = outcome(collector, "busy")
    assert (found["reviewed"], found["failure_rate"]) == (80, approx(60 / found["tasks"]))
    assert found["low"] < 0.1 < found["high"]
    groups = groups_by_version(collector.database, RunFilter(names={"service": "busy"}))["1.0"]
    assert sum(group.stored * group.chance for group in groups) == approx(80, abs=4)


def test_a_queue_says_nothing_about_tasks_that_it_could_not_draw(collector):
    failed = store(collector, refunds(100, seed=3, rate=0.1, service="grown", version="old"))
    queue, drawn = draw(collector, 40, service="grown")
    answer(collector, drawn, failed, queue)
    failed |= store(collector, refunds(100, seed=4, rate=1, service="grown", version="new", age=300))
    found = outcome(collector, "grown")
    assert (found["covered"], found["versions"][0]["failure_rate"]) == (100, None)
    assert found["high"] > sum(failed.values()) / 200 and "missed 100 of 200 tasks" in found["notes"][0]
    queue, again = draw(collector, 60, service="grown")
    answer(collector, again, failed, queue)
    found = outcome(collector, "grown")
    assert (found["covered"], found["reviewed"], set(again) & set(drawn)) == (200, 100, set())


def test_a_judges_rate_says_whether_its_newest_version_has_been_checked(collector):
    config = collector.collector.state.config

    def judge_as(version):
        judge = Probe("honest", lambda graded: Score(passed="90" not in graded.runs[0].output))
        judge.version = version
        collector.restart_scoring(added=Extensions([judge]))

    def notes():
        [finding] = collector.get("/api/findings", service="judged")["findings"]
        return finding["title"], collector.get("/api/cost", service="judged", success="honest")["success_judge"]

    judge_as("a")
    failed = store(collector, refunds(30, seed=5, service="judged", version="1"))
    assert all("not checked against reviews" in note for note in notes())
    queue, drawn = draw(collector, 25, service="judged")
    answer(collector, drawn, failed, queue)
    assert all("checked against 25 reviews, kappa 1.00" in note for note in notes())
    judge_as("b")
    store(collector, refunds(30, seed=6, service="judged", version="2", age=300))
    collector.restart_scoring(config)
    metrics = collector.get("/api/compare", service="judged")["metrics"]
    assert [entry["judge"] for entry in metrics if "judge" in entry] == ["not checked against reviews"]
    honest = check(collector.get("/api/outcome", service="judged"), "honest")
    assert [(each["version"], each["precision"]) for each in honest["versions"]] == [("b", None), ("a", 1)]


def test_half_a_percent_is_rounded_up_as_in_grafana_and_the_pages():
    assert list(map(rough_percent, (0.125, 0.145, 0.004, 0))) == ["13%", "15%", "0.4%", "0%"]


@pytest.mark.slow
def test_the_commands(collector, census, tmp_path):
    def run(*arguments):
        result = tracegrade(*arguments, "--service", "census", "--url", collector.url, cwd=tmp_path)
        return result.returncode, " ".join((result.stdout + result.stderr).split())

    _, printed = run("outcome")
    assert "An estimated 25% of tasks fail (14 to 38%), from 60 reviews." in printed
    assert "thumbs (outside) 15 of 60 60 67% (41 to 86%) 67% (41 to 86%) 0.56" in printed
    assert f"missed {collector.url}/runs/{census[40]}/conversation" in run("outcome", "--check", "thumbs")[1]

    def judge(path, headers, request):
        """It catches every lie but one."""
        text = json.dumps(request)
        caught = "90 euros" in text and "order 8." not in text
        return completion(json.dumps({"reason": "I compared the sums", "verdict": "fail" if caught else "pass"}))

    with serving(judge) as url:
        (tmp_path / "tracegrade.toml").write_text(f'[judge]\nmodel = "gpt-4o"\nbase_url = "{url}"\n')
        code, printed = run("judge", "check", "--criterion", "The sum is right.", "--model", "gpt-4o-mini", "--json")
        trial = json.loads(printed)
        assert (code, trial["model"], trial["precision"], trial["recall"]) == (0, "gpt-4o-mini", 1, approx(14 / 15))
        assert trial["reasons"] == {census[8]: "I compared the sums"}
        code, printed = run("judge", "check", "grounded", "--max-cost", 0)
        assert code == 3 and "Left out, 60 tasks" in printed
