"""Converts a file from a spreadsheet or another tool into cases, and keeps count of what it leaves behind."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from tracegrade._shared.caseless import caseless
from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.suite.documents import SUFFIXES, faults_of, read_document
from tracegrade_scorers.suite.importing import adk, datasets, promptfoo
from tracegrade_scorers.suite.importing.records import Record, items_of, listed_records, locate, table_records
from tracegrade_scorers.suite.importing.sources import Source
from tracegrade_scorers.suite.loading import task_of
from tracegrade_scorers.suite.model import Case, Scenario
from tracegrade_scorers.suite.spreadsheets import TABLE_SUFFIXES, closest_key, column_name, entry_of, key_of

_CONVERTERS: dict[Source, Callable[[Record], None]] = {
    Source.plain: datasets.from_own_list,
    Source.promptfoo: promptfoo.from_promptfoo,
    Source.langfuse: datasets.from_langfuse,
    Source.langsmith: datasets.from_langsmith,
    Source.deepeval: datasets.from_deepeval,
    Source.adk: datasets.from_own_list,
}
_MARKERS = {
    Source.promptfoo: ("vars", "assert"),
    Source.langsmith: ("inputs",),
    Source.langfuse: ("sourceTraceId", "sourceObservationId", "datasetName", "datasetId"),
    Source.deepeval: ("retrieval_context", "tools_called", "source_file", "expected_outcome", "additional_metadata"),
}
_WRAPPERS = ("data", "items", "examples", "goldens", "cases", "tests")
_ASKING = {*map(column_name, datasets.REQUESTS), "inputs", "scenario", "goal", "turns"}


@dataclass
class Conversion:
    source: Source
    tasks: list[Case | Scenario] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # each entry that made no case, with the cause
    losses: Counter[str] = field(default_factory=Counter)  # what was not carried over, and from how many entries


def convert(path: Path, source: Source | None, pairs: Sequence[str], stem: str) -> Conversion:
    """`pairs` are those of --map. A case with no id is named after `stem`."""
    mapping = [pair for text in pairs for pair in _pairs_in(text)]
    losses: list[str] = []
    records, found = _records(path, mapping, losses)
    result = Conversion(source or found or _source_of(records), losses=Counter(losses))
    if result.source == Source.promptfoo:
        tests = (each if each.has("vars", "assert") else promptfoo.test_of_row(each) for each in records)
        records = [each for test in tests for each in promptfoo.expanded(test, path)]
    columns = [_column_and_key(pair, records, result.source) for pair in mapping]
    ids: set[str] = set()
    for number, record in enumerate(records, 1):
        try:
            task = _task(record, columns, result.source, f"{stem}-{number}")
        except ValidationError as error:
            result.skipped.append(f"{record.place}: {'; '.join(fault.strip() for fault in faults_of(error, ''))}")
        except ValueError as error:
            result.skipped.append(f"{record.place}: {error}")
            continue
        else:
            if caseless(task.id) in ids:
                task = task.model_copy(update={"id": f"{task.id}-{number}"})
            ids.add(caseless(task.id))
            result.tasks.append(task)
        result.losses.update(dict.fromkeys([*record.losses, *record.left_over()], 1))
    return result


def _task(record: Record, columns: Sequence[tuple[str, str]], source: Source, default_id: str) -> Case | Scenario:
    record.entry = entry_of([(key, record.take(column)) for column, key in columns], record.decimal_mark)
    if isinstance(record.entry.get("input"), list | dict):
        datasets.put_request(record, record.entry.pop("input"))
    if isinstance(record.entry.get("expectedActions"), list):
        record.entry["expectedActions"] = list(map(datasets.action_of, record.entry["expectedActions"]))
    _CONVERTERS[source](record)
    return task_of(record.entry | {"id": str(record.entry.get("id", "")).strip() or default_id})


def _records(path: Path, mapping: Sequence[tuple[str, str]], losses: list[str]) -> tuple[list[Record], Source | None]:
    """With the source, if the file's outer shape shows it."""
    if path.suffix.lower() in TABLE_SUFFIXES:
        return _rows(path, mapping, losses), None
    if path.suffix.lower() not in SUFFIXES:
        raise TracegradeError(f"{path}: save it as one of {', '.join((*TABLE_SUFFIXES, *SUFFIXES))}")
    document = read_document(path)
    if adk.is_eval_file(document):
        losses += adk.unused_keys(document)
        try:
            return listed_records(adk.tasks_of(document)), Source.adk
        except ValueError as error:
            raise TracegradeError(f"{path}: {error}") from None
    if promptfoo.is_config(document):
        return promptfoo.tests_of_config(document, path, losses), Source.promptfoo
    if isinstance(document, dict) and (key := next((k for k in _WRAPPERS if isinstance(document.get(k), list)), None)):
        pages = document["meta"].get("totalPages") if isinstance(document.get("meta"), dict) else None
        losses += [f"the other pages of the export, which has {pages}"] if pages not in (None, 0, 1) else []
        document = document[key]
    return listed_records(items_of(document)), None


def _rows(path: Path, mapping: Sequence[tuple[str, str]], losses: list[str]) -> list[Record]:
    mapped = {column_name(side.partition(".")[0]) for pair in mapping for side in pair}

    def is_header(titles: list[str]) -> bool:
        names = set(map(column_name, titles)) - {""}
        is_known = names & (_ASKING | mapped) or any(re.match(r"(?i)inputs?[_.]", title) for title in titles)
        return promptfoo.is_header(titles) or (bool(is_known) and len(names) > 1)

    records, sheets = table_records(path, is_header)
    if not records:
        others, _ = table_records(path, lambda titles: sum(map(bool, titles)) > 1)
        seen = f" Its columns seem to be: {', '.join(list(others[0].fields)[:20])}." if others else ""
        raise TracegradeError(f"{path}: no row was found below a header with the input.{seen} Give --map COLUMN=input")
    losses += (f"the sheet '{sheet}', which is hidden or has no such header" for sheet in sheets)
    return records


def _source_of(records: Sequence[Record]) -> Source:
    for record in records[:20]:
        if promptfoo.is_header(list(record.fields)):
            return Source.promptfoo
        for source, markers in _MARKERS.items():
            if record.has(*markers):
                return source
        if not record.has("input") and any(re.match(r"(?i)inputs?[_.]", name) for name in record.fields):
            return Source.langsmith
        if record.has("expectedOutput") and record.fields.get("status") in ("ACTIVE", "ARCHIVED"):
            return Source.langfuse
    return Source.plain


def _pairs_in(text: str) -> list[tuple[str, str]]:
    parts = text.split(",") if text.count("=") > 1 else [text]
    pairs = [tuple(side.strip() for side in part.rpartition("=")[::2]) for part in parts]
    if not all(map(all, pairs)):
        raise TracegradeError(f"--map: write COLUMN=KEY, such as Question=input, and not '{text}'")
    return [(left, right) for left, right in pairs]


def _column_and_key(pair: tuple[str, str], records: Sequence[Record], source: Source) -> tuple[str, str]:
    """The two may be given either way round."""
    within = {Source.promptfoo: ["vars."], Source.langsmith: ["inputs.", "outputs.", "input_", "output_"]}
    for column, name in (pair, pair[::-1]):
        for path in (prefix + column for prefix in ("", *within.get(source, ["input."]))):
            if (key := key_of(name)) and any(locate(record.fields, path) for record in records):
                return path, key
    if not any(map(key_of, pair)):
        close = closest_key(pair[1]) or closest_key(pair[0])
        raise TracegradeError(
            f"--map: '{pair[1]}' is no key of a case." + (f" Did you mean '{close}'?" if close else "")
        )
    known = dict.fromkeys(name for record in records[:20] for name in record.left_over())
    raise TracegradeError(
        f"--map: the file has no '{pair[0] if key_of(pair[1]) else pair[1]}'. It has: {', '.join(known)}"
    )
