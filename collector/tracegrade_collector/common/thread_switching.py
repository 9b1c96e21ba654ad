"""How soon Python lets another thread run, in the collector's own processes."""

import sys


def switch_threads_sooner() -> None:
    """While one thread parses or grades, each read of a socket or a pipe waits a whole interval: by default, 5 ms."""
    sys.setswitchinterval(0.0002)
