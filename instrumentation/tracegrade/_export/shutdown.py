"""Sends what is left when the process ends: normally, on SIGTERM, or as a multiprocessing worker."""

import atexit
import math
import multiprocessing.util
import os
import signal
import threading
import traceback
from collections.abc import Callable
from types import FrameType

from opentelemetry.sdk import trace as sdk_trace

from tracegrade._adapters.wire.call import end_open_calls
from tracegrade._export import sender
from tracegrade._tracing import implicit_runs
from tracegrade._tracing.agent_runs import running_agents
from tracegrade._tracing.error_guard import suppress_internal_errors

_SIGNAL_WAIT_SECONDS = 1.5
_SIGNAL_SECONDS = 3  # the rest is for writing the spool
_MAX_POSTPONEMENTS = 20
_LOCKING_MODULES = (sender.__name__, implicit_runs.__name__, sdk_trace.__name__)


class Terminated(Exception):
    """Recorded on a run that the end of the process cut short."""


def install(deliver: Callable[[float], None]) -> None:
    """`deliver` is told how many seconds it may wait for the collector."""

    def leave(cause: BaseException | None = None) -> None:
        with suppress_internal_errors:
            end_open_calls()
            implicit_runs.close_waiting(idle_only=False)
            for run in list(running_agents):
                # A stream that its reader left has not failed.
                run.finish(error=cause or (None if run.items else Terminated("the process ended during the run")))
        deliver(_SIGNAL_WAIT_SECONDS if cause else math.inf)

    postponements = iter(range(_MAX_POSTPONEMENTS))

    def on_sigterm(number: int, frame: FrameType | None) -> None:
        if _may_hold_a_lock(frame) and next(postponements, None) is not None:
            again = threading.Timer(0.005, os.kill, (os.getpid(), number))
            again.daemon = True
            again.start()
            return
        # On another thread, so that no lock held by the interrupted code can keep the process alive.
        try:
            leaving = threading.Thread(target=leave, args=(Terminated("SIGTERM"),), daemon=True)
            leaving.start()
            leaving.join(_SIGNAL_SECONDS)
        finally:
            signal.signal(number, signal.SIG_DFL)
            os.kill(os.getpid(), number)
            # The first process of a container is not ended by a signal that it does not handle.
            os._exit(128 + number)

    def at_worker_exit(_: object = None) -> None:
        # Workers end with os._exit, which skips atexit.
        multiprocessing.util.Finalize(None, leave, exitpriority=0)

    atexit.register(leave)
    multiprocessing.util.register_after_fork(Terminated, at_worker_exit)
    if multiprocessing.parent_process():
        at_worker_exit()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=running_agents.clear)
    # A program with a handler of its own decides for itself when to exit, and then atexit runs.
    if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, on_sigterm)


def _may_hold_a_lock(frame: FrameType | None) -> bool:
    return any(each.f_globals.get("__name__") in _LOCKING_MODULES for each, _ in traceback.walk_stack(frame))
