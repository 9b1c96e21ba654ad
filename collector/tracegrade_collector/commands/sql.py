"""`tracegrade sql`."""

import sys
from typing import Annotated, Any

import typer

from tracegrade._shared.collector_address import DEFAULT_URL
from tracegrade._shared.collector_client import Client, Url
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.terminal import one_line, printable
from tracegrade._shared.text_files import decode_text


def sql(
    query: Annotated[str, typer.Argument(help="A SELECT, or - to read it from stdin.")] = "-",
    url: Url = DEFAULT_URL,
    fmt: Annotated[
        str | None, typer.Option("--format", help="Print in this ClickHouse format, such as CSVWithNames.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object per row.")] = False,
) -> None:
    """Query runs, tasks, steps, scores and spans with read-only SQL.

    A terminal gets a table; a pipe gets tab-separated values.
    """
    if query == "-" and sys.stdin.isatty():
        raise TracegradeError('give a query, such as: tracegrade sql "SELECT * FROM runs LIMIT 5"')
    body = (decode_text(sys.stdin.buffer.read(), "standard input") if query == "-" else query).encode(errors="replace")
    as_table = sys.stdout.isatty() and not (fmt or as_json)
    default = fmt or ("JSONEachRow" if as_json else "JSONCompact" if as_table else "TabSeparated")
    with Client(url) as client:
        reply = client.request("POST", "/sql", content=body, params={"default_format": default})
    if as_table and reply.headers.get("x-clickhouse-format") == default:
        _print_table(reply.json())
    elif sys.stdout.isatty():
        sys.stdout.write(printable(reply.text))
    else:
        sys.stdout.buffer.write(reply.content)


def _print_table(result: dict[str, Any]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, caption=f"{result['rows']:,} row(s)", caption_justify="left")
    for column in result["meta"]:
        numeric = column["type"].removeprefix("Nullable(").startswith(("Int", "UInt", "Float", "Decimal"))
        table.add_column(Text(one_line(column["name"])), justify="right" if numeric else "left", overflow="fold")
    for row in result["data"]:
        table.add_row(*(Text("NULL", "dim") if cell is None else Text(one_line(str(cell), 300)) for cell in row))
    Console().print(table)
