"""`tracegrade suite import`."""

import json
import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.formatting import counted
from tracegrade._shared.terminal import one_line
from tracegrade_scorers.suite.importing.sources import Source

if TYPE_CHECKING:
    from tracegrade_scorers.suite.importing.conversion import Conversion

_SENTENCE_WORDS = 8


class Action(StrEnum):
    IMPORT = "import"


def suite(
    action: Annotated[Action, typer.Argument(metavar="import", help="Convert a file into cases.")],
    file: Annotated[Path, typer.Argument(help="A .csv, .xlsx, .json, .jsonl or .yaml file.")],
    folder: Annotated[Path, typer.Option("--suite", metavar="DIR", help="The golden suite to add the cases to.")],
    pairs: Annotated[
        list[str] | None,
        typer.Option(
            "--map", metavar="COLUMN=KEY", help="Read this column or field as this key of a case. Repeatable."
        ),
    ] = None,
    source: Annotated[
        Source | None,
        typer.Option("--from", case_sensitive=False, help="The tool that wrote the file, if it is not recognized."),
    ] = None,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="The name of the new file. The default is the old one's."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite the new file if it exists.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")] = False,
) -> None:
    """Import cases from a spreadsheet, promptfoo, Langfuse, LangSmith, DeepEval or ADK.

    It lists whatever it could not carry over.
    """
    from tracegrade_scorers.suite.importing.conversion import convert
    from tracegrade_scorers.suite.importing.saving import save_tasks

    stem = re.sub(r"[^\w-]+", "-", name or re.sub(r"\.(test|evalset)$", "", file.stem)).strip("-") or "imported"
    result = convert(file, source, pairs or (), stem)
    if not result.tasks:
        causes = [*result.skipped[:10], *_losses(result)]
        raise TracegradeError("\n  ".join([f"{file}: no case could be made of it", *causes]))
    written = save_tasks(result.tasks, folder, stem, force)
    if as_json:
        document = {"source": result.source, "files": list(map(str, written)), "cases": [t.id for t in result.tasks]}
        return print(json.dumps(document | {"skipped": result.skipped, "not_carried_over": result.losses}, indent=2))
    origin = "" if result.source == Source.plain else f" from {result.source}"
    lines = [
        f"Wrote {counted(count, 'case' if path.parent.name == 'unit' else 'scenario')}{origin} to {path}"
        for path, count in written.items()
    ]
    lines += [*(f"Skipped {cause}" for cause in result.skipped), *_losses(result)]
    if judged := sum(task.needs_judge for task in result.tasks):
        lines.append(f"A judge checks {judged:,} of them, so they need [judge] in tracegrade.toml.")
    if any(len((task.expected_output or "").split()) >= _SENTENCE_WORDS for task in result.tasks):
        lines.append("expectedOutput must appear word for word. To judge meaning: --map expectedOutput=referenceAnswer")
    print("\n".join(one_line(line, 500) for line in lines))


def _losses(result: "Conversion") -> list[str]:
    return [f"Not carried over: {what}" + f" ({times:,} times)" * (times > 1) for what, times in result.losses.items()]
