"""promptfoo's tests: a config, a list of tests, or a table with `__expected` columns."""

import copy
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.text_files import read_text
from tracegrade._shared.values import as_dict
from tracegrade_scorers.suite.documents import SUFFIXES, read_document
from tracegrade_scorers.suite.importing.datasets import REQUESTS, action_of, put_request
from tracegrade_scorers.suite.importing.records import (
    Entry,
    Record,
    Unusable,
    items_of,
    listed_records,
    locate,
    table_records,
)
from tracegrade_scorers.suite.spreadsheets import TABLE_SUFFIXES

_FILE = "file://"
_MOST_COMBINATIONS = 1000
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_JUDGED = ("llm-rubric", "grade", "g-eval", "model-graded-closedqa")
_REFERENCES = ("factuality", "model-graded-factuality", "similar")
# In a cell, anything that does not start with an assertion's type is the exact answer.
_TYPED_CELL = re.compile(
    r"((?:not-)?(?:[a-z]+(?:-[a-z0-9]+)+(?=[:(])|is-[a-z-]+|contains-(?:json|sql|xml|html)|answer-relevance|i?contains"
    r"|equals|regex|similar|factuality|grade|cost|latency|javascript|python|fn|eval|file|webhook|levenshtein|bleu"
    r"|perplexity|classifier|moderation))(?:\(([\d.]+)\))?(?::(.*))?",
    re.DOTALL,
)


def is_header(titles: list[str]) -> bool:
    return any(title.lower().startswith("__expected") for title in titles) and len(titles) > 1


def is_config(document: object) -> bool:
    return isinstance(document, dict) and bool(document.keys() & {"tests", "defaultTest", "providers"})


def tests_of_config(config: Entry, path: Path, losses: list[str]) -> list[Record]:
    """With `defaultTest` merged into each, and files of tests followed."""
    losses += (key for key in config if key not in ("tests", "defaultTest", "description", "$schema"))
    default = config.get("defaultTest") or {}
    default = as_dict(read_document(_referred(default, path)) if isinstance(default, str) else default)
    records: list[Record] = []
    for number, test in enumerate(items_of(config.get("tests")), 1):
        if isinstance(test, dict) and "path" not in test:
            records.append(Record(f"test {number}", test))
        else:
            records += _tests_in_files(str(as_dict(test).get("path", test)), path, losses)
    for record in records:
        given = copy.deepcopy(default)
        own = record.fields.get("vars")
        variables = as_dict(given.pop("vars", None)) | as_dict(
            read_document(_referred(own, path)) if isinstance(own, str) else own
        )
        assertions = items_of(given.pop("assert", None)) + items_of(record.fields.get("assert"))
        record.fields = given | record.fields | {"vars": variables, "assert": assertions}
    return records


def test_of_row(record: Record) -> Record:
    test: Entry = {"vars": {}, "assert": []}
    for title, cell in record.fields.items():
        if not cell:
            continue
        if title.lower().startswith("__expected"):
            test["assert"].append(_assertion_in(cell))
        elif title.startswith("__"):
            test[title[2:]] = cell
        else:
            test["vars"][title] = cell
    return Record(record.place, test)


def expanded(record: Record, path: Path) -> Iterator[Record]:
    """A variable with a list of texts stands for one test with each."""
    variables = {name: _loaded(value, path) for name, value in as_dict(record.fields.get("vars")).items()}
    is_off = as_dict(record.fields.get("options")).get("disableVarExpansion")
    choices = [
        value if isinstance(value, list) and value and isinstance(value[0], str) and not is_off else [value]
        for value in variables.values()
    ]
    combinations = list(itertools.islice(itertools.product(*choices), _MOST_COMBINATIONS + 1))
    if len(combinations) > _MOST_COMBINATIONS:
        raise TracegradeError(f"{path}: {record.place}: its variables make more than {_MOST_COMBINATIONS:,} tests")
    for values in combinations:
        chosen = dict(zip(variables, values, strict=True))
        assertions = _rendered(items_of(record.fields.get("assert")), chosen)
        yield Record(record.place, copy.deepcopy(record.fields | {"vars": chosen, "assert": assertions}))


def from_promptfoo(record: Record) -> None:
    record.put("description", record.take("description"))
    variables = as_dict(record.take("vars"))
    for name in (name for name, value in variables.items() if str(value).startswith(_FILE)):
        raise Unusable(f"the variable {name} comes from a script or a file that is no text")
    if not (record.entry.get("input") or len(variables) == 1 or any(locate(variables, name) for name in REQUESTS)):
        raise Unusable(
            f"which of {', '.join(variables) or 'its variables'} is the user's message? Give --map NAME=input"
        )
    put_request(record, variables)
    assertions = items_of(record.take("assert"))
    while assertions:
        assertion = as_dict(assertions.pop(0))
        if assertion.get("type") == "assert-set" and "threshold" not in assertion:
            assertions = items_of(assertion.get("assert")) + assertions
        elif not _carry(record, assertion):
            record.losses.append(f"the assertion {assertion.get('type') or assertion.get('$ref') or 'with no type'}")
    # Its threshold is about all the assertions, and minQuality only about the checklist.
    if not (record.losses or record.entry.keys() & {"referenceAnswer", "expectedActions", "maxCost"}):
        record.put("minQuality", record.take("threshold"))


def _carry(record: Record, assertion: Entry) -> bool:
    """False if no expectation means the same."""
    kind, value = str(assertion.get("type")).replace("icontains", "contains"), assertion.get("value")
    if assertion.get("transform") or assertion.get("weight") == 0 or re.search(r"\{[{%]|file://", str(value)):
        return False
    if kind == "cost" and "threshold" in assertion:
        record.put("maxCost", assertion["threshold"])
    elif "trajectory:" in kind:
        return _carry_calls(record, kind, value)
    elif kind in _REFERENCES and isinstance(value, str):
        record.put("referenceAnswer", value)
    elif checks := _checks(kind, value):
        weight = assertion.get("weight", 1)
        share = weight / len(checks) if isinstance(weight, int | float) else weight
        record.put("checklist", [check if share == 1 else check | {"weight": share} for check in checks])
    else:
        return False
    return True


def _checks(kind: str, value: Any) -> list[Entry]:
    if isinstance(value, str) and kind.endswith(("-all", "-any")):
        value = [part.strip() for part in value.split(",")]
    if not all(isinstance(each, str | int | float) for each in items_of(value)) or value in (None, "", []):
        return []
    texts = list(map(str, items_of(value)))
    if kind in ("contains", "contains-all"):
        return [{"contains": text} for text in texts]
    if kind in ("not-contains", "not-contains-any"):
        return [{"notContains": text} for text in texts]
    if kind in _JUDGED:
        return [{"judge": text} for text in texts]
    patterns = {
        "regex": texts[0],
        "not-regex": rf"\A(?![\s\S]*?(?:{texts[0]}))",
        "starts-with": rf"\A{re.escape(texts[0])}",
        "contains-any": f"(?i){'|'.join(map(re.escape, texts))}",
    }
    if kind in patterns and _compiles(patterns[kind]):
        return [{"regex": patterns[kind]}]
    return [{"equals": texts[0]}] if kind == "equals" else []


def _carry_calls(record: Record, kind: str, value: Any) -> bool:
    options = value if isinstance(value, dict) else {}
    calls = items_of(options.get("steps", value))
    has_more = any(isinstance(call, dict) and call.keys() - {"name", "args", "arguments", "mode"} for call in calls)
    if has_more or not (actions := list(map(action_of, calls))) or not all(actions):
        return False
    if kind in ("trajectory:tool-used", "trajectory:tool-args-match"):
        record.put("checklist", [{"action": action} for action in actions])
    elif kind in ("not-trajectory:tool-used", "not-trajectory:tool-args-match"):
        record.put("forbiddenActions", actions)
    elif kind == "trajectory:tool-sequence" and "expectedActions" not in record.entry:
        record.entry |= {"expectedActions": actions, "match": options.get("mode", "in_order")}
    else:
        return False
    return True


def _assertion_in(cell: str) -> Entry:
    if not (typed := _TYPED_CELL.fullmatch(cell)):
        return {"type": "equals", "value": cell}
    return {"type": typed[1], "value": (typed[3] or "").strip()} | ({"threshold": typed[2]} if typed[2] else {})


def _tests_in_files(reference: str, config: Path, losses: list[str]) -> Iterator[Record]:
    named = _referred(reference, config)
    if "://" in reference.removeprefix(_FILE) or not named.name.lower().endswith((*SUFFIXES, *TABLE_SUFFIXES, "*")):
        losses.append(f"the tests in {reference}")
        return
    for file in sorted(Path(named.anchor).glob(str(named).removeprefix(named.anchor))) or [named]:
        if file.suffix.lower() in TABLE_SUFFIXES:
            rows, sheets = table_records(file, lambda titles: sum(map(bool, titles)) > 1)
            rows = rows or table_records(file, any)[0]  # a single variable, with the assertions in defaultTest
            losses += (f"the sheet '{sheet}' of {file.name}" for sheet in sheets)
            yield from (test_of_row(Record(f"{file.name}, {row.place}", row.fields)) for row in rows)
        elif file.suffix.lower() in SUFFIXES:
            yield from listed_records(items_of(read_document(file)), f"{file.name}, ")
        else:
            losses.append(f"the tests in {file.name}")


def _referred(reference: str, config: Path) -> Path:
    return config.parent / reference.removeprefix(_FILE)


def _loaded(value: Any, config: Path) -> Any:
    is_text_file = isinstance(value, str) and value.startswith(_FILE) and value.endswith((".txt", ".md"))
    return read_text(_referred(value, config)).strip() if is_text_file else value


def _rendered(value: Any, variables: Entry) -> Any:
    if isinstance(value, str):
        return _VARIABLE.sub(lambda found: str(variables.get(found[1], found[0])), value)
    if isinstance(value, dict):
        return {key: _rendered(item, variables) for key, item in value.items()}
    return [_rendered(item, variables) for item in value] if isinstance(value, list) else value


def _compiles(pattern: str) -> bool:
    try:
        return bool(re.compile(pattern))
    except re.error:
        return False
