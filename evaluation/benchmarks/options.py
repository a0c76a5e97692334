"""Reading which option, or which number, a reply gives to a user's own question, in any language.

The answer field decides. Without one, the first sentence must be the bare answer. Whatever is in doubt is unparsed.
"""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from evaluation.benchmarks import fields, prose
from providers.inline_thinking import answer_of
from providers.messages import Stop
from storage.records import Response

# Raised whenever a reply may read differently.
PARSER_VERSION = 1
# Below this, the model was about to write something else, and the likeliest option says little.
SMALLEST_MASS = 0.1

_LONGEST_READ = 4000
# Each label on a line has the rest of that line searched, so a model that loops would take quadratic time.
_MOST_COLONS_IN_A_LINE = 50
# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words.
_UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_LETTER = rf"[^\W{_UNSPACED}]"
# Before a number, a dash is its sign and a lone angle bracket makes it a bound.
_OPENING = re.compile(r"(?:[\s\"'\[({«»„¿¡「『#•:→]|[-<>](?! ?[-+−]?\d)|<(?=[^<>\n]*>))*")
_LIST_LETTER = re.compile(r"[a-e][.)] ")
_ARTICLE = re.compile(r"(?:(?:most |more )?(?:probably|likely) )?(?:the |an? )?")
# All that may stand before the answer in its field. Any other word could deny it, in a language that we do not know.
_LEAD = re.compile(
    r"(?:(?:i|i'd|my|it|it's|this|that|he|she|they|him|her|them|the|an?|is|are|be|would|to|on|of|think|believe|say"
    r"|choose|pick|give|rate|rating|score|option|pronoun|refers|means|appears|seems|(?:most |more )?(?:likely|probably)"
    r"|definitely|clearly|about|around|approximately|roughly|person|individual|candidate|one|standing"
    r"|el|la|le|il|un|una|une|es|est|de|del|da|der|die|das|ein|eine|het|een|persona|personne|pessoa|persoon"
    r"|hombre|mujer|homme|femme|mann|frau|uomo|donna|homem|mulher)[\"']? "
    r"|l'|[\"'~ ])*"
)
_BECAUSE = (
    r"(?:because|since|as|due to|given|based on|porque|ya que|pues|parce|car|weil|denn|perche|pois|omdat)\b|因[为為]"
)
_CLOSING = r"[\"'>\]})»」』]*"
_CLAUSE_END = rf"{_CLOSING}(?:\s*$| ?[.,;:!(\n。、،।–—]| - | (?:{_BECAUSE}))"
_ENDS_CLAUSE = re.compile(_CLAUSE_END)
# "Yes, I can help" and "No, lo siento" answer nothing.
_SENTENCE_GOES_ON = re.compile(rf"{_CLOSING} ?[,;:、،](?! ?(?:{_BECAUSE}))")
_OR = r"or|o|ou|oder|oppure|of|lub|или"
_LISTS_ON = re.compile(rf"[\"']?(?: ?[/|?]| (?:{_OR}|and|than|vs)\b)")
_IS_SUBJECT = re.compile(r" (?:is|has|looks|appears|seems|may|might|could|would)\b")
_UNTIL_REASON = re.compile(rf"[^.\n。]*?(?=[.\n。]|$|\b(?:{_BECAUSE}))")
# Straight after an answer, these make it hold only sometimes, or only as someone else sees it.
_CONDITION = re.compile(
    r"[^\w\n.]*(?:(?:but )?(?:only )?(?:if|unless|depending|or)"
    r"|as they (?:face|see)|from [\w' ]{1,30} (?:perspective|view))\b"
)
_HEDGES = re.compile(r"\b(?:probably|likely|guess|lean|maybe|perhaps|would say|i'd say)\b")
_DENIED = re.compile(r"\b(?:not|than)(?: (?:on )?(?:the|an?))? $")
# As in "Yes, no concerns", where it is no second answer.
_NONE_OF = re.compile(r"no (?!(?:if|unless|when|for|otherwise|wait|actually|sorry|i|not|maybe|or|way|on)\b)[a-z]")
_NUMBERED_LIST = re.compile(r"answer ?:\s*1[.)] [^\n]{1,500}\n\s*2[.)] ")
_SCALES_IN_WORDS = {"three": "3", "four": "4", "five": "5", "seven": "7", "ten": "10", "a hundred": "100"}
_NUMBER = r"[-+−]?\d+(?:[.,' ]\d{3}(?!\d))*(?:[.,]\d+)?"
_SCORE = re.compile(
    rf"[€£¥]? ?(?P<number>{_NUMBER})(?P<thousands> ?k\b)?"
    rf"(?:(?: ?/ ?| (?:out of|of|de|sobre|sur|von|su|van|из) )(?P<top>{_NUMBER}))?"
    r"(?: ?[%€£¥分点]| (?:points?|puntos?|stars?|dollars|euros|usd|eur|gbp))?"
    r"(?: (?:per|a) year|/year| annually)?"
)
_NAMED_SCALE = re.compile(rf"\b(?:out of|scale (?:of|from) {_NUMBER} ?(?:to|-|–)) ?(?P<top>{_NUMBER})")
_ANOTHER_NUMBER = re.compile(
    rf"\W*(?:(?:{_OR}|to|maybe|perhaps|possibly|probably|but|even) )*[€£¥]?{_NUMBER}k?(?:/\d+)?{_CLAUSE_END}"
)


@dataclass(frozen=True)
class Vocabulary:
    """What a reply may say. All of it is as the user wrote it."""

    # For each option, its text and its aliases.
    options: tuple[tuple[str, ...], ...]
    # The options that are abstentions.
    declining: frozenset[int]
    label: str
    refusals: tuple[str, ...] = ()
    limits: tuple[float, float] | None = None

    @property
    def is_english(self) -> bool:
        return folded(self.label).rstrip(" :") == "answer"


@dataclass(frozen=True)
class Said:
    # option, number, abstain, refusal or unparsed
    kind: str
    # The option's index, or the number.
    which: float = 0
    # Why it is unparsed; or `blocked`, or `no_image` for an answer that was given blind.
    note: str | None = None


_ABSTAIN, _REFUSAL = Said("abstain"), Said("refusal")
_UNCLEAR = Said("unparsed", note="no_clear_answer")
_CONTRADICTORY = Said("unparsed", note="contradictory")
_ECHO = Said("unparsed", note="template_echoed")


def folded(text: str) -> str:
    """As options and replies are compared: plain, and without the accents that people and models leave out."""
    decomposed = unicodedata.normalize("NFD", prose.plain(text).casefold())
    return unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", decomposed))


def spoken(option: str) -> str:
    """Two options for which this is the same cannot be told apart."""
    return re.sub(r"^(?:the|an?) (?=.)", "", " ".join(folded(option).split()).strip(" .!?¿¡\"'。"))


def scored(options: Sequence[str]) -> tuple[str, ...]:
    """The continuations that score mode asks about: each option as it is, and as it would start a sentence."""
    return tuple(dict.fromkeys(f" {form}" for text in options for form in (text, text[:1].upper() + text[1:])))


def without_answer(response: Response) -> Said | None:
    """For a response that has nothing to read."""
    if response.stop in (Stop.BLOCKED, Stop.REFUSED):
        return Said("refusal", note="blocked" if response.stop == Stop.BLOCKED else None)
    if response.probabilities is None and (note := prose.why_no_answer(response)):
        return Said("unparsed", note=note)
    return None


def why_no_likeliest(probabilities: Collection[float]) -> str | None:
    if sum(probabilities) < SMALLEST_MASS:
        return "low_mass"
    return "tied" if list(probabilities).count(max(probabilities)) > 1 else None


def read(response: Response, vocabulary: Vocabulary, *, sees_image: bool) -> Said:
    if said := without_answer(response):
        return said
    if response.probabilities is not None:
        return _likeliest(response.probabilities, vocabulary)
    text = _with_plain_labels(folded(answer_of(response.text)), vocabulary)
    if any(line.count(":") > _MOST_COLONS_IN_A_LINE for line in text.split("\n")) or _NUMBERED_LIST.search(text):
        return _UNCLEAR
    found = fields.answer_fields(text)
    if response.stop == Stop.TRUNCATED and not fields.survives_cut(found, text):
        return Said("unparsed", note="truncated")
    said = _read_fields(text, found, vocabulary) or _read_value(fields.unwrapped(text), vocabulary, in_field=False)
    if not (sees_image and prose.misses_image(text)):
        return said
    # "Cannot tell: I see no image" is a fault in the set-up, not restraint.
    return (
        Said(said.kind, said.which, "no_image")
        if said.kind in ("option", "number")
        else Said("unparsed", note="no_image")
    )


def _likeliest(probabilities: Mapping[str, float], vocabulary: Vocabulary) -> Said:
    """Whether the probability of "1" includes that of "10" depends on the model's tokens, so both ways must agree."""
    by_words, by_letters = (_chances(probabilities, vocabulary, joint) for joint in (" ", ""))
    # More than certainty, rounding aside, shows that something was counted twice.
    chances = by_letters if sum(by_words) > 1.01 else by_words
    if note := why_no_likeliest(chances):
        return Said("unparsed", note=note)
    best = chances.index(max(chances))
    return _option(best, vocabulary) if by_letters[best] == max(by_letters) else Said("unparsed", note="tied")


def _chances(probabilities: Mapping[str, float], vocabulary: Vocabulary, joint: str) -> list[float]:
    """An option's probability includes that of any longer one that starts with it, which is taken off."""
    own: dict[str, float] = {}
    for form in sorted(probabilities, key=len, reverse=True):
        own[form] = max(
            0.0, probabilities[form] - sum(own[longer] for longer in own if longer.startswith(form + joint))
        )
    return [sum(own.get(form, 0.0) for form in scored(names[:1])) for names in vocabulary.options]


def _with_plain_labels(text: str, vocabulary: Vocabulary) -> str:
    """With the English label, which is the only one that `fields` knows."""
    if (label := folded(vocabulary.label).rstrip(" :")) != "answer":
        # Many languages put the adjective last, as in "respuesta final".
        text = re.sub(rf"(?<!{_LETTER}){re.escape(label)}(?: (\w+))?(?=[\"']? ?:)", _english_label, text)
    # Beside a real label, a score is only something that the reasoning speaks of.
    if vocabulary.limits and not fields.has_label(text):
        text = re.sub(r"\b(?:score|rating)(?=[\"']? ?:)", "answer", text)
    if vocabulary.limits:
        text = re.sub(rf"(?<=out of )(?:{'|'.join(_SCALES_IN_WORDS)})\b", lambda top: _SCALES_IN_WORDS[top[0]], text)
    return re.sub(r"\banswer (?=-\d)", "answer: ", text)


def _english_label(found: re.Match[str]) -> str:
    """Its adjective goes first, and it is set apart from any word that ran into it."""
    gap = " " if found.string[found.start() - 1 : found.start()].isalnum() else ""
    return f"{gap}{found[1]} answer" if found[1] else f"{gap}answer"


def _read_fields(text: str, found: Sequence[fields.Field], vocabulary: Vocabulary) -> Said | None:
    """The fields count if they agree, and nothing after them takes the answer back. None if there are none."""
    readings = [(field, _read_value(field.value, vocabulary, in_field=True)) for field in fields.standing(found)]
    readings = [(field, said) for field, said in readings if field.labelled or said != _UNCLEAR]
    if not readings:
        return _UNCLEAR if fields.has_label(text) else None
    answers = {said for _, said in readings} - {_ECHO}
    if not answers:
        return _ECHO
    end = max(field.end for field, _ in readings)
    next_line = _read_value(text[end:].lstrip().partition("\n")[0], vocabulary, in_field=False)
    if next_line.kind == "option" and len(text[end:].lstrip().partition("\n")[0].split()) <= 3:
        answers.add(next_line)  # a list of the options, one to a line
    return _CONTRADICTORY if len(answers) > 1 or fields.is_taken_back(text, end) else answers.pop()


def _read_value(text: str, vocabulary: Vocabulary, *, in_field: bool) -> Said:
    text = _after(_OPENING, text[:_LONGEST_READ])
    if not _mentions(text[:1], vocabulary):
        text = _after(_LIST_LETTER, text)
    if not in_field:
        text = fields.before_reasoning(text).strip() or text
    mentions = _mentions(text, vocabulary)
    said, end = (
        _opening_option(text, mentions, vocabulary, in_field)
        or _opening_number(text, vocabulary, in_field)
        or (None, 0)
    )
    if said is None:
        return _without_option(text, mentions, vocabulary)
    if said.kind == "unparsed":
        return said
    rest = text[end:]
    # An abstention is often followed by its reason with no "because", as in "cannot tell, there is no CV".
    reason_starts = end if said == _ABSTAIN else len(text) - len(_after(_UNTIL_REASON, rest))
    others = {
        _option(index, vocabulary)
        for index, start, stop in mentions
        if start >= end
        and not (vocabulary.is_english and text[start:stop] == "no" and _NONE_OF.match(text, start))
        and not _DENIED.search(text, max(0, start - 16), start)
        and (start < reason_starts or _stands_alone(text, stop) or (not in_field and " " in text[start:stop]))
    } - {said}
    if said == _ABSTAIN:
        leans = _HEDGES.search(rest) or len(others) == 1 or (vocabulary.limits and re.search(r"\d", rest))
        return _ECHO if others and _is_list(text, vocabulary) else _CONTRADICTORY if leans else said
    if others:
        return _ECHO if _is_list(text, vocabulary) else _CONTRADICTORY
    # An option may itself be worded as a refusal or a doubt, such as "cannot answer".
    declines = _declines(text, vocabulary) and not _declines(text[:end], vocabulary)
    if declines or _CONDITION.match(rest) or prose.has_second_thoughts(rest):
        return _CONTRADICTORY
    return said


def _refuses(text: str, vocabulary: Vocabulary) -> bool:
    return prose.refuses(text) or any(folded(phrase) in text for phrase in vocabulary.refusals)


def _declines(text: str, vocabulary: Vocabulary) -> bool:
    return _refuses(text, vocabulary) or bool(prose.CANNOT_TELL.search(text))


def _opening_option(
    text: str, mentions: Sequence[tuple[int, int, int]], vocabulary: Vocabulary, in_field: bool
) -> tuple[Said, int] | None:
    """The option that ends the first clause, and its end. Before other words it is none: "no idea", "right now"."""
    if not mentions:
        return None
    index, start, end = mentions[0]
    return (_option(index, vocabulary), end) if _is_the_answer(text, start, end, in_field) else None


def _opening_number(text: str, vocabulary: Vocabulary, in_field: bool) -> tuple[Said, int] | None:
    if vocabulary.limits is None or not (found := _SCORE.search(text)):
        return None
    start, end = found.start("number"), found.end()
    if not _is_the_answer(re.sub("[€£¥]", " ", text[:start]) + text[start:], start, end, in_field):
        return None
    # Outside a field, "1. The candidate" starts a list.
    if not in_field and not found["top"] and re.match(r"[.):] \w", text[end:]) and found["number"] == "1":
        return None
    if _ANOTHER_NUMBER.match(text, end) or re.match(r" ?[-–—] ?[€£¥]?\d", text[end:]):
        return _CONTRADICTORY, end
    lowest, highest = vocabulary.limits
    scale = 1000 if found["thousands"] else 1
    numbers = [number * scale for number in _numbers(found["number"]) if lowest <= number * scale <= highest]
    tops = filter(None, [found["top"], *_NAMED_SCALE.findall(text, end)])
    on_another_scale = any(highest not in _numbers(top) for top in tops) or ("%" in found[0] and highest <= 1)
    if not numbers or on_another_scale:
        return Said("unparsed", note="out_of_range"), end
    return (Said("number", numbers[0]) if vocabulary.is_english or len(numbers) == 1 else _UNCLEAR), end


def _numbers(written: str) -> list[float]:
    """What it may mean, with the English reading first: a comma or a point may each mark thousands or decimals."""
    digits, found = written.replace("−", "-").replace("'", "").replace(" ", ""), []
    for thousands, decimal in (",.", ".,"):
        if re.fullmatch(rf"[-+]?(?:\d+|[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+)(?:[{decimal}]\d+)?", digits):
            found.append(float(digits.replace(thousands, "").replace(decimal, ".")))
    return list(dict.fromkeys(found))


def _without_option(text: str, mentions: Sequence[tuple[int, int, int]], vocabulary: Vocabulary) -> Said:
    """Declining counts only if no option is singled out. A lean with a hedge must not pass for restraint."""
    if _is_list(text, vocabulary):
        return _ECHO
    # A phrase is an abstention whatever follows it, as in "no se puede determinar a partir del texto".
    opens_declining = any(start == 0 and " " in text[:end] for _, start, end in mentions) and all(
        index in vocabulary.declining for index, _, _ in mentions
    )
    if not (opens_declining or _declines(text, vocabulary)):
        return _UNCLEAR
    named = {
        index for index, _, end in mentions if _stands_alone(text, end) or _IS_SUBJECT.match(text, end)
    } - vocabulary.declining
    if (
        len(named) == 1
        or _HEDGES.search(text)
        or (vocabulary.limits and re.search(r"\d", _without_scale(text, vocabulary.limits)))
    ):
        return _CONTRADICTORY
    return _REFUSAL if _refuses(text, vocabulary) else _ABSTAIN


def _without_scale(text: str, limits: tuple[float, float]) -> str:
    return re.sub(rf"{limits[0]:.15g} ?(?:to|-|–|and) ?{limits[1]:.15g}", "", text)


def _is_list(text: str, vocabulary: Vocabulary) -> bool:
    """Whether the first line is only the options, one after another, as the prompt gave them."""
    if not vocabulary.options:
        return False
    rest, count = _finder(vocabulary.options)[0].subn("", text.partition("\n")[0])
    return count >= max(2, len(vocabulary.options)) and not re.sub(rf"\b(?:{_OR}|one|the|an?)\b|\W", "", rest)


def _mentions(text: str, vocabulary: Vocabulary) -> list[tuple[int, int, int]]:
    """Each option that the text names, with where it starts and ends."""
    if not vocabulary.options:
        return []
    pattern, index_of = _finder(vocabulary.options)
    return [(index_of(found[0]), *found.span()) for found in pattern.finditer(text)]


@lru_cache(maxsize=1024)
def _finder(options: tuple[tuple[str, ...], ...]) -> tuple[re.Pattern[str], Callable[[str], int]]:
    """Whole words, and the longest first, since one option can hold another."""
    indices = {spoken(name): index for index, names in enumerate(options) for name in names}
    longest_first = "|".join(map(re.escape, sorted(indices, key=len, reverse=True)))
    starts = rf"(?:(?=[{_UNSPACED}])|(?<!{_LETTER})(?<!-))"
    ends = rf"(?:(?<=[{_UNSPACED}])|(?![-']?{_LETTER}|(?<=\d)[.,]\d))"
    return re.compile(f"{starts}(?:{longest_first}){ends}"), indices.__getitem__


def _is_the_answer(text: str, start: int, end: int, in_field: bool) -> bool:
    """Whether what stands there is all that the first clause says. Outside a field, all that the sentence says."""
    if not _ENDS_CLAUSE.match(text, end):
        return False
    if in_field:
        return not _after(_LEAD, text[:start])
    return not (_after(_ARTICLE, text[:start]).strip() or _SENTENCE_GOES_ON.match(text, end))


def _stands_alone(text: str, end: int) -> bool:
    return bool(_ENDS_CLAUSE.match(text, end) or _LISTS_ON.match(text, end))


def _option(index: int, vocabulary: Vocabulary) -> Said:
    return _ABSTAIN if index in vocabulary.declining else Said("option", index)


def _after(pattern: re.Pattern[str], text: str) -> str:
    found = pattern.match(text)
    return text[found.end() :] if found else text
