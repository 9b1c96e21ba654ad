"""`init` and `flush`. The SDK is imported only once they are called, to keep `import tracegrade` quick."""

import re
import threading
from collections.abc import Iterable

from tracegrade._api import named_functions
from tracegrade._export import provider, workers
from tracegrade._export.settings import export_switched_off, spool_folder
from tracegrade._shared import interception
from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.masking import Masker
from tracegrade._tracing import implicit_runs
from tracegrade._tracing.content import policy
from tracegrade._tracing.error_guard import suppress_internal_errors, warn_once

_lock = threading.RLock()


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
        stays_here = endpoint == interception.KEEP_IN_PROCESS
        destinations = None if stays_here else (resolve("traces", endpoint), resolve("logs", endpoint))
        processor = provider.install(service, keep_every_span=stays_here)
        processor.has_replayed |= stays_here
        named_functions.install()
        workers.install(init)
        policy.masker = masker or policy.masker
        interception.agents_mask_rules[:] = policy.masker.rules
        policy.limit = max_content_length or policy.limit
        policy.capture = policy.capture if capture_content is None else capture_content
        processor.service = service or processor.service
        if destinations and (endpoint or not processor.is_exporting) and not export_switched_off():
            processor.send_to(*destinations, spool_folder())
        if interception.span_listeners and (not policy.capture or policy.masker.hides_more_than_secrets):
            warn_once("blind", "content is off or masked, so a case that expects the hidden values cannot pass")


def flush(timeout: float = 5.0) -> bool:
    """Wait up to `timeout` seconds. True only if the collector has acknowledged all that ended since the last flush."""
    if provider.processor is None:
        return False
    from tracegrade._adapters.wire.call import end_dropped_calls

    with suppress_internal_errors:
        end_dropped_calls()
        implicit_runs.close_own()
    return provider.processor.force_flush(int(timeout * 1000))
