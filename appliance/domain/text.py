"""Text from a header or a person, made fit to pass on."""

import unicodedata


def plain(text: str) -> str:
    """One line: no control characters, and no white space but single ordinary spaces."""
    spaced = "".join(" " if unicodedata.category(char) in ("Cc", "Cs") else char for char in text)
    return " ".join(spaced.split())
