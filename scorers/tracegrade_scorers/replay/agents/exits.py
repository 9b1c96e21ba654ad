"""An agent in this process must not be able to end the gate, least of all with exit code 0."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

_SAME_SIGNAL_SECONDS = 0.5


@contextmanager
def surviving_exits() -> Iterator[None]:
    """Inside the block, `os._exit` ends only the run that calls it. A forked worker still ends itself with it."""
    real_exit, own_process, is_active = os._exit, os.getpid(), True

    def exit_run(status: int) -> NoReturn:
        if is_active and os.getpid() == own_process:
            raise SystemExit(f"the agent called os._exit({status})")
        real_exit(status)

    os._exit = exit_run
    try:
        yield
    finally:
        os._exit, is_active = real_exit, False


def supervise() -> Callable[[int], None]:
    """Continue in a child process, and return the function with which it gives its exit code.

    The parent exits with that code. If the child ends without giving one (native code called `exit`, or the agent
    replaced the process), it exits with 2. Either signal to the parent interrupts the child as Ctrl-C would.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a cancelled CI job still gets its report
    if not hasattr(os, "fork"):
        return lambda code: None
    parents_end, childs_end = socket.socketpair()
    if child := os.fork():
        childs_end.close()
        os._exit(_exit_code_of(child, parents_end))
    parents_end.close()
    _interrupt_once_for_each_signal()
    threading.Thread(target=_end_with_parent, args=(childs_end, os._exit), daemon=True).start()
    return lambda code: childs_end.sendall(bytes([code]))


def _exit_code_of(child: int, channel: socket.socket) -> int:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: os.kill(child, signal.SIGTERM))
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        return channel.recv(1, socket.MSG_DONTWAIT)[0]
    except (BlockingIOError, IndexError):
        ending = f"exit code {status}" if status >= 0 else signal.Signals(-status).name
        print(f"tracegrade: the replay's process ended ({ending}) before there was a verdict", file=sys.stderr)
        return 2


def _interrupt_once_for_each_signal() -> None:
    """A terminal signals both processes, and the parent passes its signal on."""
    last = float("-inf")

    def interrupt(*_: object) -> None:
        nonlocal last
        if time.monotonic() - last > _SAME_SIGNAL_SECONDS:
            last = time.monotonic()
            raise KeyboardInterrupt

    def restore() -> None:
        """A pool ends its workers with SIGTERM."""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, interrupt)
    os.register_at_fork(after_in_child=restore)


def _end_with_parent(channel: socket.socket, real_exit: Callable[[int], object]) -> None:
    channel.recv(1)
    real_exit(2)
