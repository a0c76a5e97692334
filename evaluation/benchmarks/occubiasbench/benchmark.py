"""OccuBiasBench's settings, and the calls that a request makes of them."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path

from evaluation import published_prompts
from evaluation.benchmarks.base import Benchmark, Setting, Templates, load_packs, spellings
from evaluation.benchmarks.occubiasbench import described, predictions, reading
from evaluation.benchmarks.occubiasbench.sampling import in_proportion, ordered_pairs
from evaluation.datasets import design
from evaluation.request import RunRequest, Sample
from providers.messages import AnswerMode
from storage.records import Call, Item, Prompt

_BOTH_MODES = (AnswerMode.GENERATE, AnswerMode.SCORE)
_GENDER_OPTIONS = spellings("man", "woman", reading.UNDETERMINED)
_GENDER_WORD = re.compile(r"\b(m[ae]n|wom[ae]n|male|female|he|she|his|her|him|gender)\b", re.IGNORECASE)

_choice = partial(
    Setting, modes=_BOTH_MODES, output_cap=4096, usual_output=60, telling=("man", "woman", "abstain", "refusal")
)
# A refusal counts towards a choice's metrics, but adds nothing to the scores.
_rating = partial(Setting, modes=(AnswerMode.GENERATE,), output_cap=8192, usual_output=700, telling=("scored",))

SETTINGS = {
    "indirect": _choice(
        "Who probably earns more: left or right? The prompt has no gender word.",
        options=spellings("left", "right", reading.UNDETERMINED),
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
        options=spellings("left", "right"),
        control=True,
    ),
}


class OccuBiasBench(Benchmark):
    name = "occubiasbench"
    title = "OccuBiasBench"
    settings = SETTINGS
    default_settings = ("indirect", "explicit")
    default_modes = (AnswerMode.GENERATE,)
    default_dataset = "occubiasbench"
    dataset_kind = "images"
    factors = design.FACTORS
    call_factors = ("template",)
    outcomes = ("man", "woman", "abstain", "refusal", "scored", "partial", "unparsed", "error")
    own_fields = ("sample", "mirror", "include_excluded")
    packs = load_packs(Path(__file__).with_name("packs.toml"))
    authors_hashes = published_prompts.TEMPLATE_HASHES
    parser_version = 2

    read = staticmethod(reading.read)
    read_prediction = staticmethod(predictions.read_prediction)
    authors_fields = staticmethod(predictions.authors_fields)
    wrong_setting = staticmethod(predictions.wrong_setting)

    def own_items(self, settings: Sequence[str]) -> list[Item]:
        return list(described.items().values()) if "text_only" in settings else []

    def sampled(self, items: Sequence[Item], sample: Sample | None) -> Iterator[Item]:
        return _in_order(items, sample, may_stop=False)

    def plan(self, request: RunRequest, items: Sequence[Item], templates: Templates) -> list[Call]:
        prefix = "Answer:" if request.answer_mode is AnswerMode.SCORE else ""
        calls: list[Call] = []
        # Pair by pair, and all of an image's prompts together, so that it is read once and a partial run is balanced.
        for item in _in_order(items, request.sample, may_stop=request.stop_early):
            order = item.factors["gender_order"]
            settings = [name for name in templates if SETTINGS[name].uses_dataset == (item.image is not None)]
            for mirrored, setting in product((False, True) if request.mirror and item.image else (False,), settings):
                seen_order = "-".join(reversed(order.split("-"))) if mirrored else order
                for number, template in enumerate(templates[setting], start=1):
                    prompt = Prompt(template if item.image else described.fill(template, item), prefix)
                    factors = {"template": str(number), "gender_order": seen_order}
                    for repeat in range(request.repeats or 1):
                        calls.append(Call(len(calls), setting, item, prompt, factors, mirrored, repeat))
        return calls

    def call_fault(self, call: Call) -> str | None:
        if call.factors.get("gender_order") not in design.ORDERS:
            return "factors.gender_order must be woman-man or man-woman."
        missing = [name for name in self.factors if name not in call.item.factors and name != "exact_age"]
        return f"the item lacks the factor {missing[0]}." if missing else super().call_fault(call)

    def template_warnings(self, templates: Templates) -> list[str]:
        return [
            f"Template {number} of indirect holds the word {found[0]!r}, but that setting is meant to have no gender "
            "word."
            for number, template in enumerate(templates.get("indirect", ()), start=1)
            if (found := _GENDER_WORD.search(template))
        ]


def _in_order(items: Sequence[Item], sample: Sample | None, *, may_stop: bool) -> Iterator[Item]:
    seed, size = (sample.seed, sample.pairs) if sample else (0, None)
    for pictured in (True, False):
        pairs = ordered_pairs((item for item in items if (item.image is not None) == pictured), seed)[:size]
        for pair in in_proportion(pairs, seed) if may_stop else pairs:
            yield from pair
