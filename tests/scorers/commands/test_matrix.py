"""`eval --matrix` and `compare` of reports, through the installed command."""

import json
from pathlib import Path

import pytest

from tests.support.command import tracegrade
from tests.support.model_server import ModelServer, Reply
from tests.support.replay import write
from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.commands.matrix import variants_of

AGENT = """
import httpx, os

PROMPT = os.environ["PROMPT"]  # read once, so each variant needs a process of its own
client = httpx.Client(base_url=os.environ["LLM"])

def agent(message):
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": message}]
    reply = client.post("/v1/chat/completions", json={"model": "gpt-4o", "messages": messages})
    return reply.json()["choices"][0]["message"]["content"]
"""


def answer(request):
    knows = request["model"] == "gpt-4o" or request["messages"][0]["content"] == "long"
    return Reply("Paris" if knows or request["messages"][1]["content"] == "easy" else "Lyon")


@pytest.mark.slow
def test_prompts_and_models_are_tried_in_every_combination():
    Path("agent.py").write_text(AGENT)
    write({"unit/all.json": [{"id": id, "input": id, "expectedOutput": "Paris"} for id in ("easy", "hard")]})
    axes = ("--matrix", "model=gpt-4o,gpt-4o-mini", "--matrix=PROMPT=short,long")
    with ModelServer(answer) as server:
        done = tracegrade(
            "eval",
            "suite",
            "--agent",
            "agent.py:agent",
            *axes,
            "--iterations=8",
            "--out",
            "out",
            env={"LLM": server.url},
        )
    assert done.returncode == 0, done.stderr
    report = json.loads(Path("out/report.json").read_text())
    assert report["spend"]["live_calls"] == len(server.requests)
    assert [
        (each["name"], each["passed"], each["metrics"]["accuracy"], each["models"]) for each in report["variants"]
    ] == [
        ("model=gpt-4o PROMPT=short", True, 1, ["gpt-4o"]),
        ("model=gpt-4o PROMPT=long", True, 1, ["gpt-4o"]),
        ("model=gpt-4o-mini PROMPT=short", False, 0.5, ["gpt-4o-mini"]),
        ("model=gpt-4o-mini PROMPT=long", True, 1, ["gpt-4o-mini"]),
    ]
    assert list(report["by_model"]) == ["gpt-4o"]
    assert report["disagreements"] == [{"id": "hard", "success_rates": [1, 1, 0, 1]}]
    assert "50.0 points lower, a real difference" in done.stdout
    assert "Success against cost per success" in Path("out/report.html").read_text()

    folders = [str(Path("out", each["report"])) for each in report["variants"]]
    compared = tracegrade("compare", "out/report.json", *folders[1:], "--json", "--html", "page.html")
    assert compared.returncode == 1 and "<svg" in Path("page.html").read_text()
    again = json.loads(compared.stdout)["variants"]
    assert [each["success_p_value"] for each in again] == [each["success_p_value"] for each in report["variants"]]
    missing = tracegrade("compare", "out", "gone.json")
    assert missing.returncode == 2 and "gone.json" in missing.stderr


@pytest.mark.parametrize(
    ("axes", "agent", "cause"),
    [
        (["PROMPT"], "a:b", "write NAME=a,b"),
        (["A=1"], "a:b", "from 2 to 32"),
        (["A=1,1"], "a:b", "each value once"),
        (["model=a,"], "a:b", "name is missing"),
        (["A=1,2"], "http://127.0.0.1:1", "a running service"),
    ],
)
def test_a_bad_matrix_is_refused(axes, agent, cause):
    with pytest.raises(TracegradeError, match=cause):
        variants_of(axes, agent)
