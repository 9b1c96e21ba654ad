"""Cases in tables, and the notes about whatever a suite holds and does not use."""

import csv
import io
import json
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.replay import case, completion, looks_up, reasons, serving, write
from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.replay.session import Options, replay
from tracegrade_scorers.suite.loading import load_suite, suite_of
from tracegrade_scorers.tables.table import read_csv

CASES = [
    {
        "id": "vat",
        "input": "¿Qué IVA, señor?\nGracias",
        "expectedActions": ["find", "check_vat"],
        "expectedEntities": ["1,210.50", "IVA"],
        "maxCost": 0.05,
        "critical": True,
    },
    {"id": "hello", "input": "Hello", "expectedActions": [], "critical": False},
]
CLEAN = """id,input,expectedActions,expectedEntities,maxCost,critical
vat,"¿Qué IVA, señor?
Gracias","find, check_vat","1,210.50, IVA",0.05,true
hello,Hello,none,,,false
"""
GERMAN = """sep=;\r
Testfälle;;;;;\r
;;;;;\r
ID;Input;Expected actions;EXPECTED_ENTITIES;Max cost (USD);Critical:\r
vat;"¿Qué IVA, señor?
Gracias";find -> check_vat;"[""1,210.50"", ""IVA""]";0,050;WAHR\r
;;;;;\r
hello;Hello;[];-;;FALSCH\r
Total;;;;0,05;\r
"""


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def saved(book):
    book.save(file := io.BytesIO())
    return file.getvalue()


def play(agent, suite, config=None):
    return replay(agent, suite, Config.model_validate(config or {}), Options(iterations=1))


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("unit/a.csv", CLEAN),
        ("scenarios/A.CSV", GERMAN.encode("cp1252")),
        ("unit/a.csv", GERMAN.replace(";", "\t").encode("utf-16")),
        ("a.csv", CLEAN.encode("utf-8-sig")),
        ("unit/a.xlsx", saved(workbook(Cases=[["Our cases"], [], *csv.reader(io.StringIO(CLEAN))]))),
    ],
    ids=["clean", "German", "UTF-16", "alone", "xlsx"],
)
def test_a_table_as_a_spreadsheet_saves_it_reads_like_json(name, contents):
    suite = load_suite(write({name: contents}))
    assert (suite.tasks, suite.notes) == (suite_of(CASES).tasks, [])


def test_a_workbook_gives_cells_as_they_were_typed():
    header = ["input", "expectedOutput", "tags"]
    book = workbook(One=[header, ["a", 0.21, "tax"], ["b", 36], ["c", 12.5]], Two=[header, ["d", 7.0]], Help=[["Hi"]])
    for row, shown in enumerate(("0%", "000", "#,##0.00"), 2):
        book["One"].cell(row, 2).number_format = shown
    book["One"].merge_cells("C2:C3")
    suite = load_suite(write({"unit/x.xlsx": saved(book)}))
    assert [(task.id, task.expected_output, task.tags) for task in suite.tasks] == [
        ("x-One-1", "21%", ["tax"]),
        ("x-One-2", "036", ["tax"]),
        ("x-One-3", "12.50", []),
        ("x-Two-1", "7", []),
    ]
    assert suite.notes[0].endswith("no header of cases: Help.")


def test_each_bad_row_is_named():
    files = {
        "unit/a.csv": "input,expectedActions,critical,context\na,,,\nb,t,maybe,\nc,t,,{oops\nd,#NAME?,,\n",
        "unit/b.csv": "input,expectedOutput\nHello, you,hi\n",
        "unit/c.csv": 'input,expectedOutput\na,"b\nc,d\n',
        "unit/d.xlsx": saved(workbook(S=[["input", "expectedOutput"], ["a", "=1+1"]])),
    }
    with pytest.raises(TracegradeError) as raised:
        load_suite(write(files))
    for fault in (
        "a.csv: line 2: it expects nothing",
        "a.csv: line 3: critical: 'maybe' is neither true nor false",
        "a.csv: line 4: context: line 1, column 2: not JSON",
        "a.csv: line 5: expectedActions: the cell's formula gives #NAME?",
        "b.csv: line 2: it has more cells than the header",
        "c.csv: line 2: not valid CSV: a quote is never closed",
        "d.xlsx: sheet 'S', row 2: expectedOutput: the cell's formula has no result",
    ):
        assert fault in str(raised.value)


@settings(max_examples=60, derandomize=True)
@given(st.lists(st.lists(st.text('a,;"\n é|'), min_size=2, max_size=2), max_size=5), st.sampled_from(",;\t|"))
def test_whatever_a_csv_writer_writes_is_read_back(rows, delimiter):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([["A title"], ["x", "y"], *rows])
    table = read_csv(text.getvalue(), lambda titles: titles == ["x", "y"])
    stripped = [[cell.strip() for cell in row] for row in rows]
    assert [row.cells for row in table.rows()] == list(filter(any, stripped))


def test_harmless_extras_are_noted_in_a_report_that_still_passes():
    turn = {"userContent": {"parts": [{"text": "hi"}]}, "finalResponse": {"parts": [{"text": "Hello"}]}}
    turn["intermediateData"] = {"toolUses": [{"name": "look_up"}]}
    extras = {
        "unit/customers.csv": "name,city\nAna,Madrid\n",
        "unit/source.csv": "id,input,expectedActions,Owner\none,an older wording,other,Ana\n",
        "unit/broken.xlsx": "no zip",
        "unit/old.xls": "",
        "unit/todo.txt": "",
        "results.csv": "input,expectedOutput\na,b\n",
        "drafts/a.json": case("draft"),
        "package.json": {},
        "x.evalset.json": {"evalCases": [{"evalId": "adk", "conversation": [turn]}]},
    }
    quiet = {
        "unit/README.md": "",
        "unit/~$a.xlsx": "",
        "unit/.DS_Store": "",
        "report.json": {"passed": 1, "metrics": 1},
    }
    report = play(looks_up, load_suite(write({"unit/a.json": case(), **extras, **quiet})))
    notes = "\n".join(report["notes"]).replace("\\", "/")
    assert report.passed and [each["id"] for each in report["cases"]] == ["one", "adk"]
    assert [name for name in extras | quiet if name.removesuffix("/a.json") in notes] == list(extras)
    assert "'Owner' is no key" in notes and "1 reference answer went unchecked" in notes


def test_a_table_with_other_headers_alone_says_how_to_import_it():
    with pytest.raises(TracegradeError, match=r"has no cases.*suite import"):
        load_suite(write({"unit/a.csv": "Frage;Antwort\na;b\n"}))


def test_either_folder_takes_either_kind():
    suite = load_suite(write({"scenarios/a.json": case(), "unit/b.json": {"goal": "g"}}))
    assert [type(task).__name__ for task in suite.tasks] == ["Case", "Scenario"]


def test_a_history_or_context_that_the_agent_cannot_take_is_noted():
    suite = suite_of([case(history=[{"role": "user", "content": "Hi"}], context={"plan": "gold"})])
    assert play(lambda message, session_id: looks_up(message), suite)["notes"] == [
        f"The {key} of 'one' did not reach the agent: it has no parameter named {key}."
        for key in ("history", "context")
    ]
    assert play(lambda message, history, context: looks_up(message), suite)["notes"] == []


def test_a_reference_answer_is_judged_for_meaning():
    def respond(path, headers, body):
        transcript, _, criterion = body["messages"][-1]["content"].partition("Criterion:")
        assert '"Returns take 30 days."' in criterion
        if "mumble" in transcript:
            return completion("?")
        return completion(json.dumps({"reason": "scripted", "verdict": "pass" if "a month" in transcript else "fail"}))

    def saying(answer):
        return lambda message: looks_up(message) and answer

    Path("a.csv").write_text("input,Reference answer\nHow long?,Returns take 30 days.\n")
    suite = load_suite(Path("a.csv"))
    scenario = suite_of([{"turns": [{"user": "How long?", "referenceAnswer": "Returns take 30 days."}]}])
    with pytest.raises(TracegradeError, match="needs a judge"):
        play(looks_up, suite)
    with serving(respond) as url:
        config = {"judge": {"model": "gpt-4o-mini", "base_url": url}}
        assert play(saying("You have a month."), suite, config).passed
        wrong = ["the answer does not mean the same as the reference: scripted"]
        assert reasons(play(saying("You have a year."), suite, config)) == wrong
        assert reasons(play(saying("You have a year."), scenario, config), "scenarios") == wrong
        unjudged = play(saying("mumble"), suite, config)
        assert not unjudged.passed and "could not be compared" in reasons(unjudged)[0]
