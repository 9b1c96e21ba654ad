"""The attributes that `context(...)` hands down to every span below it."""

from collections.abc import Mapping
from typing import Any

from opentelemetry.context import Context, create_key

from tracegrade._shared.json_values import to_text
from tracegrade._tracing.content import digest, policy

# Not baggage: that would send user ids to every service that the agent calls.
CONTEXT_KEY = create_key("tracegrade.context")


def inherited(parent: Context) -> Mapping[str, Any]:
    attributes = parent.get(CONTEXT_KEY)
    return attributes if isinstance(attributes, dict) else {}


def identity(value: object) -> str:
    """A masked id becomes a digest: one mask for all would merge every user's sessions."""
    text = to_text(str(value))
    return text if policy.text(text) == text else f"masked-{digest(text)}"
