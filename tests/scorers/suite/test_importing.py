"""`tracegrade suite import`."""

import json
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from tests.support.captures import capture
from tests.support.command import tracegrade
from tests.support.replay import write
from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.commands.suite import suite
from tracegrade_scorers.suite.loading import load_suite


def imported(files, *flags):
    """The suite's cases after importing the first file, and what the command said."""
    (app := typer.Typer()).command()(suite)
    arguments = ["import", str(write(files, "from") / next(iter(files))), "--suite", "g", "--json", *flags]
    said = json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)
    return [task.to_document() for task in load_suite(Path("g")).tasks], said


def test_other_headers_are_mapped_and_the_rest_is_listed():
    Path("Tests 2026.csv").write_text(
        "Unsere Tests\nFrage;Werkzeug;Antwort;Wer\nWo?;find, look;Hier;Ana\nHallo;;;Ben\n"
    )
    flags = ("suite", "import", "Tests 2026.csv", "--suite", "g")
    done = tracegrade(*flags, "--map", "Frage=input,Werkzeug=expected actions", "--map", "referenceAnswer=antwort")
    assert json.loads(Path("g/unit/Tests-2026.json").read_text()) == [
        {"id": "Tests-2026-1", "input": "Wo?", "expectedActions": ["find", "look"], "referenceAnswer": "Hier"}
    ]
    assert "Skipped line 4: it expects nothing" in done.stdout and "Not carried over: Wer (2 times)" in done.stdout


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ((), "columns seem to be: Frage, Antwort. Give --map"),
        (("--map", "Frage=inptu"), "Did you mean 'input'"),
        (("--map", "Frage=input", "--map", "Antwrt=expectedOutput"), "has no 'Antwrt'. It has: Frage, Antwort"),
        (("--map", "Frage"), "write COLUMN=KEY"),
        (("--map", "Frage=input"), "(?s)no case could be made.*Not carried over: Antwort"),
    ],
)
def test_a_wrong_map_is_explained_and_writes_nothing(flags, cause):
    with pytest.raises(TracegradeError, match=cause):
        imported({"a.csv": "Frage,Antwort\na,b\n"}, *flags)
    assert not Path("g").exists()


def test_nothing_is_overwritten_or_doubled_unasked():
    files = {"a.csv": "id,Question,Expected answer\nx,a,b\n"}
    assert imported(files)[0] == [{"id": "x", "input": "a", "referenceAnswer": "b"}]
    with pytest.raises(TracegradeError, match="is there already"):
        imported(files)
    with pytest.raises(TracegradeError, match="has a case 'x' already"):
        imported(files, "--name", "b")
    assert imported({"a.csv": "id,input,judge\nx,c,polite\n"}, "--force")[0][0]["checklist"] == [{"judge": "polite"}]


PROMPTFOO = """
providers: [openai:gpt-4o]
defaultTest:
  assert: [{type: not-icontains, value: as an AI}]
tests:
  - description: Cities
    vars: {question: "Where is my order?", city: [Oslo, Bern]}
    assert:
      - {type: contains, value: "{{city}}", weight: 2}
      - {type: llm-rubric, value: It is polite}
      - {type: factuality, value: It is on its way}
      - {type: cost, threshold: 0.01}
      - {type: "trajectory:tool-sequence", value: {steps: [find, track], mode: exact}}
      - {type: javascript, value: output.length < 9}
  - vars: {a: b, c: d}
  - file://more/*.csv
  - file://make.py:tests
"""


def test_promptfoo():
    table = 'ask,__expected1,__expected2,__expected3\nSum?,Note: four,"contains-any: 4, four",is-json\n'
    cases, said = imported({"promptfooconfig.yaml": PROMPTFOO, "more/a.csv": table})
    assert cases[1] == {
        "id": "promptfooconfig-2",
        "description": "Cities",
        "input": "Where is my order?",
        "context": {"city": "Bern"},
        "checklist": [{"notContains": "as an AI"}, {"contains": "Bern", "weight": 2}, {"judge": "It is polite"}],
        "referenceAnswer": "It is on its way",
        "maxCost": 0.01,
        "expectedActions": ["find", "track"],
        "match": "exact",
    }
    assert cases[2]["checklist"][1:] == [{"equals": "Note: four"}, {"regex": "(?i)4|four"}]
    assert said["skipped"] == ["test 2: which of a, c is the user's message? Give --map NAME=input"]
    assert said["not_carried_over"] == {
        "providers": 1,
        "the tests in file://make.py:tests": 1,
        "the assertion javascript": 2,
        "the assertion is-json": 1,
    }


def test_a_variable_can_be_named_as_the_input():
    cases, _ = imported({"t.csv": "a,c,__expected\nb,d,contains: x\n"}, "--map", "c=input")
    assert cases == [{"id": "t-1", "input": "d", "context": {"a": "b"}, "checklist": [{"contains": "x"}]}]


def test_langfuse():
    said = [{"role": role, "content": text} for role, text in [("system", "s"), ("user", "Hi"), ("assistant", "Yes?")]]
    item = {"datasetName": "d", "status": "ACTIVE", "expectedOutput": {"text": "Friday"}, "metadata": {"by": "Ana"}}
    items = [
        {**item, "id": "a", "input": {"messages": [*said, {"role": "user", "content": "When?"}]}},
        {**item, "id": "b", "input": "Old", "status": "ARCHIVED"},
    ]
    cases, told = imported({"d.json": {"data": items, "meta": {"totalPages": 3}}})
    assert cases == [{"id": "a", "input": "When?", "history": said[1:], "referenceAnswer": "Friday"}]
    assert (told["source"], told["skipped"]) == ("langfuse", ["entry 2: it is archived"])
    assert {"system messages in the input", "metadata.by", "the other pages of the export, which has 3"} < set(
        told["not_carried_over"]
    )


@pytest.mark.parametrize(
    "files",
    [
        {
            "d.jsonl": {
                "inputs": {"question": "When?", "plan": "gold"},
                "outputs": {"answer": "Friday", "trajectory": ["track"]},
            }
        },
        {"d.csv": "input_question,input_plan,output_answer,output_trajectory\nWhen?,gold,Friday,['track']\n"},
    ],
)
def test_langsmith(files):
    cases, said = imported(files)
    expected = {
        "input": "When?",
        "context": {"plan": "gold"},
        "referenceAnswer": "Friday",
        "expectedActions": ["track"],
    }
    assert (cases, said["source"], said["not_carried_over"]) == ([{"id": "d-1", **expected}], "langsmith", {})


def test_deepeval():
    golden = {"input": "When?", "expected_output": "Friday", "context": ["a fact"], "retrieval_context": None}
    golden |= {"expected_tools": [{"name": "track", "inputParameters": {"id": 7}}], "expectations": {"mustNot": ["x"]}}
    talk = {"scenario": "Get a refund", "expected_outcome": "It is refunded", "user_description": "Angry", "name": "r"}
    (scenario, case), said = imported({"d.json": [golden, talk]})
    assert case["expectedActions"] == [{"tool": "track", "arguments": {"id": 7}}] and "context" not in case
    assert (case["referenceAnswer"], case["checklist"]) == ("Friday", [{"judge": "This does not happen: x"}])
    assert scenario == {
        "id": "r",
        "goal": "Get a refund",
        "persona": "Angry",
        "checklist": [{"judge": "It is refunded"}],
    }
    assert said["not_carried_over"] == {"context": 1}


def test_adk_s_older_file_of_one_turn_that_calls_no_tool():
    [case], _ = imported({"a.test.json": [{"query": "Hi", "expected_tool_use": [], "reference": "Hello"}]})
    assert (case["id"], case["expectedActions"], case["referenceAnswer"]) == ("a-1", [], "Hello")


def test_a_real_file_of_adk_is_imported_with_its_answers_and_loads_without_them():
    file = capture("cases/files/adk-samples-simple.test.json")
    [scenario], said = imported({"simple.test.json": file.read_bytes()})
    assert [turn["expectedActions"] for turn in scenario["turns"]] == [
        [],
        [{"tool": "access_cart_information", "arguments": {"customer_id": "123"}}],
    ]
    assert "Potting Soil" in scenario["turns"][1]["referenceAnswer"] and not said["not_carried_over"]
    loaded = load_suite(file)
    assert not loaded.tasks[0].needs_judge and "2 reference answers went unchecked" in loaded.notes[0]
