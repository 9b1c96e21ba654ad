"""What the analysis commands print."""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from tracegrade._shared.formatting import money
from tracegrade._shared.terminal import for_encoding, one_line

if TYPE_CHECKING:
    from rich.text import Text

_KEPT_SPACE = "\u2800"  # Rich strips real spaces from the end of a cell


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2))


def money_column(amounts: Sequence[float | None]) -> list[str]:
    """Padded so that the decimal points line up."""
    texts = list(map(money, amounts))
    tails = [len(text) - text.index(".") if "." in text else 0 for text in texts]
    return [
        text if amount is None else text + " " * (max(tails) - tail)
        for amount, text, tail in zip(amounts, texts, tails, strict=True)
    ]


class Screen:
    """Whatever it is given stays text: no markup, no control characters."""

    def __init__(self) -> None:
        from rich.console import Console

        piped = not sys.stdout.isatty() and "COLUMNS" not in os.environ
        self._console = Console(highlight=False, markup=False, emoji=False, width=160 if piped else None)
        self.width = self._console.width

    def say(self, text: str = "", style: str = "", indent: int = 0, lead: str = "") -> None:
        """`lead` is printed in the indent of the first line."""
        from rich.text import Text

        for line in Text(_writable(one_line(text, 2000)), style).wrap(self._console, max(20, self.width - indent)):
            line.rstrip()
            self._console.print(Text(lead.rjust(indent)) + line, soft_wrap=True)
            lead = ""

    def table(
        self, header: Sequence[str], rows: Iterable[Sequence[str]], styles: Sequence[str] = (), figures: bool = True
    ) -> None:
        """Figures are right-aligned and never cut. The first column wraps, and without `figures` all do."""
        from rich.table import Table

        table = Table(box=None, header_style="dim", pad_edge=False)
        for position, name in enumerate(header):
            is_figure = figures and position > 0
            table.add_column(name, justify="right" if is_figure else "left", overflow="fold", no_wrap=is_figure)
        for number, row in enumerate(rows):
            table.add_row(*map(_cell, row), style=styles[number] if styles else None)
        with self._console.capture() as captured:
            self._console.print(table)
        print("\n".join(line.rstrip() for line in captured.get().replace(_KEPT_SPACE, " ").splitlines()))


def _cell(text: str) -> "Text":
    from rich.text import Text

    padding = _KEPT_SPACE * (len(text[:300]) - len(text[:300].rstrip(" ")))
    return Text(_writable(one_line(text, 300)) + padding)


def _writable(text: str) -> str:
    """Before the layout, since an arrow in ASCII is wider."""
    return for_encoding(text, sys.stdout.encoding or "ascii")
