"""`[judge]`: the model that judges answers and plays simulated users."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import HttpUrl, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from tracegrade_scorers.config.fields import Keyword
from tracegrade_scorers.config.section import Section


class JudgeConfig(Section):
    model: str
    """The model's name at the provider."""
    provider: Annotated[Literal["openai", "anthropic"], Keyword()] = "openai"
    """The protocol to use. `openai` works with any compatible endpoint."""
    base_url: HttpUrl | None = None
    """The endpoint, such as `http://127.0.0.1:8080/v1`. The default is `OPENAI_BASE_URL` or `ANTHROPIC_BASE_URL` if
    that is set, and otherwise the provider's own."""
    api_key_env: str | None = None
    """The environment variable that holds the API key. The default is `OPENAI_API_KEY` or `ANTHROPIC_API_KEY`."""
    max_cost: NonNegativeFloat | None = None
    """The most that the judge may spend in one eval, in USD. No call starts that could exceed it. The model must have a
    price."""
    max_tokens: PositiveInt = 400
    """The most tokens in one reply. A reasoning model's thinking counts too, so give it several thousand."""
    retries: NonNegativeInt = 3
    """How often to retry after a 429, a 5xx or a lost connection."""
    timeout: PositiveFloat = 60
    """How long to wait for a reply, in seconds."""
    cache: Path | Literal[False] = Path(".tracegrade-cache")
    """The folder in which verdicts are cached, or `false` for no cache."""
