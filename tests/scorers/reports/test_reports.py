import io
import json
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

import tracegrade
from tests.support.replay import case, look_up, looks_up, think
from tracegrade_scorers import evaluate
from tracegrade_scorers.gate.report import conclude, heading
from tracegrade_scorers.gate.results import Attempt, CaseResults
from tracegrade_scorers.gate.thresholds import limits_for
from tracegrade_scorers.reports.files import write_reports
from tracegrade_scorers.reports.html import html_report
from tracegrade_scorers.reports.terminal import print_report

HOSTILE = "<script>x</script> ![a](b) [red]|\x1b[2J\x00"


def tags_in(page):
    tags, parser = set(), HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.add(tag)
    parser.feed(page)
    return tags


def on_terminal(report, width=200):
    print_report(report, Console(file=(screen := io.StringIO()), width=width))
    return screen.getvalue()


@pytest.fixture
def report():
    def agent(message):
        think()
        look_up(HOSTILE)
        return HOSTILE + "\ud800"

    wrong = case(HOSTILE, expectedActions=[{"tool": "look_up", "arguments": {"what": "x"}}], expectedOutput="absent")
    return evaluate(agent, [wrong, case("fine", tags=[HOSTILE])], iterations=2, out="out").data


def test_what_an_agent_says_stays_text_in_every_format(report):
    page = tags_in(Path("out/report.html").read_text(encoding="utf-8"))
    assert "svg" in page
    assert not page & {"script", "img", "link"}
    assert not tags_in(MarkdownIt().render(Path("out/report.md").read_text(encoding="utf-8"))) & {"script", "img", "a"}
    assert "\x1b" not in on_terminal(report)
    assert "[red]" in on_terminal(report)


def test_junit_has_a_test_for_each_gate_and_case(report):
    root = ElementTree.parse("out/junit.xml").getroot()
    assert (root.get("tests"), root.get("failures")) == ("5", "3")
    assert "first wrong step 1" in root.find("testsuite[@name='cases']//failure").text


def test_no_figure_is_cut_off_in_a_narrow_log():
    turns = [{"user": "a", "expectedActions": ["other"]}]
    report = evaluate(looks_up, [{"id": "a-long-scenario-name", "turns": turns, "humanBaselineMs": 6e5}], iterations=1)
    assert "(human 10.0 min); fails at turn 1, step 1" in " ".join(on_terminal(report.data, 80).split())


def test_a_stored_report_renders_like_a_fresh_one():
    report = evaluate(looks_up, [case()], iterations=2).data
    assert html_report(json.loads(json.dumps(report))) == html_report(report)


def test_a_report_of_no_runs_can_be_written():
    results = [CaseResults("never-run")]
    report = conclude(heading("suite", "agent"), results, limits_for(None, results), None, "it was interrupted")
    write_reports(report.data, Path("out"))
    assert (report.exit_code, "INCONCLUSIVE" in on_terminal(report.data)) == (3, True)


def test_a_token_efficiency_above_one_is_shown_as_it_is():
    scenario = {"turns": [{"user": "a", "expectedActions": ["look_up"]}], "optimalTokens": 2750}
    assert "250%" in on_terminal(evaluate(looks_up, [scenario], iterations=1).data)


@pytest.mark.parametrize(("versions", "agreed"), [(["1", None, "1"], "1"), (["1", "2"], None)])
def test_a_version_is_reported_only_where_the_runs_agree(versions, agreed):
    results = [
        CaseResults("a", attempts=[Attempt(True, service="unknown_service:node", version=one) for one in versions])
    ]
    report = conclude(heading("suite", "agent"), results, limits_for(None, results), None)
    assert (report["service"], report["version"]) == (None, agreed)


def test_a_cost_that_is_all_waste_is_not_called_unknown():
    def agent(message):
        with tracegrade.llm_call(model="gpt-4o") as call:
            call.usage(input_tokens=1000, output_tokens=100)
            call.response(tool_calls=[{"id": "1", "name": "look_up", "arguments": {}}])
        look_up()

    shown = on_terminal(evaluate(agent, [case(tools={"look_up": {"error": "down"}})], iterations=1).data)
    assert "Against the ideal run  all of the cost is waste" in shown
