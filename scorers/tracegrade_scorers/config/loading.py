"""Finds and reads `tracegrade.toml`."""

import re
import tomllib
from pathlib import Path

from pydantic import ValidationError

from tracegrade._shared.config_file import config_path
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.text_files import read_text
from tracegrade_scorers.config.model import Config


def load_config(path: Path | None = None) -> Config:
    """The file that is named, else `TRACEGRADE_CONFIG`, else `./tracegrade.toml` if it exists, else the defaults."""
    path = path or config_path()
    if path is None:
        return Config()
    try:
        return Config.model_validate(tomllib.loads(read_text(path)), context={"folder": path.resolve().parent})
    except tomllib.TOMLDecodeError as error:
        raise TracegradeError(f"{path}: not valid TOML: {error}") from error
    except RecursionError as error:
        raise TracegradeError(f"{path}: nested too deeply") from error
    except ValidationError as error:
        faults = (_fault(path, fault["loc"], fault["msg"]) for fault in error.errors())
        raise TracegradeError("\n".join(faults)) from error


def _fault(path: Path, place: tuple[int | str, ...], message: str) -> str:
    message = message.removeprefix("Value error, ")
    if place[:1] == ("prices",) and (dotted := re.match(r"unknown key '(\d[^']*)'", message)):
        message = f'a model name with a dot needs quotes: [prices."{place[-1]}.{dotted[1]}"]'
    where = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in place).lstrip(".")
    return f"{path}: {where}: {message}" if where else f"{path}: {message}"
