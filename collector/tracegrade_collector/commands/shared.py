"""Options and output that the analysis commands have in common."""

import json
import os
import sys
import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tracegrade._errors import TracegradeError
from tracegrade._terminal import one_line
from tracegrade_collector.moments import parse_moment

if TYPE_CHECKING:
    from rich.text import Text


def _checked_moment(parameter: typer.CallbackParam, text: str | None) -> str | None:
    try:
        if text is not None:
            parse_moment(text, time.time())
    except ValueError as error:
        raise TracegradeError(f"--{parameter.name}: {error}") from error
    return text


def _narrowing(help: str, metavar: str = "NAME", **more: Any) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="Which runs", **more)


Since = Annotated[str, _narrowing("An age such as 7d, or an ISO time.", "WHEN", callback=_checked_moment)]
Until = Annotated[str | None, _narrowing("Likewise; by default now.", "WHEN", callback=_checked_moment)]
Service = Annotated[str | None, _narrowing("Only this service.")]
Agent = Annotated[str | None, _narrowing("Only this agent.")]
Version = Annotated[str | None, _narrowing("Only this service.version.")]
Environment = Annotated[str | None, _narrowing("Only this environment.")]
Tenant = Annotated[str | None, _narrowing("Only this tenant.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2))


def period_text(since: str, until: str | None) -> str:
    is_age = since[-1:].lower() in "smhdw"
    return f"from {since} to {until}" if until else f"in the last {since}" if is_age else f"since {since}"


class Screen:
    """Whatever it is given stays text: no markup, no control characters."""

    def __init__(self) -> None:
        from rich.console import Console

        piped = not sys.stdout.isatty() and "COLUMNS" not in os.environ
        self._console = Console(highlight=False, markup=False, emoji=False, width=160 if piped else None)
        self.width = self._console.width

    def say(self, text: str = "", style: str = "", indent: int = 0, lead: str = "") -> None:
        """`lead` stands in the indent of the first line."""
        from rich.text import Text

        for line in Text(_writable(one_line(text, 2000)), style).wrap(self._console, max(20, self.width - indent)):
            line.rstrip()
            self._console.print(Text(lead.rjust(indent)) + line, soft_wrap=True)
            lead = ""

    def table(self, header: Sequence[str], rows: Iterable[Sequence[str]], styles: Sequence[str] = ()) -> None:
        """Figures go right and are never cut. The first column wraps."""
        from rich.table import Table

        table = Table(box=None, header_style="dim", pad_edge=False)
        for position, name in enumerate(header):
            table.add_column(name, justify="right" if position else "left", overflow="fold", no_wrap=position > 0)
        for number, row in enumerate(rows):
            table.add_row(*map(_cell, row), style=styles[number] if styles else None)
        with self._console.capture() as captured:
            self._console.print(table)
        print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def _cell(text: str) -> "Text":
    from rich.text import Text

    return Text(_writable(one_line(text, 300)))


def _writable(text: str) -> str:
    """A Windows pipe or a bare C locale has no arrow, and a crash would exit 1 as a failed gate does."""
    encoding = sys.stdout.encoding or "ascii"
    if not encoding.lower().startswith("utf"):
        text = text.replace("→", "->").replace("×", "x")
    return text.encode(encoding, "replace").decode(encoding)
