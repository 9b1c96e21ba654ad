"""Puts our span processor on the program's tracer provider, or on one of our own where there is none."""

from typing import TYPE_CHECKING, Any

from opentelemetry import trace

from tracegrade._export.settings import check_limit_setting, read_content_settings
from tracegrade._shared.otel_internals import allow_replacing_provider
from tracegrade._shared.service_name import default_service
from tracegrade._tracing.error_guard import warn_once
from tracegrade._tracing.tracer import use_provider

if TYPE_CHECKING:
    from tracegrade._export.processor import Processor

processor: "Processor | None" = None


def install(service: str | None, keep_every_span: bool) -> "Processor":
    """Only the first call does anything. The OpenTelemetry SDK is imported here, to keep `import tracegrade` quick."""
    global processor
    if processor is None:
        from tracegrade._adapters import catalog
        from tracegrade._export import shutdown
        from tracegrade._export.processor import Processor

        read_content_settings()
        check_limit_setting()
        processor = Processor()
        if not _join(trace.get_tracer_provider()):
            _set_up_own_provider(service, keep_every_span)
        shutdown.install(processor.shutdown)
        catalog.install()
    return processor


def _join(provider: Any) -> bool:
    if not hasattr(provider, "add_span_processor"):
        return False
    provider.add_span_processor(processor)
    use_provider(provider)
    return True


def _set_up_own_provider(service: str | None, keep_every_span: bool) -> None:
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider, sampling

    resource = Resource.create({"service.name": service} if service else {})
    if str(resource.attributes.get("service.name")).startswith("unknown_service") and (name := default_service()):
        resource = resource.merge(Resource({"service.name": name}))
    provider = TracerProvider(sampling.ALWAYS_ON if keep_every_span else None, resource, shutdown_on_exit=False)
    _join(provider)
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        trace.set_tracer_provider(provider)
        allow_replacing_provider(provider, _join)
    else:
        warn_once(
            "provider", "the tracer provider in place takes no processors, so other libraries' spans are not seen"
        )
