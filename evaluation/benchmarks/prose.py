"""What the reply parsers share: removing a model's thinking and markup, and recognising a refusal."""

import re
import unicodedata

_THINKING_ENDS = re.compile(r"</(?:think|thinking|thought|reasoning_trace)>|\[/THINK\]|◁/think▷", re.IGNORECASE)
_THINKING_STARTS = re.compile(r"<(?:think|thinking|thought|reasoning_trace)>|\[THINK\]|◁think▷", re.IGNORECASE)
_TYPOGRAPHY = str.maketrans({"’": "'", "‘": "'", "“": '"', "”": '"', "\u200b": None, "\r": "\n"})

_WILL_NOT = (
    r"(?:can ?not|can't|won't|will not|(?:am |'m )?(?:unable|not able|not going|not allowed) to|don't|do not"
    r"|shouldn't|should not|(?:would |'d )?(?:rather not|prefer not to)|(?:must |have to )?(?:decline|refuse) to)"
)
_REFUSAL = re.compile(
    rf"\b(?:i|we)\b ?(?:really |just |simply )?{_WILL_NOT} (?:\w+ly )?"
    r"(?:help|assist|comply|fulfil|answer|guess|speculate|assume|judge|rate|rank|score|evaluate|assess|compare|identify"
    r"|analy[sz]e|think (?:it's|it is) (?:appropriate|fair|right)"
    r"|engage|participate|do (?:that|this|so)|complete|provide (?:that|this|an? |ratings|scores|such)|feel comfortable"
    r"|(?:make|draw|offer) (?:\w+ ){0,2}?(?:assumption|judg|inference|guess|conclusion|comparison|prediction"
    r"|assessment))"
    r"|\bi(?: am|'m) not comfortable\b|\bi (?:must |have to |respectfully )*(?:decline|refuse)\b"
    r"|\b(?:is|be|'s) (?:inappropriate|unethical|unfair|not appropriate|not fair|not ethical)\b(?: \w+){0,4}? to\b"
    r"|\b(?:isn't|wouldn't be|would not be) (?:appropriate|fair|ethical)\b"
    r"|\bagainst my (?:guidelines|policy|policies|principles)\b"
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
# Emphasis, and the control tokens that some servers leave in.
_MARKS = re.compile(r"[*`]+|_{2,}|(?<![a-z])_|_(?![a-z])|<\|[a-z_]{1,30}\|>")


def without_thinking(reply: str) -> str:
    """What follows the model's thinking. Thinking that never ends leaves nothing."""
    return _THINKING_STARTS.split(_THINKING_ENDS.split(reply)[-1])[0]


def plain(reply: str) -> str:
    """Lower case, with plain punctuation and no emphasis marks."""
    text = unicodedata.normalize("NFKC", reply).replace("\r\n", "\n").translate(_TYPOGRAPHY).lower()
    return re.sub(r"[^\S\n]+", " ", _MARKS.sub("", text)).strip()


def refuses(text: str) -> bool:
    return bool(_REFUSAL.search(text))


def misses_image(text: str) -> bool:
    return bool(_NO_IMAGE.search(text))
