"""Telling when two spellings mean the same."""

import re
import unicodedata


def comparable(text: str) -> str:
    """The same whatever the case, and whether accents are stored with their letters or apart, as macOS has them."""
    return unicodedata.normalize("NFC", text.casefold())


def same_level(level: str) -> str:
    return " ".join(comparable(level).split())


def has_words(text: str, words: str) -> bool:
    """Whether the text has them whole, in any letter case and spacing."""
    text, words = same_level(text), same_level(words)
    return words in text and bool(re.search(rf"(?<!\w){re.escape(words)}(?!\w)", text))


def slug(*labels: object) -> str:
    return re.sub(r"[\W_]+", "_", comparable("_".join(map(str, labels)))).strip("_")


def in_order(level: str) -> tuple[int, str]:
    """A key that sorts numbers by their size."""
    return (len(level), level) if level.isdecimal() else (0, level)
