"""The `tracegrade` command. It finds subcommands through entry points and loads only the one asked for."""

import difflib
import inspect
import io
import os
import sys
from importlib.metadata import EntryPoint, entry_points, version

from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.server_extra import SERVER_HINT, SERVER_MODULES
from tracegrade._shared.terminal import PLAIN_SIGNS, printable


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors=PLAIN_SIGNS)  # a crash would exit with 1, as a failed gate does
    try:
        _dispatch(sys.argv[1:])
    except TracegradeError as error:
        _fail(str(error))
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in SERVER_MODULES:
            raise
        _fail(SERVER_HINT)
    except BrokenPipeError:
        # Python flushes stdout again on exit; the reader (`| head`) is gone.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        sys.exit(130)


def _dispatch(arguments: list[str]) -> None:
    commands = {entry.name: entry for entry in entry_points(group="tracegrade.commands")}
    name = arguments[0] if arguments else "--help"
    if name in ("-h", "--help", "help"):
        print(_overview(commands))
    elif name == "--version":
        print(f"tracegrade {version('tracegrade')}")
    elif name in commands:
        _run(commands[name], arguments[1:])
    else:
        close = difflib.get_close_matches(name, commands, n=1)
        advice = f"Did you mean '{close[0]}'?" if close else "See 'tracegrade --help'."
        raise TracegradeError(f"there is no command '{name}'. {advice}")


def _run(entry: EntryPoint, arguments: list[str]) -> None:
    import typer

    command = entry.load()
    settings = {"help_option_names": ["-h", "--help"], **getattr(command, "context_settings", {})}
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.command(entry.name, context_settings=settings)(command)
    app(arguments, prog_name=f"tracegrade {entry.name}")


def _overview(commands: dict[str, EntryPoint]) -> str:
    lines = ["Usage: tracegrade COMMAND [OPTIONS]", "", "How often your agent fails, and what a task costs.", ""]
    for name, entry in commands.items():
        summary = (inspect.getdoc(entry.load()) or "").partition("\n")[0]
        lines.append(f"  {name:<10}{summary}")
    return "\n".join([*lines, "", "Start with 'tracegrade demo'. Every command takes --help."])


def _fail(message: str) -> None:
    print(f"tracegrade: {printable(message)}", file=sys.stderr)
    sys.exit(2)
