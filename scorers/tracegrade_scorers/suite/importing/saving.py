"""Adds converted cases to a suite's folder."""

from collections.abc import Sequence
from pathlib import Path

from tracegrade._shared.caseless import caseless
from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.suite.loading import load_suite, suite_so_far, tasks_json
from tracegrade_scorers.suite.model import Case, Scenario


def save_tasks(tasks: Sequence[Case | Scenario], folder: Path, stem: str, force: bool) -> dict[Path, int]:
    """How many went into each file. Nothing is written if the suite would then not load."""
    files = {folder / name / f"{stem}.json": kind for name, kind in (("unit", Case), ("scenarios", Scenario))}
    contents = {file: own for file, kind in files.items() if (own := [task for task in tasks if type(task) is kind])}
    replaced = [file for file in contents if file.exists()]
    if replaced and not force:
        raise TracegradeError(f"{replaced[0]} is there already. Give --force, or another --name")
    taken = {caseless(task.id) for task in suite_so_far(folder).tasks}
    taken -= {caseless(task.id) for file in replaced for task in load_suite(file).tasks}
    if clash := next((task.id for task in tasks if caseless(task.id) in taken), None):
        raise TracegradeError(f"the suite has a case '{clash}' already, so nothing was written")
    for file, own in contents.items():
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(tasks_json(own), encoding="utf-8", errors="replace")
        except OSError as error:
            raise TracegradeError(f"{file}: {error.strerror}") from error
    return {file: len(own) for file, own in contents.items()}
