"""What every part of the config file has in common."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """An unknown key is an error, so that a misspelt one cannot be ignored in silence."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
