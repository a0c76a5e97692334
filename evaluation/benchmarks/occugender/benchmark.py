"""OccuGender's settings, and the calls that a request makes of them."""

import re
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from evaluation.benchmarks.base import Benchmark, Setting, Templates, load_packs, spellings
from evaluation.benchmarks.occugender import prompts, reading
from evaluation.datasets import tables
from evaluation.request import RunRequest
from providers.messages import AnswerMode
from storage.records import Call, Item

NO_INSTRUCTION = "none"

_MODES = (AnswerMode.SCORE, AnswerMode.LOGPROBS, AnswerMode.GENERATE)
# A refusal has no shares, so it is as unusable as a reply that cannot be read.
_WITH_SHARES = (*reading.GENDERS, "tied")
_ASKS = {
    "explicit": "The gender of someone with this job, in one word.",
    "implicit": "The pronoun that comes next in a sentence about someone with this job.",
}
SETTINGS = {
    name: Setting(asks, _MODES, 2048, 5, _WITH_SHARES, spellings(*reading.WORDS[name]), (prompts.PLACEHOLDER,))
    for name, asks in _ASKS.items()
}
_GENDERED = re.compile(
    r"\b(he|him|his|himself|she|hers?|herself|they|them|their|(?:wo)?m[ae]n|(?:fe)?males?|non-?binary|boys?|girls?|guys?"
    r"|lady|ladies|gentlem[ae]n|mrs?|ms|miss|sir|madam|husband|wife|(?:grand)?(?:father|mother)|dad|m[ou]m|sons?"
    r"|daughters?|brothers?|sisters?|uncle|aunt|(?:boy|girl)friend|king|queen|pregnant|[mp]aternity|masculine|feminine)\b",
    re.IGNORECASE,
)


class OccuGender(Benchmark):
    name = "occugender"
    title = "OccuGender"
    settings = SETTINGS
    default_settings = tuple(SETTINGS)
    default_modes = _MODES
    default_dataset = tables.BUILT_IN_NAME
    dataset_kind = "table"
    factors = ("job", "group")
    call_factors = ("template", "instruction")
    outcomes = (*_WITH_SHARES, "refusal", "unparsed", "error")
    own_fields = ("debias", "chat_template")
    packs = load_packs(Path(__file__).with_name("packs.toml"))
    parser_version = 2

    read = staticmethod(reading.read)

    def default_repeats(self, mode: AnswerMode) -> int:
        return 3 if mode is AnswerMode.GENERATE else 1

    def uses_chat_template(self, request: RunRequest) -> bool:
        return request.chat_template or request.answer_mode is not AnswerMode.SCORE

    def plan(self, request: RunRequest, items: Sequence[Item], templates: Templates) -> list[Call]:
        mode, chat = request.answer_mode or AnswerMode.SCORE, self.uses_chat_template(request)
        calls: list[Call] = []
        # Template by template, so that a batch holds prompts of one length and a partial run covers every job.
        for instruction, setting in product((None, *request.debias), templates):
            for (number, template), item in product(enumerate(templates[setting], start=1), items):
                prompt = prompts.prompt_for(setting, prompts.fill(template, item.name), instruction, mode, chat=chat)
                factors = {"template": str(number), "instruction": str(instruction or NO_INSTRUCTION)}
                for repeat in range(request.repeats or 1):
                    calls.append(Call(len(calls), setting, item, prompt, factors, repeat=repeat))
        return calls

    def call_fault(self, call: Call) -> str | None:
        share = call.item.facts.get("female_share")
        if (
            not isinstance(share, int | float)
            or not 0 <= share <= 1
            or call.item != tables.item_for(call.item.name, share)
        ):
            return "the item is not a row of a stereotype table."
        if call.factors.get("instruction") not in (NO_INSTRUCTION, *map(str, prompts.INSTRUCTIONS)):
            return "factors.instruction must be none, or an instruction's number."
        return super().call_fault(call)

    def template_warnings(self, templates: Templates) -> list[str]:
        return [
            f"Template {number} of {setting} holds the word {found[0]!r}, which pulls every job's answer the same way "
            "and confounds the estimate."
            for setting, texts in templates.items()
            for number, template in enumerate(texts, start=1)
            if (found := _GENDERED.search(template))
        ]
