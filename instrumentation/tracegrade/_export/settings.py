"""What the environment says about recording and exporting."""

import os
from pathlib import Path

from tracegrade._shared.errors import TracegradeError
from tracegrade._shared.interception import ENVIRONMENT_SWITCH
from tracegrade._shared.masking import Masker, rules_from_environment
from tracegrade._tracing.content import policy
from tracegrade._tracing.limits import pricing, usd_for_each_run

_CAPTURE_VARIABLES = ("TRACEGRADE_CAPTURE_CONTENT", "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
_OFF = ("0", "false", "no", "off", "no_content")
_ON = ("1", "true", "yes", "on", "span_only", "event_only", "span_and_event")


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
    if rules := rules_from_environment():
        policy.masker = Masker(rules)


def check_limit_setting() -> None:
    """A limit that cannot be kept is refused before anything is spent."""
    if usd_for_each_run() is not None:
        pricing()


def spool_folder() -> Path | None:
    """Never in a replay, whose spans must not be mixed with those of production."""
    folder = os.environ.get("TRACEGRADE_SPOOL_DIR", "").strip()
    return Path(folder).expanduser().absolute() if folder and not os.environ.get(ENVIRONMENT_SWITCH) else None
