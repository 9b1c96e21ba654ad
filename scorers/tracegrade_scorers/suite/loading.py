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
from tracegrade_scorers.suite.documents import SUFFIXES, faults_of, read_document, refuse
from tracegrade_scorers.suite.importing import adk
from tracegrade_scorers.suite.model import Case, Scenario, Stubs, Thresholds

_FOLDERS: dict[str, type[Case | Scenario]] = {"unit": Case, "scenarios": Scenario}
_SETTINGS = ("thresholds", "tools")
_DEEPEST_PART = 4


@dataclass
class Suite:
    name: str
    tasks: list[Case | Scenario]
    thresholds: Thresholds | None = None
    tools: Stubs = field(default_factory=dict)  # for every task that has no stub of its own for the call
    hooks_file: Path | None = None
    narrowed: bool = False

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
    faults: list[str] = []
    home = _suite_around(path) or path
    suite = Suite(home.resolve().stem, [], narrowed=home != path)
    places: dict[str, str] = {}
    for file, kind in _task_files(path, faults, suite.narrowed):
        with _noting(faults, file):
            document = read_document(file)
            if adk.is_eval_set(document):
                document, kind = adk.tasks_of(document), None
            entries = document if isinstance(document, list) else [document]
            suite.tasks += _tasks(entries, kind, str(file), file.stem, places, faults)
    if thresholds_file := thresholds_file or _setting(home, "thresholds"):
        with _noting(faults, thresholds_file):
            suite.thresholds = Thresholds.model_validate(read_document(thresholds_file))
    if tools_file := _setting(home, "tools"):
        with _noting(faults, tools_file):
            suite.tools = TypeAdapter(Stubs).validate_python(read_document(tools_file))
    refuse(faults)
    if not suite.tasks:
        raise TracegradeError(f"{path}: the suite has no cases. They go in unit/*.json and scenarios/*.json.")
    suite.hooks_file = home / "hooks.py" if (home / "hooks.py").is_file() else None
    return suite


def suite_of(entries: Iterable[Any]) -> Suite:
    """A suite from cases and scenarios given in Python."""
    faults: list[str] = []
    tasks = list(_tasks(list(entries), None, "cases", "case", {}, faults))
    refuse(faults)
    if not tasks:
        raise TracegradeError("there are no cases to replay")
    return Suite("cases", tasks)


def load_thresholds(path: Path) -> Thresholds:
    try:
        return Thresholds.model_validate(read_document(path))
    except ValidationError as error:
        raise TracegradeError("\n  ".join(faults_of(error, str(path)))) from None


def task_json(task: Case | Scenario) -> str:
    """The task as a readable suite file: what is asked first, the stubs last."""
    document = task.to_document()
    first = ("id", "description", "input", "goal", "persona", "turns")
    order = sorted(document, key=lambda key: first.index(key) if key in first else len(first) + (key == "tools"))
    if "turns" in document:
        document["turns"] = [{"user": turn["user"]} | turn for turn in document["turns"]]
    return json.dumps({key: document[key] for key in order}, ensure_ascii=False, indent=2) + "\n"


def _tasks(
    entries: list[Any],
    kind: type[Case | Scenario] | None,
    source: str,
    stem: str,
    places: dict[str, str],
    faults: list[str],
) -> Iterator[Case | Scenario]:
    for number, entry in enumerate(entries, 1):
        if isinstance(entry, Case | Scenario):
            entry = entry.to_document()
        members = {plain_key(key): value for key, value in entry.items()} if isinstance(entry, dict) else {}
        model = kind or (Scenario if members.keys() & {"turns", "goal"} else Case)
        given = "" if members.get("id") is None else str(members["id"]).strip()
        name = given or (stem if len(entries) == 1 else f"{stem}-{number}")
        place = f"{source}: {model.__name__.lower()} " + (f"'{given}'" if given else str(number))
        if caseless(name) in places:
            faults.append(f"{place}: id: already used in {places[caseless(name)]}")
        places[caseless(name)] = source
        with _noting(faults, place):
            yield model.model_validate(entry).model_copy(update={"id": name})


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


def _suite_around(path: Path) -> Path | None:
    """For a file or folder in `unit/` or `scenarios/`. Without its suite's stubs and hooks it may be unsafe to play."""
    if path.is_dir() and any(entry.name.lower() in _FOLDERS for entry in path.iterdir()):
        return None
    nearest = [path.resolve(), *path.resolve().parents][:_DEEPEST_PART]
    homes = (folder.parent for folder in nearest if folder.name.lower() in _FOLDERS and folder.is_dir())
    # Any project may have a tests/unit/, so only settings beside the folder show that it belongs to a suite.
    return None if _has_settings(path) else next(filter(_has_settings, homes), None)


def _has_settings(folder: Path) -> bool:
    return (folder / "hooks.py").is_file() or any(_setting(folder, name) for name in _SETTINGS)


def _task_files(path: Path, faults: list[str], is_part: bool) -> Iterator[tuple[Path, type[Case | Scenario] | None]]:
    """A file that looks like part of the suite is never silently skipped."""
    if not path.is_dir():
        yield path, None
        return
    if is_part:
        yield from ((file, None) for file in sorted(path.rglob("*")) if _is_document(file))
        return
    for entry in sorted(path.iterdir()):
        name = entry.name.lower()
        if entry.is_dir() and name in _FOLDERS:
            yield from ((file, _FOLDERS[name]) for file in sorted(entry.rglob("*")) if _is_document(file))
        elif entry.is_dir() and (close := difflib.get_close_matches(name, _FOLDERS, n=1, cutoff=0.8)):
            faults.append(f"{entry}: this folder is not read. Did you mean '{close[0]}'?")
        elif _is_document(entry) and entry.stem.lower() not in _SETTINGS:
            if name.endswith((".evalset.json", ".test.json")) or _holds_tasks(entry):
                yield entry, None
            elif close := difflib.get_close_matches(entry.stem.lower(), _SETTINGS, n=1, cutoff=0.85):
                faults.append(f"{entry}: this file is not read. Did you mean '{close[0]}{entry.suffix}'?")


def _holds_tasks(file: Path) -> bool:
    """Beside the folders there may be other files, such as a saved report."""
    try:
        document = read_document(file)
    except TracegradeError:
        return False
    first = document[0] if isinstance(document, list) and document else document
    return isinstance(first, dict) and bool(set(map(plain_key, first)) & {"evalcases", "input", "turns", "goal"})


def _is_document(file: Path) -> bool:
    return file.suffix.lower() in SUFFIXES and not file.name.startswith((".", "~")) and file.is_file()


def _setting(folder: Path, name: str) -> Path | None:
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    return next((file for file in files if file.stem.lower() == name and _is_document(file)), None)
