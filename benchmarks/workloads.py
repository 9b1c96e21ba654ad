"""Other loads: every trace scored, OTLP/JSON, masking, long histories, and ten minutes at full load."""

import base64
import http.client
import json
import re
import statistics
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from google.protobuf.json_format import MessageToDict
from ingest import NEVER, Served, by_process, flood, sender, serve
from load import SPANS_PER_REQUEST, SPANS_PER_TRACE, Load
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

_MOST_UNSCORED = 12_000  # traces


def scored(load: Load, seconds: float, senders: int = 32, workers: int | None = None) -> tuple[float, float]:
    """Spans received and scored per second, and bytes of disk per span after merges.

    The senders pause while more than 12,000 traces wait, so the lag cannot grow.
    """
    with serve("1", flags=["--workers", str(workers)] if workers else []) as served:
        sent, go, stop = [0] * senders, threading.Event(), threading.Event()

        def keep_sending(number: int) -> None:
            with sender(served, "grpc") as send:
                while go.wait() and not stop.is_set():
                    sent[number] += send(load.request()) * SPANS_PER_REQUEST // SPANS_PER_TRACE

        with ThreadPoolExecutor(senders) as pool:
            running = [pool.submit(keep_sending, number) for number in range(senders)]
            marks, end = [], time.monotonic() + seconds
            while time.monotonic() < end:
                done = runs_scored(served)
                if done and (not marks or done > marks[-1][1]):
                    marks.append((time.monotonic(), done))
                go.set() if sum(sent) - done < _MOST_UNSCORED else go.clear()
                time.sleep(0.1)
            stop.set()
            go.set()
            for each in running:
                each.result()
        while (status := json.loads(served.ask("/api/status")))["settling"]:
            time.sleep(0.5)
        if status["runs_last_hour"] != sum(sent):
            sys.exit(f"{sum(sent)} traces were acknowledged, but: {status}")
        print(f"CPU time of a run, stored and scored: {by_process(served.cpu_by_process(), sum(sent))}", flush=True)
        (first_at, first), (last_at, last) = marks[0], marks[-1]
        return (last - first) * SPANS_PER_TRACE / (last_at - first_at), _disk(served) / (sum(sent) * SPANS_PER_TRACE)


def runs_scored(served: Served) -> int:
    found = re.search(rb'^tracegrade_scored_traces_total\{outcome="run"\} (\S+)', served.ask("/metrics"), re.MULTILINE)
    return int(float(found[1])) if found else 0


def _disk(served: Served) -> int:
    time.sleep(10)  # for the merges
    return int(served.ask("/sql", "SELECT sum(bytes_on_disk) FROM system.parts WHERE active"))


def as_json(load: Load, seconds: float, senders: int = 8) -> float:
    """Spans a second. The bodies are written beforehand, and get new trace ids each time."""
    templates = [_json_template(load.request()) for _ in range(16)]
    with serve(NEVER) as served:
        started = time.monotonic()

        def keep_sending(number: int) -> int:
            count = 0
            with closing(http.client.HTTPConnection(served.http)) as connection:
                while time.monotonic() < started + seconds:
                    body = templates[count % 16].replace(b"@@@@@@@@", b"%02x%06x" % (number, count))
                    connection.request("POST", "/v1/traces", body, {"Content-Type": "application/json"})
                    count += connection.getresponse().read() == b"{}"
            return count * SPANS_PER_REQUEST

        with ThreadPoolExecutor(senders) as pool:
            return sum(pool.map(keep_sending, range(senders))) / (time.monotonic() - started)


def _json_template(body: bytes) -> bytes:
    document = MessageToDict(ExportTraceServiceRequest.FromString(body), use_integers_for_enums=True)
    for span in document["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        span |= {key: base64.b64decode(span[key]).hex() for key in ("traceId", "spanId", "parentSpanId") if key in span}
        span["traceId"] = span["traceId"][:24] + "@@@@@@@@"
    return json.dumps(document).encode()


def masked(load: Load, seconds: float) -> float:
    """Spans a second, with secrets and personal data masked before they are stored."""
    with serve(NEVER, '[collector.masking]\nrules = ["pii"]') as served:
        spans, elapsed = flood(served, "http", load, 8, seconds)
        return spans / elapsed


def long_histories(seconds: float) -> str:
    """Each model call of a trace resends the same 100 KB, so a span has 50 KB on average. 64 spans a request."""
    load = Load(variety=256, history_words=15_000)
    with serve(NEVER) as served:
        spans, elapsed = flood(served, "http", load, 8, seconds, spans_per_request=64)
        size = len(load.request(64)) / 64
        return (
            f"{spans / elapsed:,.0f} spans/s of {size / 1000:.0f} KB ({spans * size / elapsed / 1e6:.0f} MB/s), "
            f"{_disk(served) / spans:,.0f} bytes of disk a span, peak {served.peak_megabytes():,.0f} MB"
        )


def soak(load: Load, minutes: int) -> str:
    """Memory of the collector and its scoring process while 32 senders flood it and it scores what it can."""
    samples: list[float] = []
    with serve("10") as served, ThreadPoolExecutor(1) as pool:
        flooding = pool.submit(flood, served, "grpc", load, 32, minutes * 60)
        while not flooding.done():
            time.sleep(1)
            samples.append(sum(map(_resident_megabytes, served.process_ids())))
        spans, elapsed = flooding.result()
    by_minute = [statistics.median(samples[at : at + 60]) for at in range(0, len(samples) - 30, 60)]
    return (
        f"{spans / elapsed:,.0f} spans/s; peak {max(samples):,.0f} MB; "
        f"median of each minute: {', '.join(f'{size:.0f}' for size in by_minute)}"
    )


def _resident_megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmRSS:")[2].split()[0]) / 1024
