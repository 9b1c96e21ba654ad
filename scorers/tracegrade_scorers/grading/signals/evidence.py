"""How a signal points at what it saw."""

from tracegrade_scorers.model.run import Action

_QUOTED = 160

# The trace, the span and the evidence; or None where the signal can be neither found nor ruled out.
Observation = tuple[str, str | None, str] | None


def quoted(text: str) -> str:
    short = " ".join(text[: 4 * _QUOTED].split())
    return f"“{short[:_QUOTED]}{'…' * (len(short) > _QUOTED)}”"


def span_of(action: Action) -> str | None:
    """A call that is known only from the messages is shown at the reply that asked for it."""
    return action.span_id or (action.asked_by.span_id if action.asked_by else None)
