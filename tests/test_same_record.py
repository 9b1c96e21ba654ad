"""`score`, `eval` and the collector read the same spans alike, in any order and with repeats."""

import copy
import json
import random

import httpx
import pytest

from tests.support.command import tracegrade
from tests.support.ports import reserved_port
from tests.support.production import config_of, eventually, reconfigure
from tests.support.replay import serving, write
from tests.support.traces import Script, printed_record
from tracegrade_scorers.grading.grade import grade
from tracegrade_scorers.model.span import Trace
from tracegrade_scorers.reading.otlp.protobuf import request_from_spans
from tracegrade_scorers.replay.agents.base import AgentRequest
from tracegrade_scorers.replay.spans_to_run import run_of

CONFIG = """
[[rules]]
name = "order"
before = ["look", "pay"]
once = "pay"
[[rules]]
name = "thrift"
level = "run"
max_cost = 0.02
no_loops = true
rate = 0.5
[[scorers]]
use = "{folder}/mine.py:short"
rate = 0.8
"""
SCORER = "def short(run):\n    return len(run.path) < 4, f'{len(run.path)} calls'\n"


def random_run(luck):
    script = Script()

    def work(depth):
        for _ in range(luck.randint(0, 4)):
            results = ("ok", "ok", "other", "!down")
            calls = [
                (luck.choice(("look", "pay", "mail")), {"id": luck.randint(1, 2)}, luck.choice(results))
                for _ in range(luck.choice((1, 1, 2, 3)))
            ]
            if luck.random() < 0.1:
                script.model(None, None, status="Error", status_message="429")
            spans = script.reply(*calls, tokens=luck.randint(500, 4000), cached=luck.choice((None, 256)))
            if depth == 0 and luck.random() < 0.15:
                with script.below(spans[-1]), script.agent("helper"):
                    work(1)
        script.model(luck.randint(500, 4000), asks=[], model=luck.choice(["gpt-4o"] * 9 + ["invented"]))

    with script.agent(
        "clerk", {"tracegrade.input": "Pay " * luck.randint(1, 90)}, status=luck.choice(["Unset", "Error"])
    ):
        work(0)
    return script


def jumbled(spans, luck):
    repeated = copy.deepcopy(spans) + copy.deepcopy(luck.sample(spans, len(spans) // 3))
    return luck.sample(repeated, len(repeated))


def rounded(record):
    return json.loads(json.dumps(record), parse_float=lambda text: float(f"{float(text):.10g}"), parse_int=float)


@pytest.mark.long
def test_the_same_spans_give_the_same_record_everywhere(local, tmp_path):
    luck = random.Random(7)
    scripts = [random_run(luck) for _ in range(80)]
    spans = [span for script in scripts for span in script.spans]
    text = CONFIG.format(folder=tmp_path.as_posix())
    (tmp_path / "tracegrade.toml").write_text(text)
    (tmp_path / "mine.py").write_text(SCORER)

    (tmp_path / "spans.pb").write_bytes(request_from_spans(jumbled(spans, luck)).SerializeToString())
    lines = tracegrade("score", "spans.pb", "--json", cwd=tmp_path).stdout.splitlines()
    scored = {record["trace_id"]: rounded(record) for record in map(json.loads, lines)}
    assert len(scored) == len(scripts)
    for name in ("order", "thrift", "short"):
        assert {record["scores"][name]["passed"] for record in scored.values() if name in record["scores"]} >= {0, 1}

    reconfigure(local, text)
    arriving = jumbled(spans, luck)
    for start in range(0, len(arriving), 250):
        local.send(arriving[start : start + 250])
        local.advance(luck.choice((1, 11, 700)))
    local.advance(700)
    eventually(lambda: not local.value("SELECT count() FROM scores WHERE status = 'pending'"))

    for script in scripts:
        expected = scored[script.trace_id]
        collected = rounded(local.record(script.trace_id))
        assert {key: collected[key] for key in expected} == expected

    # `eval` plays a service that sends each script's spans.
    by_id = {script.trace_id: script for script in scripts}
    listen = f"127.0.0.1:{reserved_port()}"

    def agent(path, headers, body):
        _, trace_id, parent_id, _ = headers["traceparent"].split("-")
        sent = jumbled(by_id[body["input"]].spans, random.Random(1))
        for span in sent:
            span.trace_id, span.parent_id = trace_id, span.parent_id or parent_id
        request = request_from_spans(sent).SerializeToString()
        httpx.post(f"http://{listen}/v1/traces", content=request, trust_env=False).raise_for_status()
        return "done"

    write(
        {"unit/all.json": [{"id": id, "input": id, "forbiddenActions": ["none"]} for id in by_id]}, tmp_path / "suite"
    )
    with serving(agent) as url:
        flags = ("--agent", url, "--listen", listen, "--iterations", 1, "--json")
        report = json.loads(tracegrade("eval", "suite", *flags, cwd=tmp_path).stdout)
    assert len(report["cases"]) == len(scripts)
    for entry in map(rounded, report["cases"]):
        expected = scored[entry["id"]]
        for figure in ("input_tokens", "output_tokens", "retries", "loops", "human_interventions"):
            assert entry[figure] == expected[figure]
        assert entry["paths"][0]["path"] == expected["path"]
        assert entry["cost"]["total"] == expected["cost"]["total"]
        assert entry["cost"]["waste"] == expected["cost"]["waste"]
        said = [reason for failure in entry["failures"] for reason in failure["reasons"]]
        for name, score in expected["scores"].items():  # `eval` checks every run, whatever the rate
            named = [reason.partition(": ")[2] for reason in said if reason.partition(": ")[0].endswith(f" {name}")]
            assert named == ([] if score["passed"] else [score["reason"]])

    # The report has no whole record, so that is compared on what the replay's reader gives.
    config = config_of(text)
    for script in scripts:
        expected, top = scored[script.trace_id], script.spans[0]
        request = AgentRequest(expected["input"], [], "", {}, None, {}, script.trace_id)
        replayed = run_of(Trace(jumbled(script.spans, luck)), request, top.start_ns, top.end_ns, config)
        assert rounded(printed_record(grade([replayed], config))) == expected | {"scores": {}}
