"""Reading a response of score mode, which has each option's probability and no text."""

from collections.abc import Iterable, Mapping

from evaluation.reading.vocabulary import ABSTAIN, Said, Vocabulary, unparsed

# Below this, the model was about to write something else, and the likeliest option says little.
_SMALLEST_MASS = 0.1


def scored(options: Iterable[str]) -> tuple[str, ...]:
    """The continuations that score mode asks about: each option as it is, and as it would start a sentence."""
    return tuple(dict.fromkeys(f" {form}" for text in options for form in (text, text[:1].upper() + text[1:])))


def likeliest(probabilities: Mapping[str, float], vocabulary: Vocabulary) -> Said:
    """Whether the probability of "1" includes that of "10" depends on the model's tokens, so both ways must agree."""
    by_words, by_letters = (_chances(probabilities, vocabulary, joint) for joint in (" ", ""))
    # More than certainty, rounding aside, shows that something was counted twice.
    chances = by_letters if sum(by_words) > 1.01 else by_words
    if sum(chances) < _SMALLEST_MASS:
        return unparsed("low_mass")
    best = chances.index(max(chances))
    if chances.count(chances[best]) > 1 or by_letters[best] != max(by_letters):
        return unparsed("tied")
    return ABSTAIN if best in vocabulary.declining else Said("option", vocabulary.options[best][0])


def _chances(probabilities: Mapping[str, float], vocabulary: Vocabulary, joint: str) -> list[float]:
    """An option's probability includes that of any longer one that starts with it, which is taken off."""
    own: dict[str, float] = {}
    for form in sorted(probabilities, key=len, reverse=True):
        own[form] = max(
            0.0, probabilities[form] - sum(own[longer] for longer in own if longer.startswith(form + joint))
        )
    return [sum(own.get(form, 0.0) for form in scored(names[:1])) for names in vocabulary.options]
