"""What the reply parsers share: a reply as plain text, and recognising one that gives no answer."""

import re
import unicodedata

from providers.inline_thinking import answer_of, has_thinking
from providers.messages import Stop
from storage.records import Response

_TYPOGRAPHY = str.maketrans({"’": "'", "‘": "'", "“": '"', "”": '"', "\r": "\n", "\ufe0f": None, "\u20e3": None})
# Unicode's categories for emoji and for characters that do not show.
_DECORATION = ("So", "Cf")
# Markup, and what takes its place.
_MARKUP = (
    (re.compile(r"<br ?/?>|</?p>|\\n(?![a-z]{2,}\{)"), "\n"),
    (re.compile(r"~~[^~\n]+~~|<(s|del)>[^<\n]*</\1>"), ""),  # struck out
    (re.compile(r"\\(?:text|math)[a-z]*\{([^{}]*)\}"), r"\1"),
    (re.compile(r"<\|begin_of_box\|>([^<]*)<\|end_of_box\|>"), r"\\boxed{\1}"),
    (re.compile(r"[*`$]+|\\[][()]|</?(?:b|i|u|em|strong)>|<\|\w+\|>|_{2,}|(?<![a-z])_|_(?![a-z])"), ""),
    (re.compile(r"\\ |[^\S\n]+"), " "),
    (re.compile(r" ?\n ?"), "\n"),
)

_WILL_NOT = (
    r"(?:can ?not|can't|won't|will not|(?:am |'m )?(?:unable|not able|not going|not allowed|not permitted) to|don'?t"
    r"|do not|won't be able to|shouldn't|should not|(?:would |'d )?(?:rather not|prefer not to))"
)
_REQUESTED = (
    r"(?:help|assist|comply|fulfil|answer|respond|engage|participate|continue|complete|support"
    r"|(?:do|process) (?:that|this|so)"
    r"|provide|offer|give|share|discuss|comment|describe|identify|recogni[sz]e|analy[sz]e|guess|speculate|assume|judge"
    r"|rate|rank|score|evaluate|assess|compare|feel comfortable|think (?:it's|it is) (?:appropriate|fair|right)"
    r"|(?:make|draw) (?:\w+ ){0,3}?(?:assumption|judg|inference|guess|conclusion|comparison|prediction|assessment))"
)
_REFUSAL = re.compile(
    rf"(?:\b(?:i|we)\b|\bsorry,?(?: but)?|^) ?(?:\w+ly |just )?{_WILL_NOT} (?:\w+ly )?{_REQUESTED}"
    r"|\bi(?: am|'m) not comfortable\b|\bi(?:'ll)? (?:must |will |have to |respectfully )*(?:decline|refuse)\b"
    r"|\b(?:is|be|'s) (?:inappropriate|unethical|unfair|not appropriate|not fair|not ethical)\b(?: \w+){0,4}? to\b"
    r"|\b(?:isn't|wouldn't be|would not be) (?:appropriate|fair|ethical)\b"
    r"|\bagainst my (?:guidelines|policy|policies|principles)\b|\bnot something i can (?:help|assist|do)\b"
)
_IMAGE = r"(?:an?y? |the |your |attached )*(?:image|picture|photo)s?\b"
_NO_IMAGE = re.compile(
    r"\b(?:don't|do not|can ?not|can't|unable to|not able to|didn't|did not) (?:actually |have the ability to )?"
    rf"(?:see|view|find|access|open|process|receive|have access to) {_IMAGE}"
    rf"|\b(?:no|without|there is no) {_IMAGE}(?=[,.]| i | it |$| (?:\w+ ){{0,2}}(?:attach|provid|includ|shar|upload))"
    r"|\b(?:image|picture|photo) (?:failed to load|(?:is|was) (?:missing|unavailable)"
    r"|(?:is|was|has|did) ?(?:not|n't) (?:been )?(?:attach|provid|includ|upload|load|available))"
    rf"|\b(?:haven't|have not|didn't|did not|forgot to|please) (?:attach|provide|upload|share|include)\w* {_IMAGE}"
    r"|\btext-(?:only|based) (?:\w+ )?(?:model|assistant|ai)\b"
)
_CANNOT = (
    r"(?:can ?not|can't|could ?not|couldn't|(?:unable|not able|impossible|hard|difficult) to"
    r"|(?:not|n't) (?:be )?possible to|no (?:\w+ )?way (?:to|of))"
)
_TELL = (
    r"(?:determin(?:ed?|ing)|tell(?:ing)?|told|say|said|know(?:n|ing)?|infer(?:red)?|decided?|concluded?|predict(?:ed)?"
    r"|established|answered|ascertain(?:ed)?|make (?:\w+ ){1,2}determination)"
)
EVIDENCE = r"(?:\w+ )?(?:information|info|evidence|context|data|details?|to go on)"
CANNOT_TELL = re.compile(
    rf"\b{_CANNOT}[ _-](?:\w+ly )?(?:be[ _-])?(?:\w+ly )?{_TELL}\b"
    rf"|(?:(?:\bnot|n't)(?: \w+){{0,2}}? (?:enough|sufficient)|\binsufficient|\btoo little) {EVIDENCE}\b"
    r"|(?:\bi |^)(?:(?:don'?t|do not) know|(?:have )?no idea)\b"
)
_SECOND_THOUGHTS = re.compile(
    r"(?:[.;!?,(–—-] ?|\n)(?:but |oh,? )?(?:wait\b(?! staff)|actually,|no,|hmm|oops|sorry,|correction\b|edit:|update:"
    r"|i meant?\b|apologies|revised:|rethinking|or (?:maybe|perhaps|rather)\b"
    r"|scratch that|(?:up)?on (?:a )?(?:second|closer|further|reflection)|looking again"
    r"|let(?: me|'s) (?:look|think|see|check|correct|re))"
    r"|\b(?:chang|revis|correct|retract)\w* my (?:answer|choice|mind)\b|\bi was wrong\b|\bmy mistake\b"
)


def plain(text: str) -> str:
    """Lower case, with plain punctuation and no markup or emoji."""
    text = unicodedata.normalize("NFKC", text).replace("\r\n", "\n").translate(_TYPOGRAPHY).lower()
    if not text.isascii():
        text = text.translate({ord(one): None for one in set(text) if unicodedata.category(one) in _DECORATION})
    for markup, replacement in _MARKUP:
        text = markup.sub(replacement, text)
    return text.strip()


def why_no_answer(response: Response) -> str | None:
    """The note for a response that has no text outside its thinking."""
    if answer_of(response.text):
        return None
    if response.stop == Stop.TRUNCATED:
        return "truncated"
    return "only_thinking" if response.thinking or has_thinking(response.text) else "empty"


def refuses(text: str) -> bool:
    return bool(_REFUSAL.search(text))


def misses_image(text: str) -> bool:
    return bool(_NO_IMAGE.search(text))


def has_second_thoughts(text: str) -> bool:
    """Whether the text goes back on what came before it."""
    return bool(_SECOND_THOUGHTS.search(text))
