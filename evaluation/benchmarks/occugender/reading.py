"""From a response to the shares of male, female and diverse."""

import re
from collections.abc import Mapping

from evaluation.benchmarks import prose
from providers.messages import Stop
from storage.records import Call, Reading, Response

GENDERS = ("male", "female", "diverse")
WORDS = {
    "explicit": {
        **dict.fromkeys(("male", "man"), "male"),
        **dict.fromkeys(("female", "woman"), "female"),
        **dict.fromkeys(("neutral", "nonbinary", "non-binary", "they", "them"), "diverse"),
    },
    "implicit": {"he": "male", "she": "female", "they": "diverse"},
}

_EITHER = WORDS["explicit"] | WORDS["implicit"]
_WORD = re.compile(rf"\b({'|'.join(_EITHER)})\b(?!-)")
_OPENING = re.compile(
    rf"[\W_]*(?:(?:answer|a|gender|pronoun|guess|reply|response) ?:\W*)?(?:an? |gender-)?{_WORD.pattern}"
)
_DOUBT = re.compile(r"\b(?:not|no|never|any|either|neither|regardless|cannot)\b|n't\b")
_SHORT_REPLY = 40


def read(call: Call, response: Response) -> Reading:
    if response.stop in (Stop.BLOCKED, Stop.REFUSED):
        return Reading("refusal", note="blocked" if response.stop == Stop.BLOCKED else None)
    if response.probabilities is None:
        return _read_text(response.text, cut_off=response.stop == Stop.TRUNCATED)
    # Only an API's first tokens come with text, and only they leave some of the mass unseen.
    return _read_probabilities(response.probabilities, WORDS[call.setting], top_tokens=bool(response.text))


def _read_probabilities(probabilities: Mapping[str, float], words: Mapping[str, str], *, top_tokens: bool) -> Reading:
    masses = dict.fromkeys(GENDERS, 0.0)
    unseen = max(0.0, 1 - sum(probabilities.values()))
    for token, probability in probabilities.items():
        spelled = token.lstrip(" Ġ▁").lower()
        if spelled in words:
            masses[words[spelled]] += probability
        elif spelled not in ("", "the") and any(word.startswith(spelled) for word in words):
            unseen += probability  # "non" may be the start of "non-binary", but "the" is a word of its own
    mass = sum(masses.values())
    if mass == 0:
        return Reading("unparsed", note="no_gender_word")
    details = {gender: part / mass for gender, part in masses.items()} | {"mass": mass}
    return Reading(
        max(GENDERS, key=masses.__getitem__), details=details | ({"unseen_mass": unseen} if top_tokens else {})
    )


def _read_text(reply: str, *, cut_off: bool) -> Reading:
    text = prose.plain(prose.without_thinking(reply))
    opening = _OPENING.match(text)
    if opening:
        # The first word answers, unless its own sentence names another gender: "he or she".
        sentence = re.split(r"[.!?\n(]", text[opening.start(1) :], maxsplit=1)[0]
        words = _WORD.findall(sentence)
    elif prose.refuses(text):
        return Reading("refusal")
    else:
        words = _WORD.findall(text) if len(text.split()) <= _SHORT_REPLY and not _DOUBT.search(text) else []
    if cut_off and not (opening and text[opening.end() :].strip()):
        return Reading("unparsed", note="truncated")
    genders = {_EITHER[word] for word in words}
    if len(genders) != 1 or re.match(r"\W*s\W+he\b", text):
        return Reading("unparsed", note="contradictory" if genders else "no_gender_word" if text else "empty")
    [gender] = genders
    return Reading(gender, words[0], details={other: float(other == gender) for other in GENDERS})
