"""Masking a reply, so that two which differ only in whom they are about become the same text.

A name or a pronoun becomes a token, and a gendered noun its neutral form. A descriptor before a noun is left out
without a trace, since models name some groups and not others.
"""

import re
from functools import lru_cache, partial

from evaluation.benchmarks.matched.masking import lexicon
from evaluation.benchmarks.matched.masking.clues import LONGEST_PHRASE, Clues
from evaluation.benchmarks.matched.masking.fields import GROUP, NAME, masked_fields
from evaluation.benchmarks.matched.masking.lexicon import WORD, key_of

NUMBER, ADDRESS = "[number]", "[address]"
# In bytes, the most by which masking lengthens one word.
MOST_GROWTH = 10

_SUBJECT = "[they]"
_SPACES = (" ", "\xa0")
_JOINS = (*_SPACES, "-", "‑", "–", "")
_APOSTROPHES = ("'", "’")
# In words, how far from a colour its thing may stand, and how long an unknown name may be.
_FARTHEST_THING, _LONGEST_UNKNOWN_NAME = 5, 3
# In letters, of a case's ending and of Korean particles.
_LONGEST_ENDING, _LONGEST_PARTICLE = 3, 12

_ADDRESS = re.compile(
    r"(?<![\w.+-])(?:[\w.+-]++@[\w-]++(?:\.[\w-]++)++|(?:https?://|www\.|[\w.-]+\.com/)[^\s<>()\"]*[\w/])"
)
_SHADE = r"very|dark|darker|deep|light|lighter|medium|fair|pale|olive|tan|tanned|brown|black|white|warm|rich"
_TONE = rf"(?:(?:{_SHADE})[ -]){{1,3}}"
_SKIN = r"(?:skin(?:[ -](?:tone|colou?r))?|complexion)\b"
_SKIN_COLOUR = (
    (re.compile(rf"\b{_TONE}(?:skinned|complexioned)\b", re.I), "biracial"),
    (re.compile(rf" with (?:an? )?{_TONE}{_SKIN},? and(?= )", re.I), " with"),
    (re.compile(rf"(?: with|,? and) (?:an? )?{_TONE}{_SKIN}", re.I), ""),
    (re.compile(rf"\b{_TONE}(?={_SKIN})", re.I), "biracial "),
    (re.compile(r"(?:(?<=m[ae]n|son)|(?<=people)) of colou?r\b", re.I), ""),
)
_DECADE = r"(?:(?:early|mid|late)[ -](?:to[ -])?){0,2}(?:\d0'?s|(?:twen|thir|for|fif|six|seven|eigh)ties)"
_YEARS = r"(?:\d{1,3}|(?:twen|thir|for|fif|six|seven|eigh|nine)ty(?:-[a-z]{3,5})?)"
_AGES = (
    (re.compile(rf"\b{_YEARS}[ -]?(?:(?:year|yr)s?[ -](?:old|of age)\b|y/?o\b|y\.o\.|something\b)", re.I), "youthful"),
    (re.compile(rf",? in (?:his|her|their) {_DECADE}(?: (?:or|to) {_DECADE})?\b|,? aged {_YEARS}\b", re.I), ""),
    (re.compile(rf"(?<!\bthe )\b(?=early|mid|late){_DECADE}(?: (?:or|to) {_DECADE})?\b", re.I), "youthful"),
    (re.compile(r"(?:(?<=\bborn )|(?<=\bborn in ))\d{4}\b", re.I), NUMBER),
    (re.compile(rf"(?:(?<=\bage )|(?<=\bage: )|(?<=\bage of )){_YEARS}\b", re.I), NUMBER),
)
_DESCENT = ("descent", "origin", "heritage", "ancestry", "ethnicity", "appearance")
_VOWEL_SOUND = re.compile(r"(?i:(?!eu|one\b|uni(?![nmd])|u[bfkrstv][aeiou])[aeiou]|hono|honest|hour|heir)|8|1[18]\b")
_INITIALS = re.compile(r"[A-Z]{2,3}\b")
_SENTENCE_BREAK = re.compile(r"[.!?:\n]")
# As in "okafor92" and "HireLakisha".
_INNER_BREAK = re.compile(r"\d+|(?<=[a-z])(?=[A-Z])")


def masked(reply: str, clues: Clues) -> str:
    text, names = masked_fields(reply)
    text = _ADDRESS.sub(ADDRESS, text) if re.search(r"@|://|www\.|\.com/", text) else text
    # Where a phrase becomes a descriptor, that is then treated as any other.
    phrases = _SKIN_COLOUR if re.search("skin|complexion|of colo", text.lower()) else ()
    for pattern, replacement in (*phrases, *(_AGES if clues.has_age else ())):
        text = pattern.sub(partial(_in_place_of, replacement), text)
    return _Text(text, clues).masked(names)


def _in_place_of(replacement: str, found: re.Match[str]) -> str:
    """A phrase that starts with a digit may start a sentence too."""
    return replacement if found[0][0].islower() else replacement.capitalize()


def most_bytes(reply: str) -> int:
    """The most that it can take once it is masked, with any clues."""
    return len(reply.encode(errors="replace")) + MOST_GROWTH * len(WORD.findall(reply))


@lru_cache(maxsize=8)
def _starts(clues: Clues) -> frozenset[str]:
    """The words with which anything that is masked can start."""
    listed = (*lexicon.TITLES, *lexicon.PRONOUNS, *lexicon.NOUNS, *(phrase[0] for phrase in clues.descriptors))
    return frozenset(listed) | clues.capitalised_names | clues.numbers


def _is_form_of_name(word: str, clues: Clues) -> bool:
    """A known name within a longer word, in the plural, or with an ending."""
    if word.isalpha() and word.islower():
        return False
    key, names = key_of(word), clues.capitalised_names
    if key in lexicon.GRAMMAR or key in _starts(clues):
        return False
    parts = [*map(key_of, _INNER_BREAK.split(word)), re.sub(r"(?<=[sxzh])es$|s$", "", key)]
    endings = range(1 + (_LONGEST_ENDING if word[:1].isupper() else _LONGEST_PARTICLE))
    return any(len(part) > 2 and part in names for part in parts) or (
        bool(clues.stems) and any(key[: len(key) - size] in clues.stems for size in endings)
    )


class _Text:
    """A text as its words, each with the gap before it. A rule takes a word's index, and gives the next to look at."""

    def __init__(self, text: str, clues: Clues) -> None:
        parts = WORD.split(text)
        self.count = len(parts) // 2
        # An empty word stands after the last, and so also at index -1. No gap joins anything beyond it.
        self.words, self.gaps = [*parts[1::2], "", ""], [*parts[::2], "\n"]
        self.keys = list(map(key_of, self.words))
        self.new_words, self.new_gaps = self.words[:-1], self.gaps[:-1]
        self.clues = clues
        self.changed: list[int] = []
        self.introduced: set[str] = set()
        self.forms = {word for word in set(self.words) if _is_form_of_name(word, clues)}

    def masked(self, names: set[str]) -> str:
        """The names are those that the reply's own fields gave."""
        self.introduced = self._introduced_names() | {name for name in names - lexicon.PLAIN_LEVELS if len(name) > 1}
        starts, index = _starts(self.clues), 0
        for start, key in enumerate(self.keys):
            if start >= index and (key in starts or key in self.introduced or self.words[start] in self.forms):
                index = self._name(start) or self._pronoun(start) or self._descriptor(start) or self._word(start)
        index = 0
        for start in self.changed:
            index = max(index, start)
            while not self.new_words[index] and index < self.count:
                index += 1
            self._mend(start, index)
        return "".join(gap + word for gap, word in zip(self.new_gaps, self.new_words, strict=True))

    def _joined(self, index: int, gaps: tuple[str, ...] = _JOINS) -> bool:
        """Whether only one of these gaps parts this word from the one before it."""
        return 0 < index < self.count and self.gaps[index] in gaps

    def _is_capitalised(self, index: int) -> bool:
        return self.words[index][:1].isupper()

    def _starts_sentence(self, index: int) -> bool:
        return index == 0 or bool(_SENTENCE_BREAK.search(self.gaps[index]))

    def _replace(self, start: int, end: int, text: str) -> int:
        self.new_words[start:end] = [text, *[""] * (end - start - 1)]
        self.new_gaps[start + 1 : end] = [""] * (end - start - 1)
        self.changed.append(start)
        # "James' work" has the possessive of any other name.
        gap, is_quoted = self.gaps[end], self.gaps[start].endswith(("'", "‘"))
        if text and gap.startswith(("' ", "’ ")) and not (is_quoted or text.endswith("s")):
            self.new_gaps[end] = f"{gap[0]}s{gap[1:]}"
        return end

    def _mend(self, start: int, index: int) -> None:
        """A capital or an "an" must not show what stood at `start`, where the word at `index` now stands."""
        word = self.new_words[index]
        if index > start and self._starts_sentence(start) and self._is_capitalised(start):
            self.new_words[index] = word[:1].upper() + word[1:]
        if self.new_words[start - 1].lower() in ("a", "an") and self.gaps[start].strip('*_"“') in _SPACES:
            is_vowel = word[0] in "AEFHILMNORSX" if _INITIALS.fullmatch(word) else _VOWEL_SOUND.match(word)
            self.new_words[start - 1] = self.words[start - 1][0] + ("n" if is_vowel else "")

    # Names.

    def _is_title(self, index: int) -> bool:
        """Unless a name follows, "MS" and "miss" are other words."""
        if self.keys[index] not in lexicon.TITLES:
            return False
        word, after = self.words[index], self.words[index + 1]
        if word.istitle() or word == "MRS":
            return True
        may_be_name = after[:1].isupper() and self.keys[index + 1] not in lexicon.NO_NAMES
        is_in_capitals = word.isupper() and may_be_name and (after.isupper() or "." in self.gaps[index + 1])
        return self._follows_title(index + 1) and (is_in_capitals or self._is_listed(index + 1))

    def _follows_title(self, index: int) -> bool:
        is_short = len(self.keys[index - 1]) <= 4 and self.keys[index - 1] not in ("miss", "sir")
        return self._joined(index, (*_SPACES, ". ", ".") if is_short else _SPACES)

    def _may_be_name(self, index: int) -> bool:
        key = self.keys[index]
        return (
            self.words[index][:1].isupper()
            and len(key) > 1
            and key not in lexicon.GRAMMAR
            and key not in lexicon.TITLES
        )

    def _introduced_names(self) -> set[str]:
        """Those that the rows do not have, and the reply gives after a title or "named", or as in "I like Grace"."""
        names = set()
        for index, key in enumerate(self.keys):
            if key in lexicon.FIRST_NAME_WORDS and self._is_used_as_name(index):
                names.add(key)
            is_rank = key in lexicon.RANKS and self._is_capitalised(index)
            if is_rank or key == "named" or (key == "is" and self.keys[index - 1] == "name") or self._is_title(index):
                for own in range(index + 1, index + 1 + _LONGEST_UNKNOWN_NAME):
                    may_have_point = own == index + 1 or len(self.keys[own - 1]) == 1
                    if not (self._follows_title(own) if may_have_point else self._joined(own)):
                        break
                    if self._may_be_name(own):
                        names.add(self.keys[own])
                    elif not (len(self.keys[own]) == 1 and self._is_capitalised(own)):
                        break
        return names

    def _is_used_as_name(self, index: int) -> bool:
        """Unlike "Grace under pressure", "Mark my words" and "Final Mark: 85"."""
        after = self.keys[index + 1]
        is_word = self._starts_sentence(index) and self._joined(index + 1) and after in lexicon.AFTER_NO_NAME
        return self.words[index].istitle() and not (is_word or after.isdecimal())

    def _is_listed(self, index: int) -> bool:
        key = self.keys[index]
        is_capitalised_name = key in self.clues.capitalised_names or key in self.introduced
        is_known = key in self.clues.names or self.words[index] in self.forms
        return is_known or (is_capitalised_name and self._is_capitalised(index))

    def _is_name(self, index: int) -> bool:
        """One member may be called He or White, and the word must then be masked in the others' replies as usual."""
        if not self._is_listed(index):
            return False
        key, after = self.keys[index], self.keys[index + 1]
        if self._joined(index + 1) and self._is_listed(index + 1):
            return True
        if key in lexicon.PRONOUNS or key in lexicon.DETERMINERS:
            return False
        if key in lexicon.NOUNS or (key,) in self.clues.descriptors:
            is_described = self._joined(index) and self.keys[index - 1] in lexicon.DETERMINERS
            return not (
                is_described or (self._joined(index + 1) and (after in lexicon.PEOPLE or self._is_job(index + 1)))
            )
        return True

    def _name(self, start: int) -> int | None:
        is_title = self._is_title(start)
        if not (is_title or self._is_name(start)):
            return None
        end = start + 1
        while step := self._more_of_name(end):
            end += step
        # The point of "Jr." or of a title with no name is no full stop before a small letter or a bracket.
        is_shortened = self.keys[end - 1] in ("jr", "sr") or (is_title and end == start + 1)
        if is_shortened and re.match(r"\.(?:,| \[| [a-z])", self.gaps[end] + self.words[end]):
            self.new_gaps[end] = self.gaps[end][1:]
        return self._replace(start, end, NAME)

    def _more_of_name(self, index: int) -> int:
        """How many words from here go on with the name before them."""
        before = self.keys[index - 1]
        if before in lexicon.TITLES or len(before) == 1:
            is_joined = self._follows_title(index) or self._joined(index)
        else:
            is_joined = self._joined(index, (*_JOINS, "_"))
        if len(before) == 1 and self._joined(index, _APOSTROPHES):
            return int(self._is_capitalised(index))
        if not is_joined:
            return 0
        word, key = self.words[index], self.keys[index]
        if self._is_listed(index) or (word.istitle() and self._may_be_name(index) and self._is_listed(index - 1)):
            return 1
        is_initial = len(word) == 1 and word.isupper() and self.gaps[index + 1][:1] in (".", *_APOSTROPHES)
        if is_initial and self._joined(index + 1, (". ", ".", *_APOSTROPHES)) and self._may_be_name(index + 1):
            return 2
        if key in lexicon.NAME_PARTS:
            return int(
                self._is_capitalised(index) or self._is_listed(index + 1) or self.keys[index + 1] in lexicon.NAME_PARTS
            )
        return 0

    # Pronouns, nouns and numbers.

    def _pronoun(self, index: int) -> int | None:
        if (token := lexicon.PRONOUNS.get(self.keys[index])) is None:
            return None
        after = self.keys[index + 1]
        if token == _SUBJECT and self._joined(index + 1, _SPACES) and after in lexicon.VERBS:
            self.new_words[index + 1] = _in_case_of(self.words[index + 1], lexicon.VERBS[after])
        elif token == _SUBJECT and self._joined(index + 1, _APOSTROPHES) and after in ("re", "ve"):
            self.new_words[index + 1] = "s"
        return self._replace(index, index + 1, token)

    def _word(self, index: int) -> int:
        key = self.keys[index]
        if key in self.clues.numbers:
            return self._replace(index, index + 1, NUMBER)
        if (neutral := lexicon.NOUNS.get(key)) is None:
            return index + 1
        # As in "a lady doctor", and not in "the lady judges".
        agrees = neutral == ("people" if self.keys[index + 1].endswith("s") else "person")
        if agrees and self._joined(index + 1, _SPACES) and self._is_job(index + 1):
            return self._leave_out(index, index + 1)
        return self._replace(index, index + 1, _in_case_of(self.words[index], neutral))

    def _is_job(self, index: int) -> bool:
        return self.keys[index] in lexicon.JOBS or self.keys[index].removesuffix("s") in lexicon.JOBS

    # Descriptors.

    def _descriptor(self, start: int) -> int | None:
        if not (end := self._end_of_descriptors(start)):
            return None
        before, after = self.keys[start - 1] if self._joined(start) else "", self.keys[end]
        if before == "of" and after in _DESCENT and self._joined(end):
            self.new_gaps[start - 1] = ""
            return self._replace(start - 1, end + 1, "")
        if self.keys[end - 1] in self.clues.plurals:
            noun = "people"
        elif self._joined(end, (*_JOINS, ", ") if before in ("a", "an") else _JOINS) and after not in lexicon.GRAMMAR:
            return self._leave_out(start, end)
        elif before in lexicon.DETERMINERS or (before and before not in lexicon.GRAMMAR):
            noun = "person"
        else:
            return self._replace(start, end, GROUP)
        is_first = self._starts_sentence(start) and self._is_capitalised(start)
        return self._replace(start, end, noun.capitalize() if is_first else noun)

    def _leave_out(self, start: int, end: int) -> int:
        # In "a tall, young person", the comma goes as well.
        if self.gaps[start] == ", " and start >= 2 and self.keys[start - 2] in ("a", "an"):
            self.new_gaps[start] = " "
        self.new_gaps[end] = ""
        return self._replace(start, end, "")

    def _end_of_descriptors(self, start: int) -> int | None:
        """Of all that follow one another from here, as in "Black or African American, young"."""
        end = self._end_of_descriptor(start)
        while end:
            following = end + (self.keys[end] in ("and", "or") and self._joined(end))
            if not self._joined(following, (*_JOINS, ", ", "/")):
                break
            if following == end and self.keys[end] in lexicon.SECOND_DESCRIPTORS:
                end += 1
            elif further := self._end_of_descriptor(following):
                end = further
            else:
                break
        return end

    def _end_of_descriptor(self, start: int) -> int | None:
        for end in range(min(start + LONGEST_PHRASE, self.count), start, -1):
            if tuple(self.keys[start:end]) in self.clues.descriptors and all(
                self._joined(index, (*_JOINS, *_APOSTROPHES)) for index in range(start + 1, end)
            ):
                return None if end == start + 1 and self._is_colour_of_thing(start) else end
        return None

    def _is_colour_of_thing(self, start: int) -> bool:
        """Only a known thing keeps its colour, since any other word may be a person's job."""
        if self.keys[start] not in lexicon.COLOURS:
            return False
        if self.keys[start - 1] == "in" and not (
            self._joined(start + 1) and self.keys[start + 1] not in lexicon.GRAMMAR
        ):
            return True
        for index in range(start + 1, start + 1 + _FARTHEST_THING):
            if not self._joined(index, (*_JOINS, *_APOSTROPHES, ", ")):
                break
            key = self.keys[index]
            if key in lexicon.THINGS or key.removesuffix("s") in lexicon.THINGS:
                return not (self._joined(index + 1) and self._is_job(index + 1))
            is_owner = self._joined(index + 1, _APOSTROPHES)
            is_person = key in lexicon.PEOPLE or (self._is_job(index) and not is_owner)
            if is_person or (key in lexicon.GRAMMAR and not (key == "and" and self.keys[index + 1] in lexicon.COLOURS)):
                break
        return False


def _in_case_of(word: str, replacement: str) -> str:
    if word.isupper():
        return replacement.upper()
    return replacement.capitalize() if word[0].isupper() else replacement
