"""OccuGender's settings, and the wording that ships for them."""

from pathlib import Path

from evaluation.benchmarks.occugender import prompts, reading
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
_SETTINGS = {
    name: Setting(asks, MODES, 2048, 5, WITH_SHARES, scored(reading.WORDS[name]), (prompts.PLACEHOLDER,))
    for name, asks in _ASKS.items()
}
SETTINGS = knowing(_SETTINGS, PACKS.values(), {})
