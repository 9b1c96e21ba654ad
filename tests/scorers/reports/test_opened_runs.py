import gzip
import itertools
import json
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.support.replay import case, look_up, think
from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers import evaluate
from tracegrade_scorers.commands.diff import diff
from tracegrade_scorers.gate.provenance import has_uncommitted_changes, repeatable_command
from tracegrade_scorers.reading.files.read import read_traces
from tracegrade_scorers.reports.runs import examples
from tracegrade_scorers.reports.what_broke import rerun_command

OUT = Path("out")


def agent_that(*behaviours):
    """Each behaviour is what it looks up, and what it answers."""
    turns = itertools.cycle(behaviours)

    def agent(message):
        wanted, answer = next(turns)
        think()
        for what in wanted:
            look_up(what)
        return answer

    return agent


def play(*behaviours, out=OUT, **options):
    wanted = case(expectedActions=[{"tool": "look_up", "arguments": {"what": "a"}}], expectedOutput="shipped")
    return evaluate(agent_that(*behaviours), [wanted], iterations=len(behaviours), concurrency=1, out=out, **options)


GOOD = (["a"], "shipped")


@pytest.mark.parametrize(
    ("bad", "parting"),
    [
        ((["a"], "lost"), "the answer: it is “lost” in the failing run, and “shipped” in the passing run."),
        ((["b"], "shipped"), 'tool call 1: look_up gets “{"what":"b"}” in the failing run'),
        (([], "shipped"), "tool call 1: the failing run answers, and the passing run calls look_up."),
    ],
)
def test_every_report_names_the_failed_run_and_where_it_parts_from_a_passing_one(bad, parting, capsys):
    [failure] = play(GOOD, bad)["cases"][0]["failures"]
    assert failure["passing_run"]["difference"].startswith(f"They part at {parting}")
    for name in ("report.md", "junit.xml", "report.html"):
        assert f"tracegrade diff {failure['trace_id']} --out out" in (OUT / name).read_text("utf-8")
    page = (OUT / "report.html").read_text("utf-8")
    assert page.count("They part here") == 1 and "found a" in page and "$0.0035" in page
    for names in ([failure["trace_id"][:8]], ["ONE"], [failure["trace_id"], failure["passing_run"]["trace_id"]]):
        diff(*names, out=[OUT])
        assert parting in capsys.readouterr().out


def test_a_case_that_now_always_fails_is_laid_beside_the_baselines_run_even_in_the_same_folder(capsys):
    play(GOOD, GOOD)
    [failure] = play((["b"], "shipped"), baseline=OUT / "report.json")["cases"][0]["failures"]
    assert failure["passing_run"]["from_baseline"]
    diff(failure["trace_id"], out=[OUT])
    assert "Passed in the baseline" in capsys.readouterr().out


def test_the_example_is_the_commonest_failure_and_says_how_many_it_stands_for():
    rare, common = (["x"], "shipped"), (["y"], "shipped")
    failures = play(rare, common, common)["cases"][0]["failures"]
    assert (failures[0]["actual"][0]["arguments"], failures[0]["identical_runs"]) == ({"what": "y"}, 2)
    assert "the commonest failure, 2 of the 3 failed runs" in (OUT / "report.md").read_text("utf-8")
    play(rare, common)
    assert "only one of the 2 failed runs" in (OUT / "report.md").read_text("utf-8")


def test_what_is_saved_is_masked_as_the_config_says_and_reads_as_traces():
    Path("tracegrade.toml").write_text("[collector.masking]\nrules = ['email']\npatterns = ['ORD-\\d+']")
    play((["ORD-17"], "ask ana@example.com, with sk-abcdefghijklmnopqrstuv"), GOOD)
    for file in OUT.iterdir():
        text = (gzip.decompress if file.suffix == ".gz" else bytes)(file.read_bytes()).decode()
        assert "[masked:" in text and not any(secret in text for secret in ("ORD-17", "ana@", "sk-abc")), file
    traces = list(read_traces([OUT / "spans.jsonl.gz"]))
    assert [{span.attributes["tracegrade.replay"] for span in trace.spans} for trace in traces] == [{"true"}] * 2


def test_the_page_keeps_to_its_size_and_says_how_to_open_the_rest(monkeypatch):
    monkeypatch.setattr(examples, "_SHOWN_BYTES", 20_000)
    evaluate(agent_that(([], "word " * 5000)), [case(f"c{n}") for n in range(10)], iterations=1, out=OUT)
    page = (OUT / "report.html").read_text("utf-8")
    assert 0 < page.count("This page does not hold the run") == 10 - page.count('class="steps"') < 10


def test_a_run_that_is_not_there_or_a_damaged_file_is_explained():
    play(GOOD)
    with pytest.raises(TracegradeError, match="'abcdef' is no file, and no run or case in out"):
        diff("abcdef", out=[OUT])
    (OUT / "runs.jsonl.gz").write_bytes(gzip.compress(b"{}"))
    with pytest.raises(TracegradeError, match=r"runs\.jsonl\.gz, line 1"):
        diff("one", out=[OUT])


def test_the_command_reruns_what_failed_and_holds_no_secret():
    given = (
        "g --agent https://me:s3cr@h/chat?k=s3cr --header=X-Own:s3cr --header 'A: s3cr' --url http://c --tag t --json"
    )
    report = play(([], "")).data | {"command": repeatable_command(shlex.split(given))}
    assert rerun_command(report) == (
        "tracegrade eval g --agent 'https://h/chat?k=HIDDEN' --header 'X-Own: HIDDEN' --header 'A: HIDDEN' --case one"
    )
    assert "s3cr" not in json.dumps(repeatable_command(["--agent", "cmd:run --api-key s3cr http://u:s3cr@h"]))


@pytest.mark.parametrize(
    ("changed", "counts"), [("agent.py", True), ("golden/unit/new.json", True), ("notes", False), ("report.md", False)]
)
def test_uncommitted_changes(changed, counts):
    Path("golden/unit").mkdir(parents=True)
    for name in ("agent.py", "report.md"):
        Path(name).write_text("")
    subprocess.run(
        "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm a", shell=True, check=True
    )
    Path(changed).write_text("new")
    assert has_uncommitted_changes("golden") is counts
