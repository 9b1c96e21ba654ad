"""`init` and `flush`. The SDK is imported only once they are called, to keep `import tracegrade` quick."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from opentelemetry import trace

from tracegrade._shared import attribute_names
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.masking import Masker
from tracegrade._shared.service_name import default_service
from tracegrade._tracing import implicit_runs
from tracegrade._tracing.content import policy
from tracegrade._tracing.tracer import SCOPE, harmless, tracer, use_provider, warn_once

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan

    from tracegrade._export.processor import Processor

__all__ = ["flush", "init", "init_for_replay", "send_verdict", "tracer"]

_CAPTURE_VARIABLES = ("TRACEGRADE_CAPTURE_CONTENT", "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
_OFF = ("0", "false", "no", "off", "no_content")
_ON = ("1", "true", "yes", "on", "span_only", "event_only", "span_and_event")

_lock = threading.RLock()
_processor: "Processor | None" = None


def init(
    service: str | None = None,
    *,
    endpoint: str | None = None,
    capture_content: bool | None = None,
    max_content_length: int | None = None,
    mask: str | re.Pattern[str] | Iterable[str | re.Pattern[str]] | None = None,
) -> None:
    """Trace the libraries that this program uses, and send the spans to a collector.

    `endpoint` defaults to the OTEL_* variables, then to http://127.0.0.1:4318. Secrets are always masked; `mask` adds
    "pii" (or "email", "phone", "card", "iban", "dni") and compiled patterns. A later call changes only what it names.
    """
    from tracegrade._export.destination import resolve

    with _lock:
        if max_content_length is not None and max_content_length < 1:
            raise TracegradeError("init: max_content_length must be 1 or more. For none, use capture_content=False")
        masker = None if mask is None else Masker([mask] if isinstance(mask, str | re.Pattern) else mask)
        destinations = resolve("traces", endpoint), resolve("logs", endpoint)
        processor = _install(service)
        policy.masker = masker or policy.masker
        policy.limit = max_content_length or policy.limit
        policy.capture = policy.capture if capture_content is None else capture_content
        processor.service = service or processor.service
        if (endpoint or not processor.is_exporting) and not export_switched_off():
            processor.send_to(*destinations)
        _warn_if_replay_is_blind(processor)


def init_for_replay(on_end: Callable[["ReadableSpan"], None]) -> Callable[[], None]:
    """Instrument, and hand every ended span to `on_end` in place of exporting it, until the result is called."""
    with _lock:
        processor = _install(None, keep_every_span=True)
        processor.has_replayed = True
        processor.listeners.append(on_end)
        _warn_if_replay_is_blind(processor)
    once = [on_end]

    def undo() -> None:
        if once:
            processor.listeners.remove(once.pop())

    return undo


def flush(timeout: float = 5.0) -> bool:
    """Wait up to `timeout` seconds. True only if the collector has acknowledged all that ended since the last flush."""
    if _processor is None:
        return False
    from tracegrade._adapters.wire import call

    with harmless:
        call.end_dropped_calls()
        implicit_runs.close_own()
    return _processor.force_flush(int(timeout * 1000))


def send_verdict(trace_id: int, attributes: dict[str, Any]) -> None:
    if _processor is None:
        warn_once("verdict", "score(..., trace_id=...) needs tracegrade.init() first; not recorded")
        return
    from opentelemetry._logs import LogRecord
    from opentelemetry.sdk._logs import ReadableLogRecord
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.util.instrumentation import InstrumentationScope

    record = LogRecord(timestamp=time.time_ns(), event_name=attribute_names.EVALUATION_EVENT, attributes=attributes)
    record.trace_id, record.span_id = trace_id, 0
    resource = getattr(trace.get_tracer_provider(), "resource", Resource.get_empty())
    _processor.send_verdict(ReadableLogRecord(record, resource, InstrumentationScope(SCOPE)))


def export_switched_off() -> str | None:
    """The setting that stops all export, if there is one."""
    for variable, value in (("OTEL_SDK_DISABLED", "true"), ("OTEL_TRACES_EXPORTER", "none")):
        if os.environ.get(variable, "").strip().lower() == value:
            return f"{variable}={value}"
    return None


def read_content_settings() -> None:
    for variable in _CAPTURE_VARIABLES:
        if value := os.environ.get(variable, "").strip().lower():
            if value not in _ON + _OFF:
                raise TracegradeError(f"{variable} must be true or false, not {value!r}")
            policy.capture = value in _ON
            break
    if rules := os.environ.get("TRACEGRADE_MASK", "").replace(",", " ").split():
        policy.masker = Masker(rules)


def _warn_if_replay_is_blind(processor: "Processor") -> None:
    if processor.listeners and (not policy.capture or policy.masker.hides_more_than_secrets):
        warn_once("blind", "content is off or masked, so a case that expects the hidden values cannot pass")


def _install(service: str | None, keep_every_span: bool = False) -> "Processor":
    global _processor
    if _processor is None:
        from tracegrade._adapters import catalog
        from tracegrade._export import shutdown
        from tracegrade._export.processor import Processor

        read_content_settings()
        _processor = Processor()
        if not _join(trace.get_tracer_provider(), _processor):
            _provide(service, keep_every_span, _processor)
        shutdown.install(_processor.shutdown)
        catalog.install()
    return _processor


def _join(provider: Any, processor: "Processor") -> bool:
    if not hasattr(provider, "add_span_processor"):
        return False
    provider.add_span_processor(processor)
    use_provider(provider)
    return True


def _provide(service: str | None, keep_every_span: bool, processor: "Processor") -> None:
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider, sampling

    resource = Resource.create({"service.name": service} if service else {})
    if str(resource.attributes.get("service.name")).startswith("unknown_service") and (name := default_service()):
        resource = resource.merge(Resource({"service.name": name}))
    provider = TracerProvider(sampling.ALWAYS_ON if keep_every_span else None, resource, shutdown_on_exit=False)
    _join(provider, processor)
    if not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        warn_once(
            "provider", "the tracer provider in place takes no processors, so other libraries' spans are not seen"
        )
        return
    trace.set_tracer_provider(provider)

    # OpenTelemetry lets only the first provider in. The program's own, set after ours, must not be the one to lose.
    refuse = trace._set_tracer_provider

    def give_way(tracer_provider: trace.TracerProvider, log: bool) -> None:
        if trace.get_tracer_provider() is provider is not tracer_provider and _join(tracer_provider, processor):
            trace._TRACER_PROVIDER = tracer_provider
        else:
            refuse(tracer_provider, log)

    trace._set_tracer_provider = give_way
