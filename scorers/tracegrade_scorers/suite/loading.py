"""Loads a suite folder, reporting all its errors at once, and writes a task back."""

import difflib
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from tracegrade._shared.caseless import caseless
from tracegrade._shared.config_file import plain_key
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.formatting import counted
from tracegrade_scorers.suite import spreadsheets
from tracegrade_scorers.suite.documents import faults_of, read_document, refuse
from tracegrade_scorers.suite.importing import adk
from tracegrade_scorers.suite.layout import layout_of, setting_file, suite_around
from tracegrade_scorers.suite.model import Case, Scenario, Stubs, Thresholds
from tracegrade_scorers.tables.table import BadRow, Table

_NAMED_FILES = 5  # in one note
_NO_HEADER = (
    "it has no header with input and an expectation, such as expectedActions. "
    "'tracegrade suite import' converts other headers"
)


class NoCases(TracegradeError):
    pass


@dataclass
class Suite:
    name: str
    tasks: list[Case | Scenario]
    thresholds: Thresholds | None = None
    tools: Stubs = field(default_factory=dict)  # for every task that has no stub of its own for the call
    hooks_file: Path | None = None
    narrowed: bool = False
    notes: list[str] = field(default_factory=list)  # about whatever is in the folder and is not used

    def select(self, ids: Sequence[str], tags: Sequence[str]) -> "Suite":
        """The tasks that have one of the ids or one of the tags."""
        if not ids and not tags:
            return self
        wanted_ids = _known("case", ids, (task.id for task in self.tasks))
        wanted_tags = _known("tag", tags, (tag for task in self.tasks for tag in task.tags))
        chosen = [t for t in self.tasks if caseless(t.id) in wanted_ids or wanted_tags & set(map(caseless, t.tags))]
        return replace(self, tasks=chosen, narrowed=True)


def _known(kind: str, asked: Sequence[str], present: Iterable[str]) -> set[str]:
    names = {caseless(name) for name in present}
    for name in asked:
        if caseless(name) not in names:
            close = difflib.get_close_matches(caseless(name), names, n=1)
            raise TracegradeError(
                f"the suite has no {kind} '{name}'." + (f" Did you mean '{close[0]}'?" if close else "")
            )
    return set(map(caseless, asked))


def load_suite(path: Path, thresholds_file: Path | None = None) -> Suite:
    """A suite folder, or one file of cases, scenarios or ADK eval cases. A part of a suite keeps its settings."""
    if not path.exists():
        raise TracegradeError(f"{path}: there is no such suite. 'tracegrade init' writes a small one.")
    home = suite_around(path) or path
    layout = layout_of(path, home != path)
    reader = _Reader(faults := layout.faults, layout.unread)
    for file in layout.documents:
        with _noting(faults, file):
            reader.add_document(file)
    for file in layout.tables:
        reader.add_tables(file)
    suite = Suite(home.resolve().stem, reader.tasks, narrowed=home != path, notes=reader.all_notes())
    if thresholds_file := thresholds_file or setting_file(home, "thresholds"):
        with _noting(faults, thresholds_file):
            suite.thresholds = Thresholds.model_validate(read_document(thresholds_file))
    if tools_file := setting_file(home, "tools"):
        with _noting(faults, tools_file):
            suite.tools = TypeAdapter(Stubs).validate_python(read_document(tools_file))
    refuse(faults)
    if not suite.tasks:
        advice = suite.notes or ["They go in unit/ and scenarios/."]
        raise NoCases(" ".join([f"{path}: the suite has no cases.", *advice]))
    suite.hooks_file = home / "hooks.py" if (home / "hooks.py").is_file() else None
    return suite


def suite_so_far(folder: Path) -> Suite:
    """To add cases to. A faulty suite is refused, but one with no cases yet is a fine place for the first."""
    if folder.exists() and not folder.is_dir():
        raise TracegradeError(f"{folder}: --suite takes a folder")
    try:
        return load_suite(folder) if folder.exists() else Suite(folder.name, [])
    except NoCases:
        return Suite(folder.name, [])


def suite_of(entries: Iterable[Any]) -> Suite:
    """A suite from cases and scenarios given in Python."""
    reader = _Reader([], {})
    reader.add_entries(list(entries), "cases", "case")
    refuse(reader.faults)
    if not reader.tasks:
        raise TracegradeError("there are no cases to replay")
    return Suite("cases", reader.tasks)


def task_of(entry: Any) -> Case | Scenario:
    return _kind_of(entry).model_validate(entry)


def load_thresholds(path: Path) -> Thresholds:
    try:
        return Thresholds.model_validate(read_document(path))
    except ValidationError as error:
        raise TracegradeError("\n  ".join(faults_of(error, str(path)))) from None


def task_json(task: Case | Scenario) -> str:
    """The task as a readable suite file: what is asked first, the stubs last."""
    return _json(_readable(task))


def tasks_json(tasks: Iterable[Case | Scenario]) -> str:
    return _json(list(map(_readable, tasks)))


def _json(document: object) -> str:
    return json.dumps(document, ensure_ascii=False, indent=2) + "\n"


def _readable(task: Case | Scenario) -> dict[str, Any]:
    document = task.to_document()
    first = ("id", "description", "input", "goal", "persona", "turns")
    order = sorted(document, key=lambda key: first.index(key) if key in first else len(first) + (key == "tools"))
    if "turns" in document:
        document["turns"] = [{"user": turn["user"]} | turn for turn in document["turns"]]
    return {key: document[key] for key in order}


@dataclass
class _Reader:
    faults: list[str]
    unread: dict[Path, str]
    tasks: list[Case | Scenario] = field(default_factory=list)
    _notes: list[str] = field(default_factory=list)
    _sources: dict[str, str] = field(default_factory=dict)  # by id

    def add_document(self, file: Path) -> None:
        document = read_document(file)
        if adk.is_eval_file(document):
            document = adk.tasks_of(document)
            # To judge them would take a model and a key, which a suite of these files has never needed.
            if answers := adk.drop_reference_answers(document):
                advice = "To have them judged, convert the file with 'tracegrade suite import'."
                self._notes.append(f"{file}: {counted(answers, 'reference answer')} went unchecked. {advice}")
        usual = Scenario if "scenarios" in (folder.lower() for folder in file.parts[-3:-1]) else Case
        self.add_entries(document if isinstance(document, list) else [document], str(file), file.stem, usual)

    def add_entries(self, entries: list[Any], source: str, stem: str, usual: type[Case | Scenario] = Case) -> None:
        for number, entry in enumerate(entries, 1):
            if isinstance(entry, Case | Scenario):
                entry = entry.to_document()
            model, given = _kind_of(entry, usual), _id_of(entry)
            place = f"{source}: {model.__name__.lower()} " + (f"'{given}'" if given else str(number))
            self._add(model, entry, given or (stem if len(entries) == 1 else f"{stem}-{number}"), source, place)

    def add_tables(self, file: Path) -> None:
        """A file that is no list of cases may be anything, such as a tool's data, so it is no fault."""
        try:
            tables, other_sheets = spreadsheets.read_tables(file, spreadsheets.is_case_header)
        except (TracegradeError, BadRow) as error:
            self.unread[file] = str(error).removeprefix(str(file)).strip(":,. ")
            return
        if not tables:
            self.unread[file] = _NO_HEADER
        elif other_sheets:
            self._notes.append(
                f"{file}: these sheets are hidden or have no header of cases: {', '.join(other_sheets)}."
            )
        for table in tables:
            stem = file.stem if len(tables) == 1 else f"{file.stem}-{table.sheet}"
            if caseless(f"{stem}-1") in self._sources:
                stem += file.suffix
            try:
                self._add_rows(file, table, stem)
            except BadRow as fault:
                self.faults.append(f"{file}: {table.place(fault.line)}: {fault}")

    def all_notes(self) -> list[str]:
        by_cause: dict[str, list[str]] = {}
        for file, cause in self.unread.items():
            by_cause.setdefault(cause, []).append(str(file))
        return [f"Not read: {_some(files)} ({cause})." for cause, files in by_cause.items()] + self._notes

    def _add_rows(self, file: Path, table: Table, stem: str) -> None:
        rows, keys, known = spreadsheets.data_rows(table), list(map(spreadsheets.key_of, table.header)), []
        if not rows:
            self.unread[file] = "it has no row below the header"
        for title, meant in spreadsheets.unread_columns(table, rows).items():
            advice = f" Did you mean '{meant}'?" if meant else ""
            self._notes.append(f"{file}: the column '{title}' is no key of a case, and was not read.{advice}")
        for number, (line, cells) in enumerate(rows, 1):
            with _noting(self.faults, place := f"{file}: {table.place(line)}"):
                given = [(key, cell) for key, cell in zip(keys, cells, strict=True) if key]
                entry = spreadsheets.entry_of(given, table.decimal_mark)
                name = _id_of(entry) or f"{stem}-{number}"
                other = self._sources.get(caseless(name), str(file))
                if other != str(file) and not other.lower().endswith(spreadsheets.TABLE_SUFFIXES):
                    known.append(name)  # the table may well be what those files were made from
                elif entry.keys() - {"id", "description", "tags"} or len(entry) > 1:
                    self._add(_kind_of(entry), entry, name, str(file), place)
                else:
                    self._notes.append(f"{place} holds no case, and was left out.")
        if known:
            self._notes.append(f"{file}: these rows were left out, as another file has their id: {_some(known)}.")

    def _add(self, model: type[Case | Scenario], entry: Any, name: str, source: str, place: str) -> None:
        if caseless(name) in self._sources:
            self.faults.append(f"{place}: id: already used in {self._sources[caseless(name)]}")
        self._sources[caseless(name)] = source
        with _noting(self.faults, place):
            self.tasks.append(model.model_validate(entry).model_copy(update={"id": name}))


def _kind_of(entry: Any, usual: type[Case | Scenario] = Case) -> type[Case | Scenario]:
    keys = set(map(plain_key, entry)) if isinstance(entry, dict) else set()
    return Scenario if keys & {"turns", "goal"} else Case if "input" in keys else usual


def _id_of(entry: Any) -> str:
    members = {plain_key(key): value for key, value in entry.items()} if isinstance(entry, dict) else {}
    return "" if members.get("id") is None else str(members["id"]).strip()


def _some(names: Sequence[str]) -> str:
    more = len(names) - _NAMED_FILES
    return ", ".join(names[:_NAMED_FILES]) + (f" and {more:,} more" if more > 0 else "")


@contextmanager
def _noting(faults: list[str], place: object) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        faults += faults_of(error, str(place))
    except TracegradeError as error:
        faults.append(str(error))
    except ValueError as error:
        faults.append(f"{place}: {error}")
