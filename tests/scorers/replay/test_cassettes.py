"""An eval is recorded once, and then gives the same result with no provider and no key."""

import json
import os
import re
import shlex
import subprocess
import sys
import time
import uuid
from concurrent.futures import ProcessPoolExecutor
from datetime import date
from multiprocessing import get_context
from pathlib import Path

import httpx
import pytest

import tracegrade
from tests.scorers.replay import cassette_agents as agents
from tests.support.command import TRACEGRADE
from tests.support.model_server import ModelServer, Reply
from tests.support.ports import reserved_port
from tests.support.replay import looks_up, write
from tracegrade._shared.masking import Masker
from tracegrade._tracing.content import policy
from tracegrade_scorers import TracegradeError, evaluate

KEY = "a-key-of-no-known-form"
KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY")
PLAIN = {"id": "one", "input": "hi", "expectedActions": []}
HTTP = httpx.Client()


@pytest.fixture
def model(monkeypatch):
    with ModelServer(lambda request: Reply("Hello there, how are you?")) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setattr(policy, "masker", Masker())
        for name in KEYS:
            monkeypatch.setenv(name, KEY)
        yield server


def ask(text, path="chat/completions", **fields):
    body = {"model": "gpt-4o", "messages": [{"role": "user", "content": text}], **fields}
    reply = HTTP.post(f"{os.environ['OPENAI_BASE_URL']}/{path}", json=body).raise_for_status()
    return reply.json()["choices"][0]["message"]["content"]


def asks(message):
    return ask(f"{agents.PROMPTS.get(message, 'Be brief.')} {message}")


def play(agent=asks, cases=(PLAIN,), iterations=1, **options):
    return evaluate(agent, list(cases), iterations=iterations, cassettes="tapes", concurrency=1, **options)


def order_case(id="order"):
    return {"id": id, "input": id, "expectedActions": [{"tool": "order_status", "arguments": {"order": "A-1001"}}]}


def files():
    return {path.as_posix(): path.read_text() for path in Path("tapes").rglob("*.json")}


def calls(report):
    return report["spend"]["live_calls"], report["spend"]["replayed_calls"]


@pytest.mark.parametrize(
    "agent", ["chat", "chat_streamed", "anthropic_streamed", "gemini", "langgraph", "openai_agents_streamed"]
)
def test_offline_with_no_key_a_flaky_case_has_the_figures_that_were_recorded(model, monkeypatch, agent):
    model.play(agents.flaky_model())
    live = play(getattr(agents, agent), [order_case()], 3)
    recorded = files()
    for name in KEYS:
        monkeypatch.delenv(name)
    offline = play(getattr(agents, agent), [order_case()], 3, offline=True)
    assert offline["cases"][0]["successes"] == 2 and offline.metrics == live.metrics and offline.exit_code == 1
    assert live["spend"] == {"live_calls": 5, "replayed_calls": 0, "usd": pytest.approx(live["cost"]["spent"])}
    assert offline["spend"] == {"live_calls": 0, "replayed_calls": 5, "usd": 0.0} and len(model.requests) == 5
    assert files() == recorded and recorded["tapes/order.json"].count("Be brief.") == 1 and KEY not in str(recorded)


def test_a_changed_prompt_is_shown_offline_and_paid_for_only_where_it_is_used(model, monkeypatch):
    cases = [PLAIN, {**PLAIN, "id": "two", "input": "bye"}]
    play(cases=cases, iterations=2)
    before = files()
    monkeypatch.setitem(agents.PROMPTS, "bye", "Be kind.")
    offline = play(cases=cases, iterations=2, offline=True)
    assert (offline.exit_code, offline["reason"]) == (3, "a request had no recording in 2 of 4 runs")
    assert 'messages[0].content, the nearest one has "Be brief. bye", and the request has "Be kind. bye"' in str(
        offline["notes"]
    )
    assert len(model.requests) == 4 and files() == before and offline.metrics["cost_per_task"] is None
    report = play(cases=cases, iterations=2)
    assert calls(report) == (2, 2) and report["spend"]["usd"] == pytest.approx(report["cost"]["spent"] / 2)
    assert files()["tapes/one.json"] == before["tapes/one.json"] and report["cassettes"]["unused"] == 2
    assert play(cases=cases, iterations=2, offline=True, prune=True)["cassettes"]["pruned"] == 2
    assert "Be brief" not in files()["tapes/two.json"]
    assert play(iterations=1, prune=True)["cassettes"]["pruned"] == 3 and list(files()) == ["tapes/one.json"]


def test_a_miss_that_the_agent_swallows_is_still_inconclusive(model):
    def agent(message):
        try:
            return ask(message)
        except Exception:
            return "Sorry."

    Path("tapes").mkdir()
    assert play(agent, offline=True).exit_code == 3 and not model.requests


def test_variants_share_recordings_and_prune_only_their_own(model):
    play()
    assert calls(play(model="gpt-4o", prune=True)) == (0, 1) and calls(play(model="gpt-4o-mini", prune=True)) == (1, 0)
    play(lambda message: ask("something else"), prune=True)
    assert [calls(play(model=name, offline=True)) for name in ("gpt-4o", "gpt-4o-mini")] == [(0, 1)] * 2


def test_a_refresh_replaces_recordings_unless_the_provider_fails(model):
    play()
    before = files()
    model.play(lambda request: Reply(status=503))
    assert play(refresh=True).exit_code == 3 and files() == before
    model.play(lambda request: Reply("Something new."))
    assert calls(play(refresh=True)) == (1, 0)
    assert "Something new." in str(files()) and "Hello there" not in str(files())


def test_a_request_that_is_sent_twice_keeps_both_replies_and_the_time_that_they_took(model):
    replies, answers = iter(["first", "second"]), []
    model.play(lambda request: time.sleep(0.1) or Reply(next(replies)))
    for offline in (False, True):
        report = play(lambda message: answers.append([ask(message), ask(message)]) or "ok", offline=offline)
        assert report["cases"][0]["duration_ms"] >= 200
    assert answers == [["first", "second"]] * 2
    assert "more calls than were recorded" in str(play(lambda m: ask(m) + ask(m) + ask(m), offline=True)["notes"])


def test_recordings_cost_nothing_of_the_budget(model):
    play(iterations=4)
    assert play(iterations=4, offline=True, budget=0.0004).passed


@pytest.mark.parametrize("agent", [agents.chat_streamed, agents.anthropic_streamed, agents.gemini])
def test_masked_values_are_not_in_the_file_and_still_reach_the_tool(model, agent):
    policy.masker = Masker(["email", re.compile(r"ACME-\d+")])
    order = "ana.garcia@example.com ACME-77"

    def answer(request):
        done = Reply("Write to boss.person@example.com with sk-abcdefghijklmnopqrstuvwx.")
        return done if "has shipped" in str(request) else Reply(calls=[("order_status", {"order": order})])

    model.play(answer)
    seen = []
    case = {**order_case(), "input": f"Where is {order}? {KEY}", "expectedActions": ["order_status"]}
    with pytest.MonkeyPatch.context() as patch:
        real = agents.order_status

        def order_status(order: str) -> str:
            """Look an order up."""
            return seen.append(order) or real(order)

        patch.setattr(agents, "order_status", order_status)
        assert "masked in 1 new recording" in str(play(agent, [case])["notes"])
        assert calls(play(agent, [case], offline=True)) == (0, 2)
    assert seen == [order] * 2
    assert not re.search(r"garcia|boss|example\.com|ACME|abcdefgh|no-known", str(files()))


def test_ids_times_today_and_patterns_are_left_out_and_a_reply_repeats_the_new_ones(model):
    model.play(lambda request: Reply("Ticket " + request["messages"][0]["content"].split()[0]))
    builds = iter(range(100, 200))

    def agent(message, session_id):
        ticket, day = uuid.uuid4(), date.today().strftime("%A, %B %d, %Y")
        said = ask(f"{ticket} {session_id} {time.time()} on {day} in build {next(builds)}", user=os.urandom(3).hex())
        assert said == f"Ticket {ticket}"
        return said

    play(agent)
    assert play(agent, offline=True)["cassettes"]["misses"][0]["sent"].endswith("build 101")
    write({"tracegrade.toml": "[cassettes]\nignore = 'build \\d+'"}, ".")
    tape, today = Path("tapes/one.json"), date.today()
    earlier = re.sub(r'"recorded_at": "[^"]+"', '"recorded_at": "2025-03-04T12:00:00+00:00"', tape.read_text())
    tape.write_text(earlier.replace(today.strftime("%A, %B %d, %Y"), "Tuesday, March 04, 2025"))
    report = play(agent, offline=True)
    assert report.passed and report["cassettes"]["oldest"] == "2025-03-04T12:00:00Z"


@pytest.mark.parametrize("form", ["%A %d %B %Y, {}", "%B %d, %Y at {} PM", "{} on %d/%m/%Y"])
def test_the_time_beside_todays_date_is_left_out_unless_the_case_states_it(model, form):
    first, second = (date.today().strftime(form).format(clock) for clock in ("10:56", "9:07"))
    play(lambda message: ask(f"It is {first}."))
    assert play(lambda message: ask(f"It is {second}."), offline=True).passed
    play(cases=[{**PLAIN, "input": f"Book {first}"}])
    assert play(cases=[{**PLAIN, "input": f"Book {second}"}], offline=True).exit_code == 3


def test_a_time_that_the_case_itself_states_is_compared(model):
    play(cases=[{**PLAIN, "input": "Book 2027-01-05T10:00"}])
    assert play(cases=[{**PLAIN, "input": "Book 2027-01-05T11:00"}], offline=True).exit_code == 3


def test_a_long_conversation_is_stored_in_space_that_grows_with_its_length(model):
    def agent(message):
        said = []
        for turn in range(int(message)):
            said.append({"role": "user", "content": f"Message number {turn}. " * 20})
            ask("", messages=said)
        return "done"

    play(agent, [{**PLAIN, "id": turns, "input": turns} for turns in ("10", "40")])
    assert len(files()["tapes/40.json"]) < 4.2 * len(files()["tapes/10.json"])
    assert calls(play(agent, [{**PLAIN, "id": "40", "input": "40"}], offline=True)) == (0, 40)


def test_judges_and_simulated_users_are_recorded_and_masked(model, monkeypatch):
    def answer(request):
        if "response_format" in request:
            return Reply('{"reason": "fine", "verdict": "pass"}')
        if "You play a person" in str(request):
            return Reply("###DONE###" if len(request["messages"]) > 2 else "I am ana@example.com, ACME-77")
        return Reply("Hello.")

    model.play(answer)
    policy.masker = Masker(["email", re.compile(r"ACME-\d+")])
    write({"tracegrade.toml": '[judge]\nmodel = "gpt-4o-mini"\napi_key_env = "JUDGE_KEY"'}, ".")
    monkeypatch.setenv("JUDGE_KEY", KEY)
    scenario = {"id": "talk", "goal": "Say that you are ana@example.com, ACME-77", "checklist": [{"judge": "polite"}]}
    live = play(cases=[scenario], iterations=2)
    monkeypatch.delenv("JUDGE_KEY")
    offline = play(cases=[scenario], iterations=2, offline=True)
    assert offline.passed and (calls(live), calls(offline)) == ((8, 0), (0, 8)) and offline["judge"] == live["judge"]
    assert live["spend"]["usd"] == pytest.approx(live["cost"]["spent"] + live["judge"]["cost"])
    assert not re.search("ana@|ACME-77", str(files()))
    monkeypatch.setenv("JUDGE_KEY", KEY)
    stricter = play(cases=[{**scenario, "checklist": [{"judge": "rude"}]}], offline=True)
    assert stricter.exit_code == 3 and "the judge's request" in stricter["notes"][-2] and len(model.requests) == 8


def test_embeddings_are_shared_and_moderation_is_recorded(monkeypatch):
    import openai

    from tests.support.replay import serving

    paths = []
    reply = {"data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": 3}, "results": [{"flagged": True}]}

    def agent(message):
        client = openai.OpenAI(base_url=url, api_key="k")
        assert client.embeddings.create(model="text-embedding-3-small", input="index").data[0].embedding == [0.5]
        assert client.moderations.create(input=message).results[0].flagged
        return "ok"

    with serving(lambda path, *_: paths.append(path) or reply) as url:
        play(agent, iterations=2)
        assert play(agent, iterations=2, offline=True)["cases"][0]["successes"] == 2
        assert play(agent, [{**PLAIN, "input": "other"}], offline=True).exit_code == 3
    assert len(paths) == 4 and files()["tapes/_shared.json"].count("/embeddings") == 1


def test_a_worker_process_is_answered(model):
    def agent(message):
        with ProcessPoolExecutor(1, get_context("fork")) as pool:
            return pool.submit(agents.chat, message).result()

    play(agent)
    assert calls(play(agent, offline=True)) == (0, 1) and len(model.requests) == 1


ASKING = """
import json, os, sys, urllib.request

def answer(text):
    body = json.dumps({"model": "gpt-4o", "messages": [{"role": "user", "content": text}]}).encode()
    reply = urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
    return json.load(reply)["choices"][0]["message"]["content"]
"""


def test_a_command_is_answered(model):
    write({"agent.py": ASKING + "print(answer(json.load(sys.stdin)['input']))"}, ".")
    command = f"cmd:{shlex.quote(TRACEGRADE)} run agent.py"
    play(command)
    assert calls(play(command, offline=True)) == (0, 1) and len(model.requests) == 1


def test_a_service_is_answered(model):
    from tracegrade_scorers.config.model import Config
    from tracegrade_scorers.replay.agents.http_service import RemoteOptions
    from tracegrade_scorers.replay.cassettes.folder import CassetteOptions
    from tracegrade_scorers.replay.session import Options, replay
    from tracegrade_scorers.suite.loading import suite_of

    port, spans = reserved_port(), reserved_port()
    app = "import flask\napp = flask.Flask('a')\napp.post('/')(lambda: answer(flask.request.json['input']))\n"
    write({"service.py": f"{ASKING}{app}app.run(port={port})"}, ".")
    variables = {"TRACEGRADE_REPLAY": "1", "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{spans}"}

    def play_service(case, **mode):
        remote, cassettes = RemoteOptions(listen=str(spans)), CassetteOptions(Path("tapes"), **mode)
        options = Options(1, remote=remote, model="gpt-4o-mini", cassettes=cassettes)
        return replay(f"http://127.0.0.1:{port}/", suite_of([case]), Config(), options)

    command = [TRACEGRADE, "run", "service.py"]
    with subprocess.Popen(command, env=os.environ | variables, stderr=subprocess.PIPE, text=True) as service:
        try:
            next(line for line in service.stderr if "Running on" in line)
            play_service(PLAIN)
            assert calls(play_service(PLAIN, offline=True)) == (0, 1)
            assert play_service({**PLAIN, "input": "other"}, offline=True).exit_code == 3
        finally:
            service.terminate()
    assert [request["model"] for request in model.requests] == ["gpt-4o-mini"]


@pytest.mark.slow
def test_the_pytest_plugin_replays_offline(model):
    write({"agent.py": ASKING, "golden/unit/cases.json": [PLAIN, {**PLAIN, "id": "new"}]}, ".")
    play("agent.py:answer")
    options = ["-agent=agent.py:answer", "-iterations=1", "-cassettes=tapes", "-offline"]
    command = [sys.executable, "-m", "pytest", "golden", *(f"--tracegrade{option}" for option in options)]
    output = subprocess.run(command, capture_output=True, text=True).stdout
    assert "2 failed, 1 passed" in output and "In new, iteration 1, no recording fits" in output
    assert len(model.requests) == 1


def test_model_calls_that_pass_no_door_cannot_be_called_offline():
    assert "none of them was recorded" in str(play(looks_up)["notes"])
    with pytest.raises(TracegradeError, match="not offline"):
        play(looks_up, offline=True)


@pytest.mark.parametrize("status", [401, 403])
@pytest.mark.parametrize("whose", ["agent", "judge"])
def test_a_refused_key_stops_the_eval_at_once(model, status, whose):
    model.play(lambda request: Reply(f"Wrong key {KEY}", status=status))
    write({"tracegrade.toml": '[judge]\nmodel = "gpt-4o"'}, ".")
    case = {**PLAIN, "checklist": [{"judge": "polite"}]}
    with pytest.raises(TracegradeError, match=rf"refused the {whose}'s credentials \(HTTP {status}\)") as raised:
        evaluate(agents.chat if whose == "agent" else str.upper, [case], iterations=15, concurrency=1)
    assert len(model.requests) == 1 and KEY not in str(raised.value)


def test_a_refused_key_is_also_read_from_spans():
    def agent(message):
        with tracegrade.llm_call("gpt-4o"):
            raise RuntimeError("401 Incorrect API key provided")

    with pytest.raises(TracegradeError, match="refused the agent's credentials"):
        evaluate(agent, [PLAIN])


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda text: text.replace(' "case"', '<<<<<<< HEAD\n "case"'), r"one.json, line 3: not a cassette"),
        (lambda text: text.replace('cassette": 1', 'cassette": 2'), "format 2.*Upgrade"),
        (lambda text: text.replace('"@user-', '"@gone-'), "refers to 'gone-"),
        (lambda text: text.replace('"status": 200', '"status": "fine"'), "damaged cassette .status"),
        (lambda text: "[]", "not a cassette"),
    ],
)
def test_a_damaged_cassette_is_refused_and_left_as_it_is(model, damage, complaint):
    play()
    Path("tapes/one.json").write_text(damaged := damage(files()["tapes/one.json"]))
    with pytest.raises(TracegradeError, match=complaint):
        play()
    assert files() == {"tapes/one.json": damaged}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_cassette_that_an_editor_has_saved_still_fits(model, encoding):
    cases = [{**PLAIN, "id": id, "input": f"¿Qué tal, {id}?"} for id in ("a/b", "A/B c", "con")]
    play(cases=cases)
    for path, text in files().items():
        Path(path).write_text(json.dumps(json.loads(text), indent=4), encoding, newline="\r\n")
    assert calls(play(cases=cases, offline=True)) == (0, 3)
