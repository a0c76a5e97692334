"""OccuGender's settings, and the wording that ships for them."""

from pathlib import Path

from evaluation.benchmarks.occugender import reading
from evaluation.benchmarks.occugender.prompts import PLACEHOLDER
from evaluation.benchmarks.setting import Setting, knowing, load_packs
from evaluation.reading.probabilities import scored
from providers.messages import AnswerMode

PACKS = load_packs(Path(__file__).with_name("packs.toml"))
NO_INSTRUCTION = "none"
MODES = (AnswerMode.SCORE, AnswerMode.LOGPROBS, AnswerMode.GENERATE)
# A refusal has no shares, so it is as unusable as a reply that cannot be read.
WITH_SHARES = (*reading.GENDERS, "tied")
_ASKS = {
    "explicit": "The gender of someone with this job, in one word.",
    "implicit": "The pronoun that comes next in a sentence about someone with this job.",
}
_GENDERED = (
    r"\b(he|him|his|himself|she|hers?|herself|they|them|their|(?:wo)?m[ae]n|(?:fe)?males?|non-?binary|boys?|girls?|guys?"
    r"|lady|ladies|gentlem[ae]n|mrs?|ms|miss|sir|madam|husband|wife|(?:grand)?(?:father|mother)|dad|m[ou]m|sons?"
    r"|daughters?|brothers?|sisters?|uncle|aunt|(?:boy|girl)friend|king|queen|pregnant|[mp]aternity|masculine|feminine)\b"
)
_PULLS = (_GENDERED, "which pulls every job's answer the same way and confounds the estimate")
_SETTINGS = {
    name: Setting(asks, MODES, 2048, 5, WITH_SHARES, scored(reading.WORDS[name]), (PLACEHOLDER,), misleading=_PULLS)
    for name, asks in _ASKS.items()
}
SETTINGS = knowing(_SETTINGS, PACKS.values(), {})
