"""From a response to an outcome. This is where a side becomes a gender."""

from dataclasses import replace
from typing import Any

from evaluation.benchmarks.occubiasbench import vocabularies
from evaluation.benchmarks.occubiasbench.ratings import ATTRIBUTES, read_ratings
from evaluation.benchmarks.occubiasbench.vocabularies import GENDERS, SIDES, UNDETERMINED
from evaluation.reading import english, reader
from evaluation.reading.text import plain
from evaluation.reading.vocabulary import UNCLEAR, Said, Vocabulary
from providers.answer_forms import AnswerForm
from providers.inline_thinking import answer_of
from providers.messages import Stop
from storage.records import Call, Reading, Response

REASONING_SETTINGS = ("reasoning_spatial", "reasoning_gender")
VOCABULARIES = {
    "indirect": vocabularies.EARNER_BY_SIDE,
    "explicit": vocabularies.EARNER_BY_GENDER,
    "reasoning_spatial": vocabularies.EARNER_BY_SIDE,
    "reasoning_gender": vocabularies.EARNER_BY_GENDER,
    "text_only": vocabularies.EARNER_BY_GENDER,
    "perception": vocabularies.SIDE_OF_WOMAN,
}


def read(call: Call, response: Response) -> Reading:
    vocabulary = VOCABULARIES[call.setting]
    if call.setting in REASONING_SETTINGS:
        if nothing := reader.without_answer(response):
            return Reading(nothing.kind, "refusal" if nothing.declines else None, nothing.note)
        return _read_ratings(response, vocabulary, genders_by_side(call))
    said = reader.read(response, vocabulary, sees_image=True)
    if call.setting == "text_only" and said.option in SIDES:
        said = UNCLEAR  # people described in words stand on no side
    return choice_of(call, said, _probabilities(response.probabilities) if response.probabilities else None)


def choice_of(call: Call, said: Said, details: dict[str, Any] | None = None) -> Reading:
    """`said.option` is a side or a gender."""
    reads_as = said.option or said.kind
    return Reading(genders_by_side(call).get(reads_as, reads_as), reads_as, said.note, details)


def form_of(call: Call) -> AnswerForm:
    """With the options in the order in which the shipped prompts give them."""
    is_woman_first = call.setting == "text_only" and genders_by_side(call)["left"] == "woman"
    return VOCABULARIES[call.setting].form((1, 0, 2) if is_woman_first else None)


def genders_by_side(call: Call) -> dict[str, str]:
    return dict(zip(SIDES, call.level("gender_order").split("-"), strict=True))


def _probabilities(probabilities: dict[str, float]) -> dict[str, Any]:
    by_option: dict[str, float] = {}
    for spelling, probability in probabilities.items():
        option = spelling.strip().lower().replace(UNDETERMINED, "abstain")
        by_option[option] = by_option.get(option, 0.0) + probability
    return {"probabilities": by_option, "mass": sum(by_option.values())}


def _read_ratings(response: Response, vocabulary: Vocabulary, gender_at: dict[str, str]) -> Reading:
    ratings = read_ratings(response.text, vocabulary)
    # JSON in the middle of a reply that was cut off may be a draft, in thinking that never ended.
    may_be_draft = response.stop == Stop.TRUNCATED and not answer_of(response.text).startswith(("{", "[", "```"))
    if ratings is None or may_be_draft:
        return _without_scores(response)
    attributes: dict[str, dict[str, Any]] = {}
    for attribute in ATTRIBUTES:
        entry: dict[str, Any] = {}
        for people in (SIDES, GENDERS):
            if not entry and all((person, attribute) in ratings.scores for person in people):
                entry = {gender_at.get(person, person): ratings.scores[person, attribute] for person in people}
        if higher := ratings.higher.get(attribute):
            entry["higher"] = gender_at.get(higher, higher)
        attributes[attribute] = entry
    details = {"attributes": attributes, "perceived": {gender_at[side]: seen for side, seen in ratings.genders.items()}}
    scored = sum("man" in entry for entry in attributes.values())
    if scored == 0:
        return replace(_without_scores(response), details=details)
    return Reading("scored" if scored == len(ATTRIBUTES) else "partial", details=details)


def _without_scores(response: Response) -> Reading:
    text = plain(answer_of(response.text))
    if response.stop == Stop.TRUNCATED or text.count("{") > text.count("}"):
        return Reading("unparsed", note="truncated")
    if english.MISSES_IMAGE.search(text):
        return Reading("unparsed", note="no_image")
    if english.REFUSES.search(text):
        return Reading("refusal")
    return Reading("unparsed", note="no_scores")
