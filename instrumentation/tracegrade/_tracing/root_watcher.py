"""Notes each root span as it starts, because some instrumentors never make their span the current one."""

from weakref import ref

from opentelemetry.context import Context
from opentelemetry.sdk.trace import Span, SpanProcessor

from tracegrade._tracing.lone_model_spans import latest_root


class RootWatcher(SpanProcessor):
    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if span.parent is None:
            latest_root.set(ref(span))

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True
