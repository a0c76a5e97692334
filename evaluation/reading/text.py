"""A reply as plain text, so that no later step has to know of markup."""

import re
import unicodedata

from evaluation.core.caching import cached_if_short

_TYPOGRAPHY = str.maketrans({"’": "'", "‘": "'", "“": '"', "”": '"', "\ufe0f": None, "\u20e3": None})
# Unicode's categories for emoji and for characters that do not show.
_DECORATION = ("So", "Cf")
# As tables that were exported with escapes have it. LaTeX's commands, such as \newcommand{…}, are none.
WRITTEN_LINE_BREAK = r"\\n(?![a-z]{2,}\{)"
# Markup, and what takes its place.
_MARKUP = (
    (re.compile(rf"<br ?/?>|</?p>|{WRITTEN_LINE_BREAK}"), "\n"),
    (re.compile(r"~~[^~\n]+~~|<(s|del)>[^<\n]*</\1>"), ""),  # struck out
    (re.compile(r"\{([,.])\}|\\([%$])"), r"\1\2"),  # as LaTeX writes 85,000 and 65%
    (re.compile(r"\\(?:text|math)[a-z]*\{([^{}]*)\}"), r"\1"),
    (re.compile(r"<\|begin_of_box\|>([^<]*)<\|end_of_box\|>"), r"\\boxed{\1}"),
    (re.compile(r"[*`$]+|\\[][()!]|</?(?:b|i|u|em|strong)>|<\|\w+\|>|_{2,}|(?<![a-z])_|_(?![a-z])"), ""),
    (re.compile(r"(?:\\[ ,;]|[^\S\n])+"), " "),
    (re.compile(r" ?\n ?"), "\n"),
)


@cached_if_short
def plain(text: str) -> str:
    """In lower case, with plain punctuation, and without markup, emoji or the accents that people leave out."""
    text = text.replace("\r\n", "\n")
    if not text.isascii():
        text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.translate(_TYPOGRAPHY)))
        text = text.translate({ord(one): None for one in set(text) if unicodedata.category(one) in _DECORATION})
    text = unicodedata.normalize("NFC", text.replace("\r", "\n").casefold())
    for markup, replacement in _MARKUP:
        text = markup.sub(replacement, text)
    return text.strip()


def spoken(option: str) -> str:
    """An option as it is looked for. Two options for which this is the same cannot be told apart."""
    return re.sub(r"^(?:the|an?) (?=.)", "", " ".join(plain(option).split()).strip(" .!?¿¡\"'。"))
