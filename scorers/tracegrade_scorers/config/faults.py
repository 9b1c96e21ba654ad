"""Rephrases pydantic's validation errors for the person who wrote the file."""

from pydantic_core import ErrorDetails


def field_of(fault: ErrorDetails, first_index: int = 0) -> str:
    """As in `rules[0].name`."""
    parts = (f"[{part + first_index}]" if isinstance(part, int) else f".{part}" for part in fault["loc"])
    return "".join(parts).lstrip(".")


def cause_of(fault: ErrorDetails) -> str:
    kind, given = fault["type"], fault["input"]
    if kind == "missing":
        return "is required"
    if kind == "string_too_short":
        return "is empty"
    if given is None and kind.endswith("_type"):
        return "has no value"
    if kind == "model_type":
        return "should be an object"
    cause = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
    # Our own messages say enough, and an address may hold a password.
    if kind == "value_error" or kind.startswith("url_") or not isinstance(given, str | int | float):
        return cause
    return f"{cause}, not {given!r:.60}"
