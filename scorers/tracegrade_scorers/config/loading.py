"""Finds and reads `tracegrade.toml`."""

import re
import tomllib
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from tracegrade._shared.config_file import config_path
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.text_files import read_text
from tracegrade_scorers.config.faults import cause_of, field_of
from tracegrade_scorers.config.model import Config

# What text that was copied from a chat or a web page brings with it.
_PASTED = {
    ("```",): "Take away the Markdown fence",
    ("\u00a0",): "That is a no-break space. Type a plain one",
    ("\u201c", "\u201d", "\u2018", "\u2019"): "Use straight quotes",
}


def load_config(path: Path | None = None) -> Config:
    """The file that is named, else `TRACEGRADE_CONFIG`, else `./tracegrade.toml` if it exists, else the defaults."""
    path = path or config_path()
    if path is None:
        return Config()
    text = read_text(path)
    try:
        return Config.model_validate(tomllib.loads(text), context={"folder": path.resolve().parent})
    except tomllib.TOMLDecodeError as error:
        raise TracegradeError(f"{path}: not valid TOML: {error}{_pasting_advice(text, error)}") from error
    except RecursionError as error:
        raise TracegradeError(f"{path}: nested too deeply") from error
    except ValidationError as error:
        faults = (_fault(path, fault) for fault in error.errors())
        raise TracegradeError("\n".join(faults)) from error


def _pasting_advice(text: str, error: tomllib.TOMLDecodeError) -> str:
    """The line itself is not shown, because it may hold a secret."""
    place = re.search(r"at line (\d+), column (\d+)", str(error))
    rest = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :] if place else ""
    return next((f". {advice}" for start, advice in _PASTED.items() if rest.startswith(start)), "")


def _fault(path: Path, fault: ErrorDetails) -> str:
    place, message = fault["loc"], cause_of(fault)
    if place[:1] == ("prices",) and (dotted := re.match(r"unknown key '(\d[^']*)'", message)):
        message = f'a model name with a dot needs quotes: [prices."{place[-1]}.{dotted[1]}"]'
    where = field_of(fault, first_index=1)
    return f"{path}: {where}: {message}" if where else f"{path}: {message}"
