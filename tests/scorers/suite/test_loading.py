import gzip
import json
import unicodedata
from pathlib import Path

import jsonschema
import pytest

from tests.support.captures import REPOSITORY, capture
from tests.support.replay import case, write
from tracegrade._shared.errors import TracegradeError
from tracegrade_collector.demo.agent import SUITE
from tracegrade_scorers.suite.loading import load_suite, task_json
from tracegrade_scorers.suite.schemas import schemas

CLEAN = '{"id": "a",\n"input": "consultoría", "expectedActions": ["t"], "match": "any_order"}\n'


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("unit/a.json", CLEAN.encode("utf-8-sig")),
        ("unit/a.json", CLEAN.replace("\n", "\r\n").encode("utf-16")),
        ("unit/a.json", unicodedata.normalize("NFD", CLEAN)),
        ("Unit/A.JSON", CLEAN.replace("expectedActions", "EXPECTED_ACTIONS").replace("any_order", "AnyOrder")),
        ("unit/deeper/a.jsonl", "\n\n" + CLEAN.replace("\n", " ") + "\n\n"),
        ("unit/a.jsonl", f"[\n{CLEAN}]"),
        ("unit/a.json", gzip.compress(CLEAN.encode(), mtime=0)),
        ("unit/a.yaml", "input: consultoría\nexpected_actions: [t]\nmatch: any_order\n"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(name, contents):
    assert load_suite(write({name: contents})).tasks == load_suite(write({"unit/a.json": CLEAN}, "clean")).tasks


def test_yaml_keeps_text_as_text():
    text = "input: no\nexpectedActions: [{tool: t, arguments: {form: 036, day: 2026-01-31, n: 2, rate: 0.5}}]"
    (task,) = load_suite(write({"unit/a.yml": text})).tasks
    assert task.input == "no"
    assert task.expected_actions[0].arguments == {"form": "036", "day": "2026-01-31", "n": 2, "rate": 0.5}


def test_all_faults_are_named_at_once_with_file_case_and_field():
    suite = write(
        {
            "unit/a.json": [case("x", expectedEntitys=["a"], match="loose"), {"input": "hi"}, case("X"), 7],
            "unit/b.json": '{"input": "hi",\n oops}',
            "unit/c.json": case("c", checklist=[{"regex": "("}], tools={"t": {"result": 1, "error": "no"}}),
            "unit/d.json": '{"input": "a", "input": "b"}',
            "unit/e.json": "[" * 100_000,
            "unit/f.json": '{"input": "a",}',
            "scenarios/s.json": {"turns": [{"expectedActions": []}]},
            "scenario/t.json": {},
            "thresholds.json": {"minAcuracy": 0.8, "minReliability": 80, "maxCostPerTask": None},
        }
    )
    with pytest.raises(TracegradeError) as raised:
        load_suite(suite)
    for fault in (
        "a.json: case 'x': expectedEntitys: unknown key. Did you mean 'expectedEntities'?",
        "a.json: case 'x': match: should be 'in_order'",
        "a.json: case 2: it expects nothing",
        "a.json: case 'X': id: already used",
        "a.json: case 4: should be an object",
        "b.json: line 2, column 2: not JSON",
        "c.json: case 'c': checklist[0].regex: '(' is not a regular expression",
        "c.json: case 'c': tools.t[0]: give either result or error",
        "d.json: the key 'input' is given twice",
        "e.json: nested more than 64",
        "f.json: line 1, column 1",
        "thresholds.json: maxCostPerTask: has no value",
        "s.json: scenario 1: turns[0].user: is required",
        "scenario: this folder is not read. Did you mean 'scenarios'?",
        "thresholds.json: minAcuracy: unknown key. Did you mean 'minAccuracy'?",
        "thresholds.json: minReliability: should be less than or equal to 1, not 80",
    ):
        assert fault in str(raised.value)


def test_selecting_what_is_not_there_suggests_what_is():
    suite = load_suite(write({"unit/a.json": [case("refund", tags=["money"]), case("other")]}))
    assert [task.id for task in suite.select([], ["MONEY"]).tasks] == ["refund"]
    with pytest.raises(TracegradeError, match="Did you mean 'refund'"):
        suite.select(["refnud"], [])


def test_tasks_written_back_read_the_same():
    for task in load_suite(SUITE).tasks:
        Path("task.json").write_text(task_json(task), encoding="utf-8")
        assert load_suite(Path("task.json")).tasks == [task]


def test_the_published_schemas_are_current_and_accept_the_demo_suite():
    published = {path.name: json.loads(path.read_text()) for path in (REPOSITORY / "docs/schemas").iterdir()}
    assert published == schemas(), "run: python -m tracegrade_scorers.suite.schemas docs/schemas"
    for file in SUITE.rglob("*.json"):
        name = {"unit": "cases", "scenarios": "scenarios"}.get(file.parent.name, file.stem)
        jsonschema.validate(json.loads(file.read_text(encoding="utf-8")), published[f"{name}.schema.json"])
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"input": "a", "expectedAction": []}, published["cases.schema.json"])


def test_an_adk_conversation_is_a_scenario():
    turn = {"userContent": {"parts": [{"text": "hi"}]}, "intermediateData": {"toolUses": [{"name": "t", "args": {}}]}}
    (task,) = load_suite(write({"a.evalset.json": {"evalCases": [{"evalId": "e", "conversation": [turn] * 2}]}})).tasks
    assert [(turn.user, turn.expected_actions[0].tool) for turn in task.turns] == [("hi", "t")] * 2


def test_real_adk_eval_sets_load():
    files = sorted(capture("data/traces-kagent").glob("eval*.json.gz"))
    tasks = load_suite(write({file.stem: gzip.decompress(file.read_bytes()) for file in files})).tasks
    assert [[action.tool for action in task.expected_actions] for task in tasks] == [["helm_list_releases"]] * 2 + [[]]


@pytest.mark.parametrize("part", ["unit", "unit/deeper", "unit/deeper/a.json"])
def test_a_part_of_a_suite_keeps_its_thresholds_stubs_and_hooks(part):
    files = {"unit/deeper/a.json": CLEAN, "scenarios/s.json": {"goal": "g"}, "hooks.py": ""}
    folder = write(files | {"thresholds.json": {"minAccuracy": 1}, "tools.json": {"t": {"result": 1}}})
    suite = load_suite(folder / part)
    assert ([task.id for task in suite.tasks], suite.name, suite.narrowed) == (["a"], "suite", True)
    assert (suite.thresholds.min_accuracy, list(suite.tools)) == (1, ["t"])
    assert suite.hooks_file.samefile(folder / "hooks.py")


def test_a_suite_below_a_folder_of_unit_tests_is_whole():
    suite = load_suite(write({"unit/a.json": CLEAN}, "tests/unit/golden"))
    assert (suite.name, suite.narrowed) == ("golden", False)


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("a.json", CLEAN * 2, "line 3, column 1: .*go in a list"),
        ("a.json", gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged gzip"),
        ("a.yaml", "input: a\n\texpectedOutput: b", "line 2, .*not tabs"),
        ("a.yaml", "input:\u00a0a\nexpectedOutput: b", "no-break space"),
        ("a.yaml", "```yaml\ninput: a\n```", "Markdown fence"),
        ("a.yaml", "input:\nexpectedOutput: b", "input: has no value"),
    ],
)
def test_a_usual_slip_is_named(name, contents, cause):
    with pytest.raises(TracegradeError, match=cause):
        load_suite(write({f"unit/{name}": contents}))


def test_a_number_that_is_not_finite_is_named_by_its_key(tmp_path):
    (tmp_path / "case.json").write_text('{"input": "x", "maxCost": NaN}')
    with pytest.raises(TracegradeError, match=r"case.json: maxCost: nan is not a number"):
        load_suite(tmp_path / "case.json")
