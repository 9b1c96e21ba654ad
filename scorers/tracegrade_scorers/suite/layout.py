"""Which files of a suite's folder are read, and as what. Whatever is left out is said."""

import difflib
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from tracegrade._shared.config_file import plain_key
from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.suite.documents import SUFFIXES, read_document
from tracegrade_scorers.suite.model import Thresholds
from tracegrade_scorers.suite.spreadsheets import TABLE_SUFFIXES

FOLDERS = ("unit", "scenarios")
_SETTINGS = ("thresholds", "tools")
_TASK_KEYS = {"evalcases", "input", "turns", "goal"}
_THRESHOLD_KEYS = set(map(plain_key, Thresholds.model_fields))
_DEEPEST_PART = 4
_OTHER_SPREADSHEETS = (".xls", ".xlsm", ".xlsb", ".ods", ".numbers")
_NEVER_CASES = (".py", ".pyc")
_LOOKED_AT = 3  # files of a folder that is no part of a suite


@dataclass
class Layout:
    documents: list[Path] = field(default_factory=list)
    tables: list[Path] = field(default_factory=list)
    unread: dict[Path, str] = field(default_factory=dict)  # with the cause
    faults: list[str] = field(default_factory=list)


def layout_of(path: Path, is_part: bool) -> Layout:
    layout = Layout()
    if not path.is_dir():
        (layout.tables if _is_table(path) else layout.documents).append(path)
    elif is_part:
        _add_folder(layout, path)
    else:
        entries = sorted(filter(_is_visible, path.iterdir()))
        for entry in entries:
            (_add_subfolder if entry.is_dir() else _add_loose_file)(layout, entry)
        # Beside other cases, a table is as likely to be their source or their results.
        if tables := list(filter(_is_table, entries)):
            if layout.documents or layout.tables:
                layout.unread |= dict.fromkeys(tables, "a table of cases goes in unit/")
            else:
                layout.tables = tables
    return layout


def suite_around(path: Path) -> Path | None:
    """For a file or folder in `unit/` or `scenarios/`. Without its suite's stubs and hooks it may be unsafe to play."""
    if path.is_dir() and any(entry.name.lower() in FOLDERS for entry in path.iterdir()):
        return None
    nearest = [path.resolve(), *path.resolve().parents][:_DEEPEST_PART]
    homes = (folder.parent for folder in nearest if folder.name.lower() in FOLDERS and folder.is_dir())
    # Any project may have a tests/unit/, so only settings beside the folder show that it belongs to a suite.
    return None if _has_settings(path) else next(filter(_has_settings, homes), None)


def setting_file(folder: Path, name: str) -> Path | None:
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    return next((file for file in files if file.stem.lower() == name and _is_document(file)), None)


def _add_folder(layout: Layout, folder: Path) -> None:
    for file in sorted(folder.rglob("*")):
        if _is_document(file):
            layout.documents.append(file)
        elif not (file.is_file() and all(map(_is_visible, map(Path, file.relative_to(folder).parts)))):
            continue
        elif _is_table(file):
            layout.tables.append(file)
        elif file.suffix.lower() in _OTHER_SPREADSHEETS:
            layout.unread[file] = "save it as .xlsx or .csv"
        elif file.suffix.lower() not in _NEVER_CASES and file.stem.lower() != "readme":
            layout.unread[file] = "cases are in JSON, YAML, CSV or .xlsx files"


def _add_subfolder(layout: Layout, folder: Path) -> None:
    if folder.name.lower() in FOLDERS:
        _add_folder(layout, folder)
    elif close := difflib.get_close_matches(folder.name.lower(), FOLDERS, n=1, cutoff=0.8):
        layout.faults.append(f"{folder}: this folder is not read. Did you mean '{close[0]}'?")
    else:
        files = islice((file for file in sorted(folder.glob("*")) if _is_document(file) or _is_table(file)), _LOOKED_AT)
        if any(_is_table(file) or _is_adk(file) or _first_keys(file) & _TASK_KEYS for file in files):
            layout.unread[folder] = "cases go in unit/ or scenarios/"


def _add_loose_file(layout: Layout, file: Path) -> None:
    stem = file.stem.lower()
    if file.suffix.lower() in _OTHER_SPREADSHEETS:
        layout.unread[file] = "save it as .xlsx or .csv in unit/"
    elif not _is_document(file):
        return
    elif stem in _SETTINGS:
        if (read := setting_file(file.parent, stem)) and read != file:
            layout.unread[file] = f"{read.name} is read in its place"
    elif _is_adk(file) or (keys := _first_keys(file)) & _TASK_KEYS:
        layout.documents.append(file)
    elif close := difflib.get_close_matches(stem, _SETTINGS, n=1, cutoff=0.85):
        layout.faults.append(f"{file}: this file is not read. Did you mean '{close[0]}{file.suffix}'?")
    elif not ({"passed", "metrics"} <= keys or (keys and keys <= _THRESHOLD_KEYS)):  # for --baseline or --thresholds
        layout.unread[file] = "no case was found in it"


def _first_keys(file: Path) -> set[str]:
    try:
        document = read_document(file)
    except TracegradeError:
        return set()
    first = document[0] if isinstance(document, list) and document else document
    return set(map(plain_key, first)) if isinstance(first, dict) else set()


def _has_settings(folder: Path) -> bool:
    return (folder / "hooks.py").is_file() or any(setting_file(folder, name) for name in _SETTINGS)


def _is_visible(path: Path) -> bool:
    """Not an editor's lock or backup, or a file that the system keeps."""
    return not (path.name.startswith((".", "~")) or path.name.lower() in ("__pycache__", "thumbs.db", "desktop.ini"))


def _is_document(file: Path) -> bool:
    return file.suffix.lower() in SUFFIXES and _is_visible(file) and file.is_file()


def _is_table(file: Path) -> bool:
    return file.suffix.lower() in TABLE_SUFFIXES and file.is_file()


def _is_adk(file: Path) -> bool:
    return file.name.lower().endswith((".evalset.json", ".test.json"))
