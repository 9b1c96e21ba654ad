"""What every part of the config file has in common."""

import difflib
from functools import cache

from pydantic import BaseModel, ConfigDict, model_validator

from tracegrade._shared.config_file import plain_key


class Section(BaseModel):
    """Keys may be in any letter case. An unknown one is an error, so that a misspelling cannot go unnoticed."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _spell_keys(cls, data: object) -> object:
        if not isinstance(data, dict):
            return data
        known = _known_keys(cls)
        spelt = {}
        for key, value in data.items():
            name = known.get(plain_key(key))
            if name is None:
                close = difflib.get_close_matches(plain_key(key), known, n=1)
                advice = f"Did you mean '{known[close[0]]}'?" if close else f"Known: {', '.join(known.values())}."
                raise ValueError(f"unknown key '{key}'. {advice}")
            if name in spelt:
                raise ValueError(f"'{name}' is given twice")
            spelt[name] = value
        return spelt


@cache
def _known_keys(section: type[Section]) -> dict[str, str]:
    names = (field.alias or name for name, field in section.model_fields.items())
    return {plain_key(name): name for name in names}
