"""How names that people type are compared: tools, services, cases and tags."""

import unicodedata


def caseless(text: str) -> str:
    """The same for every spelling that differs only in letter case or in how its accents are encoded."""
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", text).casefold()
