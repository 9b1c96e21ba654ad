"""The config file's contents. `make docs` makes the manual's reference from the docstring below each key."""

import re
from functools import cached_property
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from tracegrade._shared.caseless import caseless
from tracegrade._shared.failure_signs import DEFAULT_KEYS, DEFAULT_PREFIXES, Sign, signs_of
from tracegrade_scorers.config.alerts import Alerts
from tracegrade_scorers.config.cassettes import CassettesConfig
from tracegrade_scorers.config.collector import CollectorConfig
from tracegrade_scorers.config.fields import listed
from tracegrade_scorers.config.judge import JudgeConfig
from tracegrade_scorers.config.prices import Discounts, Price
from tracegrade_scorers.config.scoring import GOLDEN_PATH, FunctionSpec, Rule, ScorerEntry, Selection
from tracegrade_scorers.config.section import Section
from tracegrade_scorers.config.signals import SignalPhrases


class FailureSigns(Section):
    prefixes: Annotated[tuple[str, ...], BeforeValidator(listed)] = DEFAULT_PREFIXES
    """A result that begins with one of these texts has failed."""
    keys: Annotated[tuple[str, ...], BeforeValidator(listed)] = DEFAULT_KEYS
    """A result that is an object has failed if one of these keys is present and not empty. In the form
    `key=value`, it has failed if the key has that value."""

    @property
    def signs(self) -> tuple[Sign, ...]:
        return signs_of(self.prefixes, self.keys)


class ToolFacts(Section):
    side_effects: bool = False
    """The tool changes something, so it does not run in a replay. Signals also guess this from a name such as
    `cancel_order`; set it to `false` where that guess is wrong."""
    repeatable: bool = False
    """Calling the tool again never counts as redundant. Use this for tools that poll."""
    handover: bool = False
    """The tool passes the task to a person, so a successful call counts as a human intervention."""
    failure_pattern: re.Pattern[str] | None = None
    """A result that matches this pattern has failed, whatever its span says."""
    function: FunctionSpec | None = None
    """The plain function that is this tool, as `module:name` or `file.py:name`. It is then traced, stubbed and withheld
    as if it had the `@tracegrade.tool` decorator, with no edit to the agent."""
    structured_output: bool = False
    """The model gives its answer by asking for this tool, and nothing runs. Strict tools then let the request pass."""

    @property
    def signs(self) -> tuple[Sign, ...]:
        return signs_of(patterns=(self.failure_pattern.pattern,)) if self.failure_pattern else ()


_NO_FACTS = ToolFacts()


class Config(Section):
    prices: dict[str, Price] = Field(default_factory=dict)
    """Your own prices for a model, in USD per million tokens. A price that you leave out stays the list's. Put a
    name that contains a dot in quotes, as in `[prices."gpt-4.1"]`."""
    discounts: Discounts = Field(default_factory=dict)
    """The share that a provider takes off its list prices for you, such as `openai = 0.15`. The names are those of
    genai-prices: `anthropic`, `aws`, `azure`, `google` and so on."""
    tools: dict[str, ToolFacts] = Field(default_factory=dict)
    """Facts about one of your tools. The first three can also be given to the `@tracegrade.tool` decorator."""
    failure: FailureSigns = FailureSigns()
    """How to recognize a failed tool call by its result, when nothing in its span says that it succeeded."""
    signals: SignalPhrases = SignalPhrases()
    """Phrases of your own for the signals that read prose, beside the English and Spanish ones. Letter case and
    accents do not matter."""
    judge: JudgeConfig | None = None
    """The model that judges answers and plays simulated users."""
    cassettes: CassettesConfig = CassettesConfig()
    """How `tracegrade eval --cassettes` finds the recording for a request."""
    collector: CollectorConfig = CollectorConfig()
    """Settings that only `tracegrade serve` reads."""
    rules: Annotated[tuple[Rule, ...], BeforeValidator(listed)] = ()
    """Checks that need no expected answer. Each rule gives one score, which fails if any of the rule's checks fails."""
    scorers: Annotated[tuple[ScorerEntry, ...], BeforeValidator(listed)] = ()
    """Your own scorer functions, and criteria for the judge. Each entry has either `use` or `judge`."""
    suite: Selection = Selection()
    """Which live runs `tracegrade serve --suite` compares with the golden suite."""
    alerts: Alerts | None = None
    """When the collector raises alerts, and where it sends them. `service`, `agent`, `tenant` and `environment` choose
    the runs that are checked for drift. A service that is named here is also watched for silence before it has sent
    anything."""

    def facts_of(self, tool: str) -> ToolFacts:
        """Whatever the letter case of the name."""
        return self._facts_by_name.get(caseless(tool), _NO_FACTS) if self.tools else _NO_FACTS

    @cached_property
    def _facts_by_name(self) -> dict[str, ToolFacts]:
        """Two entries that differ only in letter case are about one tool, and both count."""
        merged: dict[str, ToolFacts] = {}
        for name, facts in self.tools.items():
            earlier = merged.get(caseless(name), _NO_FACTS)
            stated = {key: getattr(facts, key) or getattr(earlier, key) for key in facts.model_fields_set}
            merged[caseless(name)] = earlier.model_copy(update=stated)
        return merged

    @model_validator(mode="after")
    def _scores_can_be_given(self) -> Self:
        names = [GOLDEN_PATH, *(rule.name for rule in self.rules), *(one.name for one in self.scorers if one.name)]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"the name '{twice}' is taken: each rule and scorer needs its own")
        if self.judge is None and any(one.judge for one in self.scorers):
            raise ValueError('a scorer asks for a judge, but none is configured. Add [judge] model = "..."')
        return self
