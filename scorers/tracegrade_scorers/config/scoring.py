"""`[[rules]]`, `[[scorers]]` and `[suite]`: what is scored without a reference, and on which runs."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StringConstraints,
    ValidationInfo,
    model_validator,
)

from tracegrade._shared.caseless import caseless
from tracegrade._shared.config_file import function_spec
from tracegrade_scorers.config.fields import Amount, Count, Keyword, listed
from tracegrade_scorers.config.ready_criteria import ready_name
from tracegrade_scorers.config.section import Section
from tracegrade_scorers.model.signal import SignalChoice

GOLDEN_PATH = "golden_path"  # the live suite's score


def _some(names: tuple[str, ...]) -> tuple[str, ...]:
    if not names:
        raise ValueError("is empty. Name at least one, or leave the key out")
    return names


def _beside_the_config(spec: str, info: ValidationInfo) -> str:
    return function_spec(spec, (info.context or {}).get("folder", Path.cwd()))


Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
Names = Annotated[tuple[Name, ...], BeforeValidator(listed), AfterValidator(_some)]
FunctionSpec = Annotated[Name, AfterValidator(_beside_the_config)]
Signals = Annotated[tuple[Annotated[SignalChoice, Keyword()], ...], BeforeValidator(listed)]
Level = Annotated[Literal["run", "task"], Keyword()]


class Scope(Section):
    """A run is in scope if each key that is given names its value."""

    service: Names = ()
    """Apply only to these services."""
    agent: Names = ()
    """Apply only to these agents."""
    tenant: Names = ()
    """Apply only to these tenants."""
    environment: Names = ()
    """Apply only to these environments."""

    @property
    def names(self) -> dict[str, tuple[str, ...]]:
        return {key: given for key in Scope.model_fields if (given := getattr(self, key))}


class Selection(Scope):
    rate: Annotated[Amount, Field(le=1)] = 1
    """Apply to only this share of the sampled runs. They are chosen by a hash, with whole conversations kept
    together."""
    tool: Names = ()
    """Apply only where one of these tools was called."""
    signal: Signals = ()
    """Apply only where one of these signals was found, or `any`. A judge then costs money only on suspect runs."""


class Rule(Selection):
    name: Name
    """The name of the rule's score. Each rule and scorer needs its own."""
    level: Level = "task"
    """Whether the rule checks a whole conversation (`task`), or each turn by itself (`run`)."""
    grave: bool = False
    """Raise an alert at the first breach. A grave rule must see every run, so it takes no `rate`."""
    before: Names = ()
    """Two or more tools, in the order that is required. Each may be called only after the one before it has succeeded
    in an earlier model reply."""
    forbidden: Names = ()
    """These tools must not be called. A call that fails counts too."""
    once: Names = ()
    """Each of these tools may succeed only once."""
    no_loops: bool = False
    """The agent must not loop."""
    forbidden_signals: Signals = ()
    """None of these signals may be found, or `any`. Where one could not be checked, the rule gives no verdict."""
    max_steps: Count | None = None
    """The most model calls and tool calls, counted together."""
    max_retries: Count | None = None
    """The most retries."""
    max_cost: Amount | None = None
    """The highest cost, in USD."""
    max_cost_ratio: Annotated[Amount, Field(ge=1)] | None = None
    """The highest ratio of the cost to the ideal cost."""
    max_duration_ms: Amount | None = None
    """The longest duration, in milliseconds."""

    @model_validator(mode="after")
    def _can_be_breached(self) -> Self:
        limits = (self.max_steps, self.max_retries, self.max_cost, self.max_cost_ratio, self.max_duration_ms)
        if not (
            self.before
            or self.forbidden
            or self.once
            or self.no_loops
            or self.forbidden_signals
            or set(limits) != {None}
        ):
            raise ValueError(
                "it checks nothing: add before, forbidden, once, no_loops, forbidden_signals or a max_ limit"
            )
        if self.before and len(set(map(caseless, self.before))) < max(2, len(self.before)):
            raise ValueError('before takes two or more different tools in their order, as in ["check", "refund"]')
        if self.grave and self.rate < 1:
            raise ValueError("a grave rule must see every run, so it takes no rate")
        return self


class ScorerEntry(Selection):
    """The user's function, or a criterion for the judge."""

    name: Name | None = None
    """The name of the score. A function and a ready criterion have their own by default. Any other judge needs one."""
    level: Level = "run"
    """Whether the scorer sees each turn by itself (`run`), or a whole conversation (`task`). For a ready criterion
    the default is `task`."""
    use: FunctionSpec | None = None
    """A scorer function, as `module:name` or `file.py:name`. A file's path is relative to the config file."""
    timeout: Annotated[Amount, Field(gt=0, le=600)] = 10
    """How long the function may take for one run, in seconds, up to 600. A judge's timeout goes under `[judge]`."""
    judge: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)] | None = None
    """A criterion for the judge to check: your own words, or `task_done`, `grounded` or `followed_instructions`."""
    max_cost_per_day: Amount | None = None
    """The most that this judge may spend in one UTC day, in USD. A judge needs one."""

    @model_validator(mode="before")
    @classmethod
    def _ready_defaults(cls, given: Any) -> Any:
        """One turn alone shows neither all that was asked nor what the earlier tools returned."""
        keys = {str(key).lower(): value for key, value in given.items()} if isinstance(given, dict) else {}
        name = ready_name(str(keys.get("judge")))
        if name is None:
            return given
        return {key: value for key, value in (("name", name), ("level", "task")) if key not in keys} | given

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.use is None) == (self.judge is None):
            raise ValueError('give either use = "file.py:function" or judge = "a criterion"')
        if self.judge and (self.name is None or self.max_cost_per_day is None):
            raise ValueError("a judge needs a name and a max_cost_per_day")
        if self.judge and "timeout" in self.model_fields_set:
            raise ValueError("a judge's timeout goes under [judge]")
        if self.use and self.max_cost_per_day is not None:
            raise ValueError("max_cost_per_day is for judges only")
        return self
