"""`tracegrade init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from tracegrade._shared.errors import TracegradeError

_STARTER = Path(__file__).parents[1] / "suite" / "starter"


def init(
    folder: Annotated[Path, typer.Argument(metavar="[SUITE_DIR]", help="The folder to write it to.")] = Path("golden"),
) -> None:
    """Write a small golden suite, with an example agent that passes it."""
    sources = sorted(file for file in _STARTER.rglob("*") if file.suffix in (".json", ".py"))
    targets = {source: folder / source.relative_to(_STARTER) for source in sources}
    try:
        if taken := [target for target in targets.values() if target.exists()]:
            raise TracegradeError(f"{taken[0]} exists already, so nothing was written. Name another folder.")
        for source, target in targets.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(source.read_bytes())
            print(f"wrote {target}")
    except OSError as error:
        raise TracegradeError(f"{error.filename}: cannot be written ({error.strerror})") from None
    agent = f"{folder / 'example_agent.py'}:agent"
    print(
        f"\nTry it:  tracegrade eval {shlex.quote(str(folder))} --agent {shlex.quote(agent)}\n"
        "\nIn your own agent, mark each tool that changes something: @tracegrade.tool(side_effects=True)."
        "\nA replay cannot stop tools that Tracegrade does not wrap: they run for real, in every run."
    )
