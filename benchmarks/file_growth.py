"""`tracegrade score` at ten times the steps in a run, and at ten times the runs in a file."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from load import SPANS_PER_REQUEST, SPANS_PER_TRACE, Load
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tracegrade_scorers.config.model import Config
from tracegrade_scorers.gc_tuning import collect_garbage_less_often
from tracegrade_scorers.grading.grade import grade
from tracegrade_scorers.grading.record import run_record
from tracegrade_scorers.model.span import Trace
from tracegrade_scorers.reading.assembly.assemble import read_run
from tracegrade_scorers.reading.otlp.protobuf import spans_from_request


def seconds_for_one_run(load: Load, steps: int) -> float:
    """In process, so that start-up does not skew the ratio. The load's traces are laid end to end below one root."""
    root, *spans = spans_from_request(ExportTraceServiceRequest.FromString(load.request(steps * 8 // 7)))
    spans = [span for span in spans if span.parent_id]
    for number, span in enumerate(spans, 1):
        span.trace_id, span.parent_id = root.trace_id, root.span_id
        span.start_ns = root.start_ns + number * 10**9
        span.end_ns = span.start_ns + 10**8
    collect_garbage_less_often()  # as the command does
    times = []
    for _ in range(3):
        started = time.process_time()
        run_record(grade([read_run(Trace([root, *spans]), Config())], Config()))
        times.append(time.process_time() - started)
    return min(times)


def score_file(load: Load, runs: int) -> tuple[float, float]:
    """Seconds and peak megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "traces.pb")
        with path.open("wb") as file:
            file.writelines(load.request() for _ in range(runs * SPANS_PER_TRACE // SPANS_PER_REQUEST))
        started = time.monotonic()
        command = [sys.executable, "-m", "tracegrade", "score", path, "--json"]
        process = subprocess.Popen(command, stdout=subprocess.PIPE)
        printed = peak = 0
        for printed, _ in enumerate(process.stdout, 1):
            if printed % 1000 == 1:  # not `ru_maxrss`, which a child inherits from this large process
                peak = int(Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0])
        if os.waitpid(process.pid, 0)[1] or printed != runs:
            sys.exit(f"score printed {printed} of {runs} runs")
        return time.monotonic() - started, peak / 1024


def report(load: Load, rounds: int) -> None:
    steps = [[seconds_for_one_run(load, count) for count in (2_100, 21_000)] for _ in range(rounds)]
    small, large = map(median, zip(*steps, strict=True))
    print(f"one run of 2,100 steps {small * 1000:.0f} ms, of 21,000 {large * 1000:.0f} ms: {large / small:.1f}×")
    files = [[*score_file(load, 6_400), *score_file(load, 64_000)] for _ in range(rounds)]
    small, small_peak, large, large_peak = map(median, zip(*files, strict=True))
    print(
        f"a file of 6,400 runs {small:.1f} s and {small_peak:.0f} MB, "
        f"of 64,000 {large:.1f} s and {large_peak:.0f} MB: {large / small:.1f}×"
    )
