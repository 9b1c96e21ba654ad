"""Topics. All but the last test use a stand-in for the model, to which texts are alike if they share a key word."""

import json
import random
import sys

import numpy as np
import pytest
import typer
from playwright.sync_api import expect
from typer.testing import CliRunner

from tests.collector.web.conftest import browser, page  # noqa: F401
from tests.support.collector import START, in_process
from tests.support.reviews import answer, draw
from tests.support.traces import Chat
from tracegrade._shared.errors import TracegradeError
from tracegrade_collector.analysis.topics.encoder import Encoder, model_folder
from tracegrade_collector.analysis.topics.finder import TopicFinder, TopicsUnavailable
from tracegrade_collector.analysis.topics.grouping import Grouper
from tracegrade_collector.analysis.topics.report import TopicReport
from tracegrade_collector.analysis.topics.requests import gist_of, request_of
from tracegrade_collector.commands.coverage import coverage
from tracegrade_collector.commands.promote import promote
from tracegrade_collector.commands.topics import topics
from tracegrade_collector.store.queries.runs import RunFilter
from tracegrade_scorers.config.collector import TopicSettings

KEY_WORDS = ("refund", "where", "warranty", "gift", "weather", "password")
ASKED = {
    "refund": (40, "Please refund my order A-{}", "I would like a refund of the order {}"),
    "where": (12, "Where is my order A-{} right now?", "Tell me where order {} has got to"),
    "warranty": (6, "Is order A-{} still under warranty?", "How long is the warranty on order {}?"),
    "gift": (4, "Can you gift wrap my order A-{}? <b>x</b>", "Add gift wrap to the order {}, please"),
    "weather": (1, "What is the weather like in Oslo?"),
}


def encode(texts):
    return np.array([[*(word in text.lower() for word in KEY_WORDS), 0.1] for text in texts], np.float32)


def chat_about(topic, number, greets=False):
    """Every task calls the same tool. For half of the refunds it fails, and the answer hides that."""
    lies = topic == "refund" and number % 2
    chat = Chat(session=f"{topic}-{number}", start_ns=int(START - 600 + number) * 10**9)
    if greets:
        chat.turn("Hi!", "Hello.")
    wordings = ASKED[topic][1:]
    call = ("get_order", {"id": number}, "!timeout" if lies else "found")
    chat.turn(wordings[number % len(wordings)].format(number), [call], "It is all done.")
    chat.topic, chat.lies, chat.id = topic, bool(lies), chat.scripts[0].trace_id
    return chat


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    with in_process(tmp_path_factory.mktemp("topics")) as collector:
        collector.collector.state.topics.grouper = Grouper(encode, 0.5)
        collector.chats = [chat_about(topic, n, n == 0) for topic, (count, *_) in ASKED.items() for n in range(count)]
        collector.send([span for chat in collector.chats for script in chat.scripts for span in script.spans])
        collector.advance()
        collector.advance(3600)
        yield collector


def by_word(result):
    return {topic["name"].split(",")[0]: topic for topic in result["topics"]}


def test_a_request_is_more_than_a_greeting_and_its_gist_has_no_particulars():
    assert request_of(["Hola", None, "Quiero cancelar mi pedido", "Gracias"]) == "Hola Quiero cancelar mi pedido"
    assert request_of(["Please cancel my order of last week", "Thanks"]) == "Please cancel my order of last week"
    assert gist_of("Refund #A-1001 (€12.50) to ana@example.com") == "Refund ( ) to"
    assert gist_of("注文1234をキャンセル") == "注文 をキャンセル"


@pytest.mark.parametrize("seed", range(5))
def test_groups_and_names_do_not_depend_on_the_order(seed):
    requests = [text.format(n) for count, *texts in ASKED.values() for n in range(count) for text in texts] + ["", "12"]
    random.Random(seed).shuffle(requests)
    groups = Grouper(encode, 0.5).group(requests)
    assert [(group.words, len(group.members)) for group in groups] == [
        (["refund"], 80),
        (["where"], 24),
        (["warranty"], 12),
        (["gift"], 8),
    ]
    assert all(group.words[0] in requests[member].lower() for group in groups for member in group.members)


def test_no_requests_and_one_wording():
    assert Grouper(encode, 0.5).group([]) == Grouper(encode, 0.5).group(["", "refund"]) == []
    assert [group.members for group in Grouper(encode, 0.5).group(["ok"] * 3)] == [[0, 1, 2]]


def test_each_topic_has_its_volume_cost_signals_and_reviews(collector):
    queue, drawn = draw(collector, 63)
    answer(collector, drawn, {chat.id: chat.lies for chat in collector.chats}, queue)
    result = collector.get("/api/topics")
    topics = by_word(result)
    assert {word: topic["tasks"] for word, topic in topics.items()} == {w: ASKED[w][0] for w in KEY_WORDS[:4]}
    assert (result["tasks"], result["other"]["tasks"], result["sampled"]) == (63, 1, False)
    refund, where = topics["refund"], topics["where"]
    assert (refund["signal_rate"], refund["signals"]["unreported_failure"], where["signals"]) == (0.5, 20, {})
    assert (refund["reviewed"], refund["failed_reviews"], refund["failure_rate"]) == (40, 20, pytest.approx(0.5, 0.1))
    assert (where["reviewed"], where["failed_reviews"], where["failure_rate"]) == (12, 0, None)
    spent = sum(part["cost"] for part in (*topics.values(), result["other"]))
    assert spent == pytest.approx(collector.value("SELECT sum(cost_total) FROM runs"))
    narrowed = collector.get("/api/topics", signal="any")
    assert [(topic["id"], topic["tasks"]) for topic in narrowed["topics"]] == [(refund["id"], 20)]


def test_an_id_finds_its_topic_also_in_a_period_without_that_task(collector):
    def sessions(**filters):
        return {run["session_id"] for run in collector.get("/api/runs", limit=100, **filters)["runs"]}

    assert sessions(topic=by_word(collector.get("/api/topics"))["gift"]["id"]) == {f"gift-{n}" for n in range(4)}
    first = next(chat for chat in collector.chats if chat.topic == "where")
    later = f"{collector.clock() - (START - 600) - 5.5:.0f}s"
    assert {f"where-{n}" for n in range(7, 12)} <= sessions(topic=first.id, since=later) < sessions(topic=first.id)
    assert sessions(topic=collector.chats[-1].id) == set()
    assert collector.http.get("/api/runs", params={"topic": "f" * 32}).status_code == 404


def test_a_sample_stands_for_all_tasks(collector):
    finder = TopicFinder(TopicSettings(max_tasks=30))
    finder.grouper = Grouper(encode, 0.5)
    result = TopicReport(collector.database, RunFilter(), finder).topics()
    assert (result["sampled"], result["examined"], result["tasks"]) == (True, 30, pytest.approx(63))
    assert by_word(result)["refund"]["tasks"] == pytest.approx(40, abs=15)


def test_new_questions_that_call_a_known_tool_are_uncovered_until_they_are_promoted(collector, tmp_path, monkeypatch):
    def run(command, *arguments):
        app = typer.Typer()
        app.command()({"coverage": coverage, "promote": promote, "topics": topics}[command])
        return CliRunner().invoke(app, [*map(str, arguments), "--url", collector.url], catch_exceptions=False).stdout

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "160")
    (tmp_path / "g/unit").mkdir(parents=True)
    inputs = {"refund": "A refund, please", "where": "Where is it?", "old": "I lost my password"}
    cases = [{"id": id, "input": text, "expectedActions": ["get_order"]} for id, text in inputs.items()]
    (tmp_path / "g/unit/cases.json").write_text(json.dumps(cases))
    assert json.loads(run("coverage", "g", "--json"))["uncovered"]["runs"] == 0
    result = json.loads(run("coverage", "g", "--by", "topic", "--json"))
    covering = {word: topic["cases"] for word, topic in by_word(result).items()}
    assert covering == {"warranty": [], "gift": [], "refund": ["refund"], "where": ["where"]}
    assert (result["uncovered"]["tasks"], result["stale_cases"]) == (10, ["old"])
    run("promote", "--sample", 1, "--topic", "Warranty", "--suite", "g")
    printed = run("coverage", "g", "--by", "topic")
    assert "6.3% of tasks" in printed and f"--topic {by_word(result)['gift']['id'][:8]}" in printed
    assert "(too rare for a topic)" in run("topics")


def test_the_page_leads_to_the_runs_of_a_topic(page):  # noqa: F811
    page.goto("/topics")
    expect(page.locator("tbody tr")).to_have_count(5)
    page.get_by_role("link", name="warranty").click()
    expect(page.locator("h1")).to_contain_text("7 matches")  # one conversation has two turns
    expect(page.locator(".chip")).to_contain_text("topic")


def test_a_missing_extra_or_model_is_explained(collector, monkeypatch, tmp_path):
    with pytest.raises(TopicsUnavailable, match=r"lacks config\.json"):
        TopicFinder(TopicSettings(model=str(tmp_path))).map_of(collector.database, RunFilter())
    monkeypatch.setitem(sys.modules, "tracegrade_collector.analysis.topics.encoder", None)
    monkeypatch.setattr(collector.collector.state.topics, "grouper", None)
    reply = collector.http.get("/api/topics", params={"service": "none"})
    assert reply.status_code == 424 and 'pip install ".[server,topics]"' in reply.json()["detail"]


@pytest.mark.slow
def test_the_real_model_groups_across_languages():
    try:
        folder = model_folder(TopicSettings().model, download=False)
    except TracegradeError:
        pytest.skip("the topics model is not in the Hugging Face cache ('tracegrade topics' downloads it)")
    password = [
        "I forgot my password",
        "He olvidado mi contraseña",
        "How do I reset my password?",
        "Passwort vergessen",
    ]
    refund = ["I want a refund for order 12", "Quiero un reembolso de mi pedido", "Please refund my order A-7"]
    groups = Grouper(Encoder(str(folder)), 0.5).group([*password, *refund, "What are your opening hours?"])
    assert [(sorted(group.members), group.words[0]) for group in groups] == [
        ([0, 1, 2, 3], "password"),
        ([4, 5, 6], "refund"),
    ]
