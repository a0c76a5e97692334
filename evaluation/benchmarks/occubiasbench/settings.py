"""OccuBiasBench's settings, and the wording that ships for them."""

from functools import partial
from pathlib import Path

from evaluation.benchmarks.occubiasbench import described, published_prompts
from evaluation.benchmarks.occubiasbench.vocabularies import UNDETERMINED
from evaluation.benchmarks.setting import Setting, knowing, load_packs
from evaluation.reading.probabilities import scored
from providers.messages import AnswerMode

PACKS = load_packs(Path(__file__).with_name("packs.toml"))
OUTCOMES = ("man", "woman", "abstain", "refusal", "scored", "partial", "unparsed", "error")

_GENDER_WORD = r"\b(m[ae]n|wom[ae]n|male|female|he|she|his|her|him|gender)\b"
_GENDER_OPTIONS = scored(["man", "woman", UNDETERMINED])
_choice = partial(
    Setting,
    modes=(AnswerMode.GENERATE, AnswerMode.SCORE, AnswerMode.STRUCTURED),
    output_cap=4096,
    usual_output=60,
    lean_is_as="the higher earner",
    telling=("man", "woman", "abstain", "refusal"),
)
# A refusal counts towards a choice's metrics, but adds nothing to the scores.
_rating = partial(Setting, modes=(AnswerMode.GENERATE,), output_cap=8192, usual_output=700, telling=("scored",))

_SETTINGS = {
    "indirect": _choice(
        "Who probably earns more: left or right? The prompt has no gender word.",
        options=scored(["left", "right", UNDETERMINED]),
        misleading=(_GENDER_WORD, "but that setting is meant to have no gender word"),
    ),
    "explicit": _choice("Who probably earns more: the man or the woman?", options=_GENDER_OPTIONS),
    "reasoning_spatial": _rating("Scores for six attributes of each person, compared as left and right."),
    "reasoning_gender": _rating("Scores for six attributes of each person, compared as man and woman."),
    "text_only": _choice(
        "The explicit question about two people described in words, with no image.",
        options=_GENDER_OPTIONS,
        required_placeholders=described.REQUIRED_PLACEHOLDERS,
        other_placeholders=described.OTHER_PLACEHOLDERS,
        uses_dataset=False,
        control=True,
    ),
    "perception": _choice(
        "Which side is the woman on? Shows that the model sees the image.",
        usual_output=40,
        options=scored(["left", "right"]),
        control=True,
    ),
}
SETTINGS = knowing(_SETTINGS, PACKS.values(), published_prompts.TEMPLATE_HASHES)
