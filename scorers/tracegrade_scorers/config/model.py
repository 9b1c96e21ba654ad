"""The config file's contents."""

import re
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, model_validator

from tracegrade_scorers.config.alerts import Alerts
from tracegrade_scorers.config.collector import CollectorConfig
from tracegrade_scorers.config.judge import JudgeConfig
from tracegrade_scorers.config.scoring import GOLDEN_PATH, Rule, ScorerEntry, Selection, listed
from tracegrade_scorers.config.section import Section


class Price(Section):
    """USD per million tokens. A missing cache price is the input price."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached_input: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class FailureSigns(Section):
    """What a failed result looks like where nothing says that the call succeeded."""

    prefixes: Annotated[tuple[str, ...], BeforeValidator(listed)] = ("Error",)
    keys: Annotated[tuple[str, ...], BeforeValidator(listed)] = ("error",)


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
    rules: Annotated[tuple[Rule, ...], BeforeValidator(listed)] = ()
    scorers: Annotated[tuple[ScorerEntry, ...], BeforeValidator(listed)] = ()
    suite: Selection = Selection()
    alerts: Alerts | None = None

    @model_validator(mode="after")
    def _scores_can_be_given(self) -> Self:
        names = [GOLDEN_PATH, *(rule.name for rule in self.rules), *(one.name for one in self.scorers if one.name)]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"the name '{twice}' is taken: each rule and scorer needs its own")
        if self.judge is None and any(one.judge for one in self.scorers):
            raise ValueError('a scorer asks for a judge, but none is configured. Add [judge] model = "..."')
        return self
