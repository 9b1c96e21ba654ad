"""Says which parameter of an address is wrong, so that a page can offer to drop it."""

from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

from fastapi import HTTPException

_PROBLEMS = {
    "literal_error": "it can be {expected}",
    "bool_parsing": "it can be true or false",
    "int_parsing": "it must be a whole number",
    "float_parsing": "it must be a number",
    "greater_than_equal": "it must be at least {ge:,}",
    "less_than_equal": "it must be at most {le:,}",
    "string_too_long": "it can have {max_length:,} characters at most",
}


class WrongValue(TypedDict):
    name: str
    value: str
    problem: str


class BadParameter(HTTPException):
    def __init__(self, name: str, value: str, problem: str, status: int = 400) -> None:
        super().__init__(status, f"{name}: {problem}")
        self.wrong = WrongValue(name=name, value=value, problem=problem)


def wrong_values(faults: Iterable[Mapping[str, Any]]) -> list[WrongValue]:
    """Those of pydantic's faults that are about a value in the query."""
    return [
        WrongValue(name=fault["loc"][1], value=fault["input"], problem=_problem(fault))
        for fault in faults
        if fault["loc"][0] == "query" and isinstance(fault["input"], str)
    ]


def _problem(fault: Mapping[str, Any]) -> str:
    wording = _PROBLEMS.get(fault["type"])
    return wording.format(**fault.get("ctx", {})).replace("'", "") if wording else str(fault["msg"])
