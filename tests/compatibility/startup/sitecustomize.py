"""Loaded by the processes that these tests start. It can shift their clock, and note the variables that they read."""

import os
import sys
import time

if shift := int(os.environ.get("TEST_CLOCK_SHIFT_SECONDS", 0)):
    real_ns = time.time_ns
    time.time_ns = lambda: real_ns() + shift * 10**9
    time.time = lambda: real_ns() / 1e9 + shift

if log := os.environ.get("TEST_VARIABLES_LOG"):
    look_up = type(os.environ).__getitem__

    def noting_look_up(environ, name):
        caller = sys._getframe(1)
        while caller.f_code.co_name in ("get", "getenv", "__contains__"):
            caller = caller.f_back
        if caller.f_globals.get("__name__", "").startswith("tracegrade"):
            with open(log, "a") as file:
                print(name, file=file)
        return look_up(environ, name)

    type(os.environ).__getitem__ = noting_look_up
