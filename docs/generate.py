"""Writes the references for the commands and for `tracegrade.toml`, from the code. Run it with `make docs`."""

import ast
import inspect
import json
import re
import textwrap
import typing
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import entry_points
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union

import typer
from pydantic import BaseModel, HttpUrl, SecretStr
from pydantic.fields import FieldInfo

from tracegrade_scorers.config.alerts import Seconds
from tracegrade_scorers.config.model import Config

REFERENCE = Path(__file__).with_name("reference")

COMMANDS_INTRODUCTION = """\
<!-- `make docs` generates this page from the commands' help texts. Edit those, not this file. -->
# Commands

Every command explains itself with `--help`, and this page has the same information.

```sh
tracegrade --help           # lists the commands
tracegrade eval --help      # describes one command
tracegrade --version
```

A command that gets bad input prints the cause and exits with 2. Only `serve` needs the `server` extra. The commands
that query or change stored data talk to a running collector, and send it the
[tokens](../how-to/secure-the-collector.md#tokens) that they find in the environment."""

CONFIGURATION_INTRODUCTION = """\
<!-- `make docs` generates this page from the config models' docstrings. Edit those, not this file. -->
# `tracegrade.toml`

The config file is optional, and so is each of its sections. This one prices a model, keeps a tool from running in
replays, and adds a rule:

```toml
[prices."gpt-4.1"]
input = 2.00
output = 8.00

[tools.issue_refund]
side_effects = true

[[rules]]
name = "refund-once"
once = ["issue_refund"]
```

`score`, `eval`, `promote` and `serve` read the file that `--config` names. Without that option they read the file in
`TRACEGRADE_CONFIG`, or else `./tracegrade.toml` if it exists. The collector reads it only when it starts.

Keys may be in any letter case. An unknown key is an error, so that a misspelling cannot go unnoticed. Where a list is
expected, you can give a single item. A duration is text such as `"30s"`, `"15m"`, `"1h"` or `"7d"`, up to 90 days."""

TYPE_NAMES: dict[object, str] = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "text",
    SecretStr: "text",
    HttpUrl: "URL",
    Path: "path",
    re.Pattern: "regular expression",
    dict: "table",
}


def pages() -> dict[Path, str]:
    return {
        REFERENCE / "commands.md": page(COMMANDS_INTRODUCTION, command_sections()),
        REFERENCE / "configuration.md": page(CONFIGURATION_INTRODUCTION, config_sections(Config)),
    }


def page(introduction: str, blocks: Iterable[str]) -> str:
    return "\n\n".join([introduction, *blocks]) + "\n"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(header), *lines[1:]])


def command_sections() -> Iterator[str]:
    # Typer's classes are not public, and differ between its versions.
    commands: dict[str, Any] = {}
    for entry in sorted(entry_points(group="tracegrade.commands"), key=lambda entry: entry.name):
        app = typer.Typer(add_completion=False)
        app.command()(entry.load())
        commands[entry.name] = typer.main.get_command(app)
    summaries = [(f"[`{name}`](#{name})", command.help.partition("\n")[0]) for name, command in commands.items()]
    yield table(("Command", "What it does"), summaries)
    for name, command in commands.items():
        shown = [each for each in command.params if not each.hidden]
        arguments = [argument_usage(each) for each in command.params if each.param_type_name == "argument"]
        yield f"## `{name}`"
        yield f"```text\n{' '.join(['tracegrade', name, '[OPTIONS]', *arguments])}\n```"
        yield code_spans(command.help)
        yield table(("Argument or option", "Default", "Meaning"), map(parameter_row, shown))


def argument_usage(argument: Any) -> str:
    usage = (argument.metavar or argument.name).strip("[]").upper() + "..." * (argument.nargs == -1)
    return str(usage if argument.required else f"[{usage}]")


def parameter_row(parameter: Any) -> tuple[str, str, str]:
    if not parameter.help:
        raise ValueError(f"{parameter.opts[0]} has no help text")
    default = parameter.default
    if parameter.param_type_name == "argument":
        usage = argument_usage(parameter).strip("[]")
    elif parameter.is_flag:
        usage = " / ".join([*parameter.opts, *parameter.secondary_opts])
        default = parameter.opts[0] if default else None
    else:
        placeholder = "N" if isinstance(default, int | float) else parameter.name.rpartition("_")[2].upper()
        usage = f"{parameter.opts[0]} {parameter.metavar or placeholder}"
    shown = "Required" if parameter.required else "" if default is None else f"`{default}`"
    variable = f" Environment variable: `{parameter.envvar}`." if parameter.envvar else ""
    return f"`{usage}`", shown, code_spans(parameter.help) + variable


def code_spans(help_text: str) -> str:
    """Help texts are plain text, so their options, variables and addresses are marked as code here."""
    return re.sub(r"(?<![\w-])--[a-z][a-z-]*|\b[A-Z]+(_[A-Z]+)+\b|\S+://\S+|\{.*\}", r"`\g<0>`", help_text)


def config_sections(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    """One section for each TOML table below `model`, with the tables that are nested in it after it."""
    descriptions = key_descriptions(model)
    for key, field in model.model_fields.items():
        if section := section_of(field):
            origin, name = typing.get_origin(field.annotation), prefix + key
            heading = f"[{name}.NAME]" if origin is dict else f"[[{name}]]" if origin is tuple else f"[{name}]"
            yield f"## `{heading}`"
            yield textwrap.fill(descriptions[key], 120)
            yield table(("Key", "Type", "Default", "Meaning"), key_rows(section))
            yield from config_sections(section, f"{name}.")
        elif not prefix:  # a table whose keys are the user's
            yield f"## `[{key}]`"
            yield textwrap.fill(descriptions[key], 120)


def section_of(field: FieldInfo) -> type[BaseModel] | None:
    candidates = (field.annotation, *typing.get_args(field.annotation))
    return next((each for each in candidates if isinstance(each, type) and issubclass(each, BaseModel)), None)


def key_descriptions(model: type[BaseModel]) -> dict[str, str]:
    """The docstring below each field, with the model's own fields before those that it inherits.

    They are read here and not by pydantic's `use_attribute_docstrings`, which would parse the source at every start.
    """
    descriptions: dict[str, str] = {}
    for cls in model.__mro__[: model.__mro__.index(BaseModel)]:
        [definition] = ast.parse(textwrap.dedent(inspect.getsource(cls))).body
        assert isinstance(definition, ast.ClassDef)
        for statement, following in pairwise(definition.body):
            match statement, following:
                case ast.AnnAssign(target=ast.Name(id=key)), ast.Expr(value=ast.Constant(value=str(text))):
                    descriptions.setdefault(key, " ".join(text.split()))
    if missing := model.model_fields.keys() - descriptions.keys():
        raise ValueError(f"{model.__name__} needs a docstring below {', '.join(sorted(missing))}")
    return descriptions


def key_rows(model: type[BaseModel]) -> Iterator[tuple[str, str, str, str]]:
    hints = typing.get_type_hints(model, include_extras=True)
    for key, description in key_descriptions(model).items():
        field = model.model_fields[key]
        if not section_of(field):
            yield f"`{key}`", type_name(hints[key]), default_of(key, field, hints[key]), description


def type_name(hint: Any) -> str:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint == Seconds:
        return "duration"
    if origin is Annotated:
        return type_name(arguments[0])
    if origin in (Union, UnionType):
        return " or ".join(type_name(each) for each in arguments if each is not NoneType)
    if origin is Literal:
        return ", ".join(f"`{json.dumps(each)}`" for each in arguments)
    if origin is tuple:
        return f"list of {type_name(arguments[0])}".replace("expression", "expressions")
    return TYPE_NAMES[origin or hint]


def default_of(key: str, field: FieldInfo, hint: Any) -> str:
    if field.is_required():
        return "Required"
    default = field.get_default(call_default_factory=True)
    if default in (None, (), {}):
        return ""
    if hint == Seconds:
        return f'`"{default // 3600}h"`' if default % 3600 == 0 else f'`"{default}s"`'
    in_mebibytes = f" ({default / 2**20:g} MiB)" if key.endswith("_bytes") else ""
    return f"`{json.dumps(default, default=str)}`{in_mebibytes}"


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
