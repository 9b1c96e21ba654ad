"""The collector's own figures, for `/metrics`."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from tracegrade_collector.common.scoring_progress import Progress


class Metrics:
    def __init__(self, scores: bool) -> None:
        """A collector that does no scoring reports none, since its lag of 0 would hide that no other one does."""
        registry = self.registry = CollectorRegistry()
        self.progress = Progress()

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"tracegrade_{name}", meaning, labels, registry=registry)

        self.accepted = counter("accepted_records", "Spans and log records acknowledged", "signal")
        self.rejected = counter("rejected_records", "Spans and log records that were rejected", "signal")
        self.dropped = counter("dropped_by_senders", "Spans and scores that agents report having dropped", "signal")
        self.refused = counter("refused_requests", "Requests, queries and connections turned away", "reason")
        self.insert_failures = counter("insert_failures", "Inserts that failed; their senders were told to retry")
        self.decode_fallbacks = counter("decode_fallbacks", "Batches that the engine failed to decode")
        self.scorer_restarts = counter("scorer_restarts", "Times that the scoring process died")
        self.queued_bytes = Gauge("tracegrade_queued_bytes", "Received and not yet on disk", registry=registry)
        self.insert_seconds = Histogram("tracegrade_insert_seconds", "Time of one insert", registry=registry)
        for signal in ("traces", "logs"):
            self.accepted.labels(signal)
            self.rejected.labels(signal)
            self.dropped.labels(signal)
        ProcessCollector(registry=registry)
        if scores:
            registry.register(self)

    def collect(self) -> Iterator[Metric]:
        progress = self.progress
        lag = "How long the oldest trace that is due has been waiting to be scored"
        yield GaugeMetricFamily("tracegrade_scoring_lag_seconds", lag, progress.lag_seconds)
        pending = GaugeMetricFamily("tracegrade_pending_traces", "Traces not yet scored", labels=["state"])
        pending.add_metric(["settling"], progress.settling)
        pending.add_metric(["waiting_for_root"], progress.waiting_for_root)
        yield pending
        for name, meaning, label, counts in (
            ("scored_traces", "Traces looked at, by what became of them", "outcome", progress.outcomes),
            ("scorer_errors", "Failures of the loop, a job or a scorer", "scorer", {"loop": 0, **progress.errors}),
        ):
            family = CounterMetricFamily(f"tracegrade_{name}", meaning, labels=[label])
            for key, count in counts.items():
                family.add_metric([key], count)
            yield family
