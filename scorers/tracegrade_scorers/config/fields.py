"""Kinds of value that both the config and a suite take, as people write them."""

from dataclasses import dataclass
from typing import Annotated, Any, get_args

from pydantic import BeforeValidator, Field, GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

from tracegrade._shared.config_file import plain_key


def listed(value: object) -> object:
    """One item may stand for a list of one."""
    return [value] if isinstance(value, str | dict) else value


def no_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


@dataclass(frozen=True)
class Keyword:
    """Annotates a `Literal`, whose words may then be spelled as freely as keys."""

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        words = {plain_key(word): word for word in get_args(source)}
        return core_schema.no_info_before_validator_function(
            lambda value: words.get(plain_key(value), value) if isinstance(value, str) else value, handler(source)
        )


Amount = Annotated[float, Field(ge=0), BeforeValidator(no_boolean)]
Count = Annotated[int, Field(ge=0), BeforeValidator(no_boolean)]
