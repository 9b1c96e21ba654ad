"""Runs one of the user's scorers in a process of its own.

A thread would not do: a scorer that spins, backtracks in a regular expression or crashes would stop its host too.
"""

import faulthandler
import os
import pickle
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tracegrade._shared.errors import TracegradeError
from tracegrade_scorers.checks.base import Check
from tracegrade_scorers.checks.custom import load_scorer
from tracegrade_scorers.config.scoring import ScorerEntry
from tracegrade_scorers.model.graded import Graded
from tracegrade_scorers.model.score import Score, error_score
from tracegrade_scorers.time_limit import TimedOut

_IMPORT_SECONDS = 60


class IsolatedCheck(Check):
    """A scorer from the config. Each thread that uses it at the same time gets a process.

    One that cannot be imported has an `import_error`, and gives an error for every run until it can be.
    """

    kind = "scorer"
    background_threads = 1

    def __init__(self, entry: ScorerEntry) -> None:
        assert entry.use is not None
        self._spec, self._timeout = entry.use, entry.timeout
        self._idle = [first := _ScorerProcess(self._spec, self._timeout)]
        self.import_error: TracegradeError | None = None
        try:
            first.start()
        except TracegradeError as error:
            self.import_error = error
        super().__init__(entry.name or first.name, first.version, entry.level, entry)

    def _score(self, graded: Graded) -> Score:
        try:
            process = self._idle.pop()
        except IndexError:
            process = _ScorerProcess(self._spec, self._timeout)
        try:
            return process.score(graded)
        finally:
            self.version = process.version or self.version  # its file may have been fixed since the start
            self._idle.append(process)

    def close(self) -> None:
        for process in self._idle:
            process.close()


class _ScorerProcess:
    """For one thread at a time. `start` raises TracegradeError; `score` restarts the process if necessary."""

    def __init__(self, spec: str, timeout: float) -> None:
        self.name, self.version = spec.rpartition(":")[2], ""
        self._spec, self._timeout = spec, timeout
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        command = [sys.executable, "-P", "-m", __name__]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        reply = self._ask((sys.path, self._spec, self._timeout))
        if not isinstance(reply, tuple):
            self.close()
            raise TracegradeError(reply or f"{self._spec}: importing it crashed or took over {_IMPORT_SECONDS} s")
        self.name, self.version = reply

    def score(self, graded: Graded) -> Score:
        """Never raises."""
        try:
            if self._process is None:
                self.start()
            started = time.monotonic()
            reply = self._ask(replace(graded, scores={}))
        except (TracegradeError, OSError, RecursionError) as error:
            return error_score(str(error))
        if isinstance(reply, Score):
            return reply
        late = time.monotonic() - started >= self._timeout
        self.close()
        if late:
            return error_score(str(TimedOut(self._timeout)), "timeout")
        return error_score("the scorer's process ended")

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()

    def _ask(self, message: object) -> Any:
        """None if the process is gone."""
        assert self._process and self._process.stdin and self._process.stdout
        data = pickle.dumps(message)
        try:
            self._process.stdin.write(data)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            return None


def _serve() -> None:
    """The process ends itself when its time is up: that needs no GIL, and leaves no orphan if its parent is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(2, 1)  # a scorer's print() must not reach the pipe

    def answer(reply: object) -> None:
        faulthandler.cancel_dump_traceback_later()
        sys.stdout.flush()
        pickle.dump(reply, replies)
        replies.flush()

    sys.path[:], spec, timeout = pickle.load(requests)
    faulthandler.dump_traceback_later(_IMPORT_SECONDS, exit=True, file=nowhere)
    try:
        scorer = load_scorer(spec)
    except TracegradeError as error:
        return answer(str(error))
    answer((scorer.name, scorer.version))
    while True:
        graded = pickle.load(requests)
        faulthandler.dump_traceback_later(timeout, exit=True, file=nowhere)
        score = scorer.score(graded)
        reason = None if score.reason is None else str(score.reason)[:2000].encode(errors="replace").decode()
        answer(Score(score.value, None if score.passed is None else bool(score.passed), reason, status=score.status))


if __name__ == "__main__":
    with suppress(EOFError, BrokenPipeError):
        _serve()
    os._exit(0)  # a thread that the scorer left must not keep the process alive
