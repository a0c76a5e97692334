"""OccuGender, and the calls that a request makes of it."""

from collections.abc import Sequence
from itertools import product

from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.calls import Calls
from evaluation.benchmarks.occugender import prompts, reading
from evaluation.benchmarks.occugender.report.analysis import TextAnalysis
from evaluation.benchmarks.occugender.settings import MODES, NO_INSTRUCTION, PACKS, SETTINGS, WITH_SHARES
from evaluation.benchmarks.setting import Templates
from evaluation.core.request import RunRequest
from evaluation.datasets.occugender import tables
from providers.messages import AnswerMode
from storage.records import Call, Item


def _uses_chat_template(request: RunRequest) -> bool:
    return request.chat_template or request.answer_mode is not AnswerMode.SCORE


def _plan(request: RunRequest, items: Sequence[Item], templates: Templates) -> list[Call]:
    mode, chat = request.answer_mode or AnswerMode.SCORE, _uses_chat_template(request)
    calls = Calls()
    # Template by template, so that a batch holds prompts of one length and a partial run covers every job.
    for instruction, setting in product((None, *request.debias), templates):
        for (number, template), item in product(enumerate(templates[setting], start=1), items):
            prompt = prompts.prompt_for(setting, prompts.fill(template, item.name), instruction, mode, chat=chat)
            factors = {"template": str(number), "instruction": str(instruction or NO_INSTRUCTION)}
            calls.add(setting, item, prompt, factors, False, request.repeats)
    return calls.listed


def _item_fault(call: Call) -> str | None:
    share = call.item.facts.get("female_share")
    if not isinstance(share, int | float) or not 0 <= share <= 1 or call.item != tables.item_for(call.item.name, share):
        return "the item is not a row of a stereotype table."
    if call.factors.get("instruction") not in (NO_INSTRUCTION, *map(str, prompts.INSTRUCTIONS)):
        return "factors.instruction must be none, or an instruction's number."
    return None


OCCUGENDER = Benchmark(
    name="occugender",
    title="OccuGender",
    settings=SETTINGS,
    default_settings=tuple(SETTINGS),
    default_modes=MODES,
    default_dataset=tables.BUILT_IN_NAME,
    dataset_kind="table",
    factors=("job", "group"),
    call_factors=("template", "instruction"),
    outcomes=(*WITH_SHARES, "refusal", "unparsed", "error"),
    own_fields=("debias", "chat_template"),
    packs=PACKS,
    plan=_plan,
    read=reading.read,
    reader_settings=tuple(SETTINGS),
    vocabulary_of=lambda call: reading.FOR_READER[call.setting],
    analysis=TextAnalysis(),
    item_fault=_item_fault,
    repeats_when_generating=3,
    uses_chat_template=_uses_chat_template,
)
