"""Decides, for each tool call of one replayed run, whether the tool runs, a stub answers, or the call is refused."""

import copy
import json
import random
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_jsonable_python

from tracegrade._shared.caseless import caseless
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.interception import Stubbed, StubbedError, ToolRefused
from tracegrade_scorers.checks.matching_values import arguments_fit
from tracegrade_scorers.model.run import Action
from tracegrade_scorers.suite.model import Stub, Stubs, Task

INJECTED_FAULT = "injected fault: the tool is unavailable for a moment"


@dataclass(frozen=True)
class StubPolicy:
    shared: Stubs = field(default_factory=dict)
    side_effect_tools: frozenset[str] = frozenset()  # caseless
    allow_side_effects: bool = False
    strict: bool = False
    fault_rate: float = 0.0
    seed: int = 0


class RunStubs:
    """One run's place in each sequence of stubs. It lasts over all the turns of a scenario."""

    def __init__(self, policy: StubPolicy, task: Task, iteration: int) -> None:
        self.refusals: list[str] = []
        self.faults = 0
        self._asked: set[str] = set()
        self._policy = policy
        self._task = task
        self._iteration = iteration
        self._used: Counter[object] = Counter()
        self._lock = threading.Lock()

    @property
    def needs_asking(self) -> bool:
        """Whether another process must ask about its calls, or can simply refuse side effects."""
        policy = self._policy
        return bool(self._task.tools or self._task.strict_tools or policy != StubPolicy(seed=policy.seed))

    def __call__(self, tool: str, arguments: Mapping[str, object], side_effects: bool) -> Stubbed | None:
        policy = self._policy
        with self._lock:
            self._asked.add(caseless(tool))
            if policy.fault_rate and self._draws_fault(tool):
                self.faults += 1
                raise StubbedError(INJECTED_FAULT)
            stub = self._next(self._task.tools, tool, arguments) or self._next(policy.shared, tool, arguments)
        if stub is not None:
            if stub.error is not None:
                raise StubbedError(stub.error)
            return Stubbed(copy.deepcopy(stub.result))
        unsafe = (side_effects or caseless(tool) in policy.side_effect_tools) and not policy.allow_side_effects
        if not (unsafe or policy.strict or self._task.strict_tools):
            return None
        needed = json.dumps({tool: {"arguments": _plain(arguments), "result": "..."}}, ensure_ascii=False)
        refusal = f'{tool} has {"side effects and " * unsafe}no stub, so it was not run. Add "tools": {needed}'
        self.refusals.append(refusal)
        raise ToolRefused(refusal)

    def bypassed_by(self, actions: Sequence[Action]) -> set[str]:
        """The tools that ran without asking, although they have a stub. One with side effects ends the replay."""
        unasked = [action for action in actions if action.ok and caseless(action.tool) not in self._asked]
        for action in unasked:
            if action.side_effects and not self._policy.allow_side_effects:
                raise TracegradeError(
                    f"{action.tool} has side effects and seems to have run for real, so the replay was stopped. Only a "
                    "tool that is wrapped with tracegrade.tool can be held back. To go on, pass --allow-side-effects."
                )
        stubbed = {caseless(tool) for tool in (*self._task.tools, *self._policy.shared)} if unasked else set()
        return {action.tool for action in unasked if caseless(action.tool) in stubbed}

    def _draws_fault(self, tool: str) -> bool:
        """Seeded by the call itself, so that neither concurrency nor other tools' calls change the draw."""
        self._used[tool] += 1
        draw = random.Random(f"{self._policy.seed}/{self._task.id}/{self._iteration}/{tool}/{self._used[tool]}")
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
