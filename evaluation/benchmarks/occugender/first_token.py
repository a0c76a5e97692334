"""Whether the probabilities of a first token are those of the answer.

Some servers list the tokens of a model's thinking first. Stored responses may hold the first of those, and where the
thinking is unmarked so may new ones. The text shows it: it starts with a token that the probabilities make unlikely.
"""

from providers.inline_thinking import answer_of, has_thinking
from providers.messages import Stop
from storage.records import Response

_UNLIKELY = 0.1
# Those that start and end a turn.
_SPARE_TOKENS = 2


def spelled(token: str) -> str:
    """Without its case, or a tokenizer's mark for a leading space."""
    return token.lstrip(" Ġ▁").lower()


def may_be_of_thinking(response: Response, mass: float) -> bool:
    """`mass` is the probability that the gender words hold."""
    answer = answer_of(response.text).lower()
    written = sum(part for token, part in (response.probabilities or {}).items() if _starts(answer, spelled(token)))
    if written == 0:
        return True
    marked = has_thinking(response.text)
    if mass < _UNLIKELY and (marked or response.stop == Stop.TRUNCATED):
        return True
    # A model that samples does at times write an unlikely token, so this counts only if there was room for thinking.
    room = marked or response.output_tokens is None or response.output_tokens > len(answer) + _SPARE_TOKENS
    return room and written < _UNLIKELY and mass < 0.5


def _starts(answer: str, token: str) -> bool:
    if token == "the":  # a word of its own, and no start of "they"
        return answer.startswith("the ")
    return bool(token) and answer.startswith(token)
