"""Reads the JSON, JSON Lines and YAML files of a suite, and explains what is wrong with their contents."""

import difflib
import json
import math
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic.alias_generators import to_camel

from tracegrade._shared.config_file import plain_key
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.text_files import read_text
from tracegrade_scorers.config.faults import cause_of, field_of
from tracegrade_scorers.suite import model as suite

SUFFIXES = (".json", ".jsonl", ".yaml", ".yml")
MAX_DEPTH = 64
MAX_VALUES = 2_000_000

_MODELS = (
    suite.Case,
    suite.Scenario,
    suite.Turn,
    suite.ChecklistItem,
    suite.Stub,
    suite.ExpectedAction,
    suite.Thresholds,
)
_KEYS = {plain_key(name): to_camel(name) for model in _MODELS for name in model.model_fields}


def read_document(path: Path) -> Any:
    text = read_text(path)
    if not text.strip():
        raise TracegradeError(f"{path}: the file is empty")
    try:
        return composed(_parse(path, text))
    except RecursionError:
        raise TracegradeError(f"{path}: nested more than {MAX_DEPTH} levels deep") from None
    except ValueError as error:
        raise TracegradeError(f"{path}: {error}") from None


def _parse(path: Path, text: str) -> Any:
    suffix = path.suffix.lower()
    if suffix in (".yaml", ".yml"):
        return _parse_yaml(text)
    if suffix == ".jsonl" and not text.lstrip().startswith("["):
        return [parse_json(line, number) for number, line in enumerate(text.split("\n")) if line.strip()]
    return parse_json(text)


def parse_json(text: str, lines_before: int = 0) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_twins, strict=False)
    except json.JSONDecodeError as error:
        cause = _usual_cause(text[: error.pos], text[error.pos :]) or error.msg
        if cause == "Extra data":
            cause = "several objects go in a list, or one a line in a .jsonl file"
        raise ValueError(f"line {error.lineno + lines_before}, column {error.colno}: not JSON ({cause})") from None


def _usual_cause(before: str, after: str) -> str | None:
    if after.startswith(("//", "/*", "#")):
        return "it has no comments; YAML does"
    if after.startswith("```"):
        return "take away the Markdown fence"
    if after.startswith(("'", "“", "”")):
        return "it needs straight double quotes"
    return "a comma too many before it" if after.startswith(("]", "}")) and before.rstrip().endswith(",") else None


def _without_twins(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"the key {next(key for key in keys if keys.count(key) > 1)!r} is given twice in one object")
    return members


def _parse_yaml(text: str) -> Any:
    import yaml

    from tracegrade_scorers.suite.yaml_loader import PlainLoader

    try:
        documents = [document for document in yaml.load_all(text, PlainLoader) if document is not None]
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        line = text.split("\n")[mark.line : mark.line + 1] if mark else []
        cause = _usual_yaml_cause("".join(line), text) or str(getattr(error, "problem", error))
        raise ValueError(f"{place}not YAML ({cause})") from None
    return documents[0] if len(documents) == 1 else documents


def _usual_yaml_cause(line: str, text: str) -> str | None:
    if line.startswith("```"):
        return "take away the Markdown fence"
    if line.lstrip(" ").startswith("\t"):
        return "indent with spaces, not tabs"
    return "a key's colon is followed by a no-break space" if ":\u00a0" in text else None


def composed(value: Any) -> Any:
    """With all text in NFC. Raises ValueError, or RecursionError if it is too deep."""
    return _composed(value, 0, iter(range(MAX_VALUES)))


def _composed(value: Any, depth: int, allowance: Iterator[int], key: str = "") -> Any:
    """The allowance stops YAML aliases that expand exponentially."""
    if depth > MAX_DEPTH:
        raise RecursionError
    if next(allowance, None) is None:
        raise ValueError(f"it holds more than {MAX_VALUES:,} values")
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{key and key + ': '}{value} is not a number that a suite can hold")
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.encode(errors="replace").decode())
    if isinstance(value, list):
        return [_composed(item, depth + 1, allowance, key) for item in value]
    if isinstance(value, dict):
        return {
            _composed(str(name), 0, allowance): _composed(item, depth + 1, allowance, str(name))
            for name, item in value.items()
        }
    return value


def faults_of(error: ValidationError, place: str) -> Iterator[str]:
    for fault in error.errors():
        if fault["type"] == "extra_forbidden":
            cause = _unknown_key(str(fault["loc"][-1]), "tools" in fault["loc"][:-1])
        else:
            cause = cause_of(fault)
        yield ": ".join(filter(None, (place, field_of(fault), cause)))


def _unknown_key(key: str, in_stub: bool) -> str:
    if in_stub:
        return 'a stub is {"result": ...} or {"error": "..."}, with optional "arguments"'
    plain = plain_key(key)
    if plain in _KEYS:
        return "this key does not belong here"
    close = difflib.get_close_matches(plain, _KEYS, n=1)
    return f"unknown key. Did you mean '{_KEYS[close[0]]}'?" if close else "unknown key"


def refuse(faults: list[str]) -> None:
    if len(faults) == 1:
        raise TracegradeError(faults[0])
    if faults:
        raise TracegradeError("\n  ".join([f"the suite has {len(faults)} faults:", *faults]))
