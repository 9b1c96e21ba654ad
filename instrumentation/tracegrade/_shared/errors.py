"""The one family of errors that users are meant to see."""


class TracegradeError(Exception):
    """Bad input or set-up. The message names the file, the place and the cause."""
