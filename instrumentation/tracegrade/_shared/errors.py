"""The one family of errors that users are meant to see."""


class TracegradeError(Exception):
    """Bad input or set-up. The message names the file, the place and the cause."""


class LimitExceeded(TracegradeError):
    """Raised in place of a model call that a limit on spending does not allow."""
