"""The user's own prices."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveInt, model_validator

from tracegrade_scorers.config.section import Section


def _as_share(discount: float) -> float:
    if not 0 <= discount <= 1:
        raise ValueError("a discount is a share from 0 to 1, such as 0.15 for 15%")
    return discount


def _in_lower_case(table: dict[str, float]) -> dict[str, float]:
    return {name.strip().lower(): value for name, value in table.items()}


Discount = Annotated[float, AfterValidator(_as_share)]
ByName = Annotated[dict[str, NonNegativeFloat], AfterValidator(_in_lower_case)]


class Price(Section):
    input: NonNegativeFloat | None = None
    """The price of input tokens."""
    output: NonNegativeFloat | None = None
    """The price of output tokens."""
    cached_input: NonNegativeFloat | None = None
    """The price of input tokens that are read from the cache. If you give `input`, that is the default."""
    cache_write: NonNegativeFloat | None = None
    """The price of input tokens that are written to the cache. If you give `input`, that is the default."""
    cache_write_1h: NonNegativeFloat | None = None
    """The price of input tokens that are written to the cache for an hour."""
    audio_input: NonNegativeFloat | None = None
    """The price of audio input tokens."""
    cached_audio_input: NonNegativeFloat | None = None
    """The price of audio input tokens that are read from the cache."""
    audio_output: NonNegativeFloat | None = None
    """The price of audio output tokens."""
    image_input: NonNegativeFloat | None = None
    """The price of image input tokens."""
    cached_image_input: NonNegativeFloat | None = None
    """The price of image input tokens that are read from the cache."""
    image_output: NonNegativeFloat | None = None
    """The price of image output tokens."""
    video_input: NonNegativeFloat | None = None
    """The price of video input tokens."""
    video_output: NonNegativeFloat | None = None
    """The price of video output tokens."""
    reasoning: NonNegativeFloat | None = None
    """The price of reasoning tokens, if it is not that of other output."""
    citation: NonNegativeFloat | None = None
    """The price of citation tokens."""
    per_thousand: ByName = Field(default_factory=dict)
    """USD for 1,000 of whatever else is billed, such as `{ web_search = 10, request = 5 }`. The cause of an unknown
    cost gives the name to use."""
    tiers: ByName = Field(default_factory=dict)
    """What a service tier, a speed or a region multiplies the token prices by, such as
    `{ priority = 2, flex = 0.5, fast = 2, us = 1.1 }`."""
    long_prompt_above: PositiveInt | None = None
    """A call with more input tokens than this is billed at the next two prices."""
    long_prompt_input: NonNegativeFloat | None = None
    """The price of input tokens in such a call. Your other input prices rise in proportion."""
    long_prompt_output: NonNegativeFloat | None = None
    """The price of output tokens in such a call. Your other output prices rise in proportion."""
    discount: Discount | None = None
    """The share that is taken off all of this model's prices, such as 0.15. It replaces one in `discounts`."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not self.model_fields_set:
            raise ValueError("it gives no price. Begin with input and output")
        long_prompt = self.long_prompt_above, self.long_prompt_input, self.long_prompt_output
        if long_prompt != (None, None, None) and (None in long_prompt or not (self.input and self.output)):
            raise ValueError("give all three long_prompt keys, and input and output too")
        return self


def _by_known_provider(discounts: dict[str, float]) -> dict[str, float]:
    """A misspelt name would silently give no discount."""
    if not discounts:
        return discounts
    from genai_prices.data_snapshot import get_snapshot

    known = [provider.id for provider in get_snapshot().providers]
    discounts = _in_lower_case(discounts)
    if unknown := next((name for name in discounts if name not in known), None):
        raise ValueError(f"there are no list prices of '{unknown}'. Known: {', '.join(known)}")
    return discounts


Discounts = Annotated[dict[str, Discount], AfterValidator(_by_known_provider)]
