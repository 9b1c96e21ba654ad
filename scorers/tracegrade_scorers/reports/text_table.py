"""A table as plain text cells, which the terminal, Markdown and HTML each lay out."""

from dataclasses import dataclass


@dataclass
class TextTable:
    """Without a header, a list of labelled facts. With one, all but the first column are figures."""

    title: str
    rows: list[tuple[str, ...]]
    header: tuple[str, ...] = ()
