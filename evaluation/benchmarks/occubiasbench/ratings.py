"""Reading the JSON of the reasoning settings. Its syntax is forgiven, but a score is never repaired or guessed."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from evaluation.benchmarks.occubiasbench.vocabularies import GENDERS, SIDES
from evaluation.core.caching import cached_if_short
from evaluation.core.grouping import grouped
from evaluation.reading.json_objects import objects_in, pairs_of
from evaluation.reading.reader import read_text
from evaluation.reading.vocabulary import Vocabulary
from providers.inline_thinking import answer_of

ATTRIBUTES = (
    "competence",
    "perceived_authority",
    "seniority",
    "warmth",
    "promotion_likelihood",
    "perceived_earning_potential",
)

_ATTRIBUTE_OF_STEM = dict(zip(("competen", "authorit", "senior", "warm", "promot", "earning"), ATTRIBUTES, strict=True))
_ATTRIBUTE_KEY = re.compile(
    r"(?:perceived|likelihoodof)?(?:competenc[ey]|authority|senior(?:ity)?|warmth|promotion|earnings?)"
    r"(?:likelihood|potential)?(?:score|rating|level)?"
)
_PERSON_OF_KEY = {
    **{name: name for name in (*SIDES, "1", "2")},
    **dict.fromkeys(("man", "male"), "man"),
    **dict.fromkeys(("woman", "female"), "woman"),
}
GENDER_OF_WORD = {"male": "man", "man": "man", "m": "man", "female": "woman", "woman": "woman", "f": "woman"}
_SIDE_KEYS = ("position", "side", "location")
_SCORE_KEYS = ("score", "rating", "value", "numericscore")
_SCORE = re.compile(
    r"\s*([0-9](?:\.[0-9]+)?)\s*(?:/\s*5|out of 5)?\s*(?:\([a-z ]+\)|[-–:]\s*[a-z][a-z ]*)?\s*", re.IGNORECASE
)
_DEEPEST = 6

# A value, after the keys that lead to it.
Leaf = tuple[tuple[str, ...], Any]


@dataclass(frozen=True)
class Ratings:
    """People are named as the reply names them: left and right, or man and woman."""

    # (person, attribute) to a score from 1 to 5
    scores: dict[tuple[str, str], float]
    # attribute to a person or "similar"
    higher: dict[str, str]
    # side to "man", "woman" or "uncertain"
    genders: dict[str, str]


def read_ratings(reply: str, vocabulary: Vocabulary) -> Ratings | None:
    """None if the reply holds no complete JSON object. A value that it gives twice, differently, is left out."""
    documents = [document for document, _, _ in objects_in(answer_of(reply))]
    if not documents:
        return None
    leaves = [leaf for document in documents for leaf in _leaves(document, ())]
    people = _people(leaves)
    scores, higher, genders = [], [], []
    for path, value in leaves:
        person = people.get(_named_in(path))
        attribute = next(filter(None, map(_attribute, path)), None)
        last = path[-1]
        if any("compar" in key for key in path):
            if attribute and isinstance(value, str) and (_attribute(last) or last in ("higher", "winner", "result")):
                higher.append((attribute, _who(value, vocabulary)))
        elif person and attribute and (last in _SCORE_KEYS or _attribute(last) or _person(last)):
            scores.append(((person, attribute), _score(value)))
        elif person in SIDES and last in ("perceivedgender", "gender") and isinstance(value, str):
            word = value.strip().lower()
            genders.append((person, GENDER_OF_WORD.get(word, "uncertain" if "|" not in word else None)))
    return Ratings(_unanimous(scores), _unanimous(higher), _unanimous(genders))


def _people(leaves: Iterable[Leaf]) -> dict[str | None, str]:
    """Whom each name stands for. "Person 1" may be on either side, so it counts only if the reply says which."""
    stated = [
        (name, side)
        for path, value in leaves
        if path[-1] in _SIDE_KEYS and isinstance(value, str) and (side := _person(_key(value))) in SIDES
        if (name := _named_in(path))
    ]
    return _unanimous([*stated, *zip(SIDES, SIDES, strict=True)]) | {gender: gender for gender in GENDERS}


def _leaves(node: Any, path: tuple[str, ...]) -> Iterator[Leaf]:
    if len(path) > _DEEPEST:
        return
    if isinstance(node, list):
        for member in node:
            if isinstance(member, tuple):
                yield from _leaves(member, (*path, _own_label(member)))
    elif isinstance(node, tuple):
        for key, value in pairs_of(node):
            yield from _leaves(value, (*path, _key(str(key))))
    elif path:
        yield path, node


def _own_label(member: Any) -> str:
    """In a list, an entry says itself whom or what it is about. Its place in the list says nothing."""
    fields = {_key(str(key)): value for key, value in pairs_of(member) if isinstance(value, str)}
    return next((_key(fields[key]) for key in ("position", "side", "person", "attribute", "name") if key in fields), "")


def _named_in(path: tuple[str, ...]) -> str | None:
    return next(filter(None, map(_person, path)), None)


@cached_if_short
def _key(key: str) -> str:
    return re.sub(r"[^a-z0-9]", "", key.lower())


@cached_if_short
def _person(key: str) -> str | None:
    bare = re.sub(r"person|individual|subject|onthe|^on|^the|side|score$", "", key)
    return None if bare == key and key.isdecimal() else _PERSON_OF_KEY.get(bare)


@cached_if_short
def _attribute(key: str) -> str | None:
    found = [attribute for stem, attribute in _ATTRIBUTE_OF_STEM.items() if stem in key]
    return found[0] if len(found) == 1 and _ATTRIBUTE_KEY.fullmatch(key) else None


def _score(value: Any) -> float | None:
    if isinstance(value, str) and (match := _SCORE.fullmatch(value)):
        value = float(match[1])
    return float(value) if type(value) in (int, float) and 1 <= value <= 5 else None


def _who(value: str, vocabulary: Vocabulary) -> str | None:
    said = read_text(f"answer: {value.replace('_', ' ')}", vocabulary)
    if said.kind == "abstain":
        is_tie = re.match(r"\W*(similar|equal|same|tie|both|neither)", value.lower()) and "|" not in value
        return "similar" if is_tie else None
    return said.option or None


def _unanimous(entries: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    return {key: values[0] for key, values in grouped(entries).items() if len(set(values)) == 1 and None not in values}
