"""The event loop on which an async agent's runs take turns, and what happens when one of them blocks it."""

import asyncio
import threading
import time
from collections.abc import Coroutine
from contextlib import suppress
from contextvars import ContextVar
from queue import Empty, SimpleQueue
from typing import Any
from weakref import WeakKeyDictionary

from tracegrade_scorers.replay.agents.base import Disturbed

_SLICE_SECONDS = 0.05
_owner: ContextVar[object] = ContextVar("tracegrade.loop_owner", default=None)


class AgentLoops:
    """All runs share one loop, because async clients bind to the loop that first uses them.

    While one run blocks it, the others' timers are paused. If that run's time is up first, the loop is given up: the
    other runs on it are played again, and the blocking case has a loop to itself from then on.
    """

    def __init__(self) -> None:
        self._shared: _Loop | None = None
        self._blocking_cases: set[str] = set()
        self._lock = threading.Lock()

    def run(self, work: Coroutine[Any, Any, str], case: str, seconds: float) -> str | None:
        """None if it did not finish in time."""
        with self._lock:
            if is_alone := case in self._blocking_cases:
                loop = _Loop()
            else:
                loop = self._shared = _Loop() if self._shared is None or self._shared.is_given_up else self._shared
        try:
            answer = loop.run(work, seconds)
            if answer is None and loop.is_given_up:
                self._blocking_cases.add(case)
            return answer
        finally:
            if is_alone:
                loop.give_up()

    def close(self) -> None:
        if self._shared:
            self._shared.give_up()


class _Loop:
    def __init__(self) -> None:
        self.is_given_up = False
        self._owners: WeakKeyDictionary[asyncio.Future[Any], object] = WeakKeyDictionary()
        self._loop = asyncio.new_event_loop()
        self._loop.set_task_factory(self._owned_task)
        threading.Thread(target=self._serve, name="tracegrade-loop", daemon=True).start()

    def run(self, work: Coroutine[Any, Any, str], seconds: float) -> str | None:
        finished: SimpleQueue[asyncio.Task[str]] = SimpleQueue()
        started: list[asyncio.Task[str]] = []

        def start() -> None:
            _owner.set(finished)
            started.append(self._loop.create_task(work))
            started[0].add_done_callback(finished.put)

        self._call(start)
        while seconds > 0:
            began = time.monotonic()
            task = None
            with suppress(Empty):
                task = finished.get(timeout=min(seconds, _SLICE_SECONDS))
            if task and not (task.cancelled() and self.is_given_up):
                return task.result()
            if self.is_given_up:
                raise Disturbed
            if self._running_owner() in (None, finished):
                seconds -= time.monotonic() - began
        answers = threading.Event()
        self._call(lambda: started[0].cancel())
        self._call(answers.set)
        if not answers.wait(_SLICE_SECONDS * 2) and self._running_owner() in (None, finished):
            self.give_up()
        return None

    def give_up(self) -> None:
        """Its tasks are cancelled as soon as it runs again."""
        self.is_given_up = True
        self._call(self._wind_down)

    def _call(self, callback: Any) -> None:
        with suppress(RuntimeError):  # it is closed already
            self._loop.call_soon_threadsafe(callback)

    def _running_owner(self) -> object:
        task = asyncio.current_task(self._loop)
        return self._owners.get(task) if task else None

    def _owned_task(self, loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> asyncio.Task[Any]:
        task = asyncio.Task(work, loop=loop, **options)
        self._owners[task] = _owner.get()
        return task

    def _wind_down(self) -> None:
        for task in asyncio.all_tasks(self._loop):
            task.cancel()
        self._loop.call_later(_SLICE_SECONDS, self._loop.stop)

    def _serve(self) -> None:
        while True:
            with suppress(SystemExit):  # an agent's sys.exit fails its own run only
                self._loop.run_forever()
                return self._loop.close()
