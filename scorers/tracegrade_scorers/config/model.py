"""The config file's contents."""

import re

from pydantic import Field, NonNegativeFloat

from tracegrade_scorers.config.collector import CollectorConfig
from tracegrade_scorers.config.judge import JudgeConfig
from tracegrade_scorers.config.section import Section


class Price(Section):
    """USD per million tokens. A missing cache price is the input price."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached_input: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class FailureSigns(Section):
    """What a failed result looks like where nothing says that the call succeeded."""

    prefixes: tuple[str, ...] = ("Error",)
    keys: tuple[str, ...] = ("error",)


class ToolFacts(Section):
    side_effects: bool = False
    repeatable: bool = False
    handover: bool = False
    failure_pattern: re.Pattern[str] | None = None


class Config(Section):
    prices: dict[str, Price] = Field(default_factory=dict)
    tools: dict[str, ToolFacts] = Field(default_factory=dict)
    failure: FailureSigns = FailureSigns()
    judge: JudgeConfig | None = None
    collector: CollectorConfig = CollectorConfig()
