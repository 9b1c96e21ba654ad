"""A day of the tax advisor's traffic, played in memory and then dated back, so that the pages have a past to show."""

import random
import time
from collections import defaultdict

from opentelemetry.sdk.trace import ReadableSpan

from tracegrade._shared import attribute_names
from tracegrade._shared.otlp_encoding import encode_spans
from tracegrade_collector.demo.agent import GOOD, REGRESSED, Release
from tracegrade_collector.demo.traffic import play_traffic
from tracegrade_scorers.model.span import Span, Trace
from tracegrade_scorers.reading.otlp.protobuf import spans_from_request
from tracegrade_scorers.reading.traces import group
from tracegrade_scorers.replay.span_capture import capturing_spans

SERVICE = "tax-advisor"
_HOUR_NS = 3600 * 10**9
# The release, its number of tasks, and the hours ago between which it was live.
_RELEASES = ((GOOD, 420, 23.5, 6.0), (REGRESSED, 140, 6.0, 0.1))


def past_day() -> list[Trace]:
    luck, now = random.Random(0), time.time_ns()
    traces = []
    for release, tasks, since, until in _RELEASES:
        for turns in _played(release, tasks):
            start = now - int(luck.uniform(until, since) * _HOUR_NS)
            for trace in turns:
                start = _date(trace, start, luck) + luck.randint(8, 50) * 10**9
                traces.append(trace)
    return traces


def _played(release: Release, tasks: int) -> list[list[Trace]]:
    """The traces of each task, in the order of its turns."""
    ended: list[ReadableSpan] = []
    with capturing_spans(ended.append):
        play_traffic(tasks, release)
    resource = {"service.name": SERVICE, "service.version": release.version, "deployment.environment.name": "demo"}
    spans = sorted(spans_from_request(encode_spans(ended)), key=lambda span: span.start_ns)
    for span in spans:
        span.resource = resource
    by_task: dict[str, list[Trace]] = defaultdict(list)
    for trace in group(spans):
        root = trace.spans[0]
        by_task[root.attributes.get(attribute_names.SESSION, root.trace_id)].append(trace)
    return list(by_task.values())


def _date(trace: Trace, start_ns: int, luck: random.Random) -> int:
    """Lays the steps end to end, each as long as a real one might be, and returns the end."""
    root, *steps = trace.spans
    now = root.start_ns = start_ns
    for step in steps:
        step.start_ns = now + 10**6
        now = step.end_ns = step.start_ns + int(_seconds(step) * luck.lognormvariate(0, 0.35) * 1e9)
    root.end_ns = now + 10**6
    for span in trace.spans:
        for event in span.events:
            event.time_ns = span.end_ns
    return root.end_ns


def _seconds(step: Span) -> float:
    if output := step.attributes.get("gen_ai.usage.output_tokens"):
        return 0.3 + int(output) / 90
    return 1.5 if step.status == "Error" else 0.15
