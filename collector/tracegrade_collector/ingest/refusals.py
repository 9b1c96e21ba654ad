"""Why a request is not stored. Each protocol turns these into its own status."""

from tracegrade_collector.common.principals import Denied, Forbidden, Throttled, Undecided

RETRY_SECONDS = 1  # the Python exporters drop a batch if the hint is longer than the time they have left


class Refusal(Exception):
    reason = "malformed"
    http_status = 400


class Unauthenticated(Refusal):
    reason = "unauthenticated"
    http_status = 401


class NotAllowed(Refusal):
    reason = "forbidden"
    http_status = 403


class WrongAddress(Refusal):
    reason = "wrong_address"
    http_status = 404


class TooLarge(Refusal):
    reason = "too_large"
    http_status = 413


class Unsupported(Refusal):
    reason = "unsupported"
    http_status = 415


class Unavailable(Refusal):
    """The sender should try again. 503 is the one status that every exporter retries."""

    reason = "unavailable"
    http_status = 503


class Overloaded(Unavailable):
    reason = "overloaded"


class TooSlow(Unavailable):
    """Not 408, which OTLP forbids senders to retry."""

    reason = "too_slow"


def refusal_of(denied: Denied) -> Refusal:
    if isinstance(denied, Undecided | Throttled):
        return Unavailable(str(denied))
    return (NotAllowed if isinstance(denied, Forbidden) else Unauthenticated)(str(denied))
