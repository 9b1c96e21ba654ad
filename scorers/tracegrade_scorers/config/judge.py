"""`[judge]`: the model that judges answers and plays simulated users."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, HttpUrl, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from tracegrade_scorers.config.scoring import keyword
from tracegrade_scorers.config.section import Section


class JudgeConfig(Section):
    """`provider` names the protocol: "openai" is any compatible endpoint. The key is read from the environment."""

    model: str
    provider: Annotated[Literal["openai", "anthropic"], BeforeValidator(keyword)] = "openai"
    base_url: HttpUrl | None = None
    api_key_env: str | None = None
    max_cost: NonNegativeFloat | None = None
    max_tokens: PositiveInt = 400
    retries: NonNegativeInt = 3
    timeout: PositiveFloat = 60
    cache: Path | Literal[False] = Path(".tracegrade-cache")
