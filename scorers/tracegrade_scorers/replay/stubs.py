"""Answers the doors for one replayed run: whether a tool runs, a stub answers, or the call is refused."""

import copy
import json
import random
import threading
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_jsonable_python

from tracegrade._shared.caseless import caseless
from tracegrade._shared.errors import LimitExceeded, TracegradeError
from tracegrade._shared.interception import Stubbed, StubbedError, ToolRefused
from tracegrade._shared.protection import Protection
from tracegrade_scorers.checks.matching_values import arguments_fit
from tracegrade_scorers.config.model import Config
from tracegrade_scorers.grading.pending import actions_of
from tracegrade_scorers.model.run import Action, Run
from tracegrade_scorers.replay.budget import Budget
from tracegrade_scorers.replay.models import Models, RunModels
from tracegrade_scorers.suite.model import Stub, Stubs, Task

INJECTED_FAULT = "injected fault: the tool is unavailable for a moment"


@dataclass(frozen=True)
class StubPolicy:
    shared: Stubs = field(default_factory=dict)
    side_effect_tools: frozenset[str] = frozenset()  # caseless
    structured_outputs: frozenset[str] = frozenset()  # caseless
    allow_side_effects: bool = False
    strict: bool = False
    fault_rate: float = 0.0
    seed: int = 0
    offline: bool = False

    def protection(self, tasks: Iterable[Task]) -> Protection:
        """What must not really run in any of these tasks."""
        tasks = list(tasks)
        stubbed = {caseless(tool) for stubs in (self.shared, *(task.tools for task in tasks)) for tool in stubs}
        names = frozenset() if self.allow_side_effects else self.side_effect_tools | stubbed
        strict = self.strict or any(task.strict_tools for task in tasks)
        return Protection(names, not self.allow_side_effects, strict, self.structured_outputs, self.offline)


class RunStubs:
    """One run's place in each sequence of stubs. It lasts over all the turns of a scenario."""

    def __init__(
        self,
        policy: StubPolicy,
        task: Task,
        iteration: int,
        budget: Budget | None = None,
        models: RunModels | None = None,
    ) -> None:
        self.models = models or Models(Config()).for_run(task, iteration)
        self.protection = policy.protection([task])
        self.refusals: list[str] = []
        self.faults = 0
        self.allowed: Counter[str] = Counter()  # the calls that it let run
        self.asked: set[str] = set()  # caseless
        self.stop_reason: str | None = None
        self.is_over_budget = False
        self._policy = policy
        self.task = task
        self._iteration = iteration
        self._budget = budget
        self._used: Counter[object] = Counter()
        self._lock = threading.Lock()

    @property
    def needs_asking(self) -> bool:
        """Whether another process must ask about its calls, or can simply refuse side effects."""
        return bool(
            self.protection != Protection() or self._policy.fault_rate or self._budget or self.models.needs_asking
        )

    def tool_call(self, tool: str, arguments: Mapping[str, object], side_effects: bool, nested: bool) -> Stubbed | None:
        policy = self._policy
        with self._lock:
            self.asked.add(caseless(tool))
            if policy.fault_rate and not nested and self._draws_fault(tool):
                self.faults += 1
                raise StubbedError(INJECTED_FAULT)
            stub = None
            if not nested:
                stub = self._next(self.task.tools, tool, arguments) or self._next(policy.shared, tool, arguments)
            if stub is None and not self.protection.covers(tool, side_effects):
                self.allowed[tool] += not nested
                return None
            if nested and self.allowed[tool]:
                self.allowed[tool] -= 1
        if stub is None:
            self.refusals.append(refusal := self._refusal(tool, arguments, side_effects))
            raise ToolRefused(refusal)
        if stub.error is not None:
            raise StubbedError(stub.error)
        return Stubbed(copy.deepcopy(stub.result))

    def protected(self, tools: Collection[str], or_stubbed: bool = False) -> list[str]:
        """Those with a stub come first, for a tool that goes by several names."""
        found = [tool for tool in tools if self.protection.covers(tool) or (or_stubbed and self.has_stub(tool))]
        return sorted(found, key=lambda tool: not self.has_stub(tool))

    def stop(self, reason: str) -> None:
        self.stop_reason = self.stop_reason or reason

    def allow_model_call(self) -> None:
        try:
            if self._budget:
                self._budget.allow_call(self)
        except LimitExceeded:
            self.is_over_budget = True
            raise

    def charge(self, model_call: Mapping[str, Any]) -> None:
        self.models.charge(model_call)
        if self._budget:
            self._budget.charge(self, model_call)

    def close(self) -> None:
        if self._budget:
            self._budget.forget(self)

    def unasked(self, actions: Sequence[Action]) -> list[Action]:
        """The calls that really ran without asking. A protected one, even if it then failed, ends the replay."""
        unasked = [one for one in actions if one.ran and not one.steers and caseless(one.tool) not in self.asked]
        for action in unasked:
            if self.protection.covers(action.tool, action.side_effects):
                fact = "has side effects" if action.side_effects else "must not really run in this replay"
                raise TracegradeError(
                    f"{action.tool} {fact} and seems to have run for real, so the replay was stopped. A tool can only "
                    f'be held back if it is wrapped: add function = "MODULE:NAME" under [tools.{action.tool}] in '
                    "tracegrade.toml, or use tracegrade.tool. To go on without that, pass --allow-side-effects."
                )
        return unasked

    def real_calls(self, runs: Sequence[Run]) -> Counter[str]:
        """The calls that it let run, and those that ran without asking.

        A tool with no span shows its outcome only in the next model request, and looks pending if that is refused.
        """
        was_stopped = any(run.limit_reached for run in runs)

        def may_have_run(action: Action) -> bool:
            if action.span_id or self.protection.covers(action.tool, action.side_effects):
                return action.ran  # a reply that asks for an unwrapped protected tool never reaches the agent
            return action.ok is not None or was_stopped

        unasked = (one for one in actions_of(runs) if caseless(one.tool) not in self.asked)
        return self.allowed + Counter(one.tool for one in unasked if may_have_run(one))

    def has_stub(self, tool: str) -> bool:
        return any(caseless(name) == caseless(tool) for name in (*self.task.tools, *self._policy.shared))

    def _refusal(self, tool: str, arguments: Mapping[str, object], side_effects: bool) -> str:
        unsafe = (side_effects or caseless(tool) in self._policy.side_effect_tools) and self.protection.marked
        lack = "no stub for these arguments" if self.has_stub(tool) and not unsafe else "no stub"
        needed = json.dumps({tool: {"arguments": _plain(arguments), "result": "..."}}, ensure_ascii=False)
        return f'{tool} has {"side effects and " * unsafe}{lack}, so it was not run. Add "tools": {needed}'

    def _draws_fault(self, tool: str) -> bool:
        """Seeded by the call itself, so that neither concurrency nor other tools' calls change the draw."""
        self._used[tool] += 1
        draw = random.Random(f"{self._policy.seed}/{self.task.id}/{self._iteration}/{tool}/{self._used[tool]}")
        return draw.random() < self._policy.fault_rate

    def _next(self, stubs: Stubs, tool: str, arguments: Mapping[str, object]) -> Stub | None:
        listed = next((listed for name, listed in stubs.items() if caseless(name) == caseless(tool)), None)
        if not listed:
            return None
        fitting = [stub for stub in listed if not stub.arguments or arguments_fit(stub.arguments, _plain(arguments))]
        if not fitting:
            return None
        closest = max(fitting, key=lambda stub: len(stub.arguments or ()))
        sequence = [stub for stub in fitting if (stub.arguments or None) == (closest.arguments or None)]
        self._used[id(closest)] += 1
        return sequence[min(self._used[id(closest)], len(sequence)) - 1]


def _plain(arguments: Mapping[str, object]) -> Any:
    return to_jsonable_python(dict(arguments), fallback=str, bytes_mode="base64")
