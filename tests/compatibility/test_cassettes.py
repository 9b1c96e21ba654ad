"""Cassettes of every format still answer. Those in `cassettes/` were really recorded: never edit or regenerate them."""

import json
import uuid
from datetime import datetime
from pathlib import Path

import httpx
import pytest

from tests.support.ports import reserved_port
from tracegrade_scorers import evaluate
from tracegrade_scorers.replay.cassettes.files import FORMAT_VERSION

FOLDER = Path(__file__).with_name("cassettes")
CASES = [
    {"id": name, "input": f"{name} for ana@example.com", "checklist": [{"contains": "Sent to ana@example.com"}]}
    for name in ("whole", "Streamed reply")
]


def agent_at(url):
    def agent(message):
        prompt = f"You answer questions about orders, and you are brief. {uuid.uuid4()} {datetime.now()}"
        messages = [{"role": "system", "content": prompt}, {"role": "user", "content": message}]
        for _ in range(2):
            body = {"model": "gpt-4o", "messages": messages, "stream": message.startswith("Streamed")}
            reply = httpx.post(f"{url}/v1/chat/completions", json=body)
            if body["stream"]:
                events = [json.loads(line[6:]) for line in reply.text.splitlines() if line.startswith("data: {")]
                text = "".join(event["choices"][0]["delta"].get("content", "") for event in events)
            else:
                text = reply.json()["choices"][0]["message"]["content"]
            messages += [{"role": "assistant", "content": text}, {"role": "user", "content": "Again."}]
        return text

    return agent


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_cassette_of_each_format_answers_offline(version, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tracegrade.toml").write_text('[collector.masking]\nrules = "email"')
    agent = agent_at(f"http://127.0.0.1:{reserved_port()}")
    report = evaluate(agent, CASES, iterations=2, cassettes=FOLDER / f"format-{version}", offline=True)
    assert report["spend"] == {"live_calls": 0, "replayed_calls": 8, "usd": 0.0}
    assert (report.metrics["accuracy"], report.metrics["cost_per_task"]) == (1, pytest.approx(0.0007))
