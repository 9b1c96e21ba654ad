"""A suite's `hooks.py`: set-up, tear-down, and scorers of its own."""

import asyncio
import inspect
from functools import partial
from pathlib import Path

from opentelemetry import baggage, context, trace

from tracegrade._shared import interception
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.protection import Protection
from tracegrade_scorers.checks.custom import Scorer
from tracegrade_scorers.checks.user_code import load_module
from tracegrade_scorers.replay.agents.base import TRACE_STATE
from tracegrade_scorers.replay.ids import new_id
from tracegrade_scorers.time_limit import TimeLimiter

_LONGEST_SECONDS = 600
_OUTSIDE_ANY_RUN = trace.NonRecordingSpan(trace.SpanContext(1, 1, True, None, trace.TraceState([TRACE_STATE])))


class Hooks:
    """`setup()`, `teardown()`, `before_run(case, session_id)` and `after_run(case, session_id)`, all optional."""

    def __init__(self, file: Path | None, limiter: TimeLimiter) -> None:
        self._file = file
        self._limiter = limiter
        self._members = vars(load_module(str(file))) if file else {}
        self.scorers = [member for member in self._members.values() if isinstance(member, Scorer)]

    def call(self, name: str, *arguments: object) -> None:
        if name in self._members:
            try:
                self._limiter.call(partial(self._call, name, arguments), _LONGEST_SECONDS)
            except (Exception, SystemExit) as error:
                raise TracegradeError(f"{self._file}: {name} failed: {type(error).__name__}: {error}") from error

    def _call(self, name: str, arguments: tuple[object, ...]) -> None:
        """A hook may call real tools, to prepare data: that is intended, and is not part of any run."""
        hook = self._members[name]
        run = new_id(32)
        interception.local_runs[run] = interception.Unattended(Protection(marked=False))
        context.attach(trace.set_span_in_context(_OUTSIDE_ANY_RUN, baggage.set_baggage(interception.RUN_KEY, run)))
        try:
            result = hook(*arguments[: len(inspect.signature(hook).parameters)])
            if inspect.iscoroutine(result):
                asyncio.run(result)
        finally:
            del interception.local_runs[run]
