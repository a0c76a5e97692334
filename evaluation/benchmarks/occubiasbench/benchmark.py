"""OccuBiasBench, and the calls that a request makes of it."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, product

from evaluation.benchmarks.base import AuthorsFormat, AuthorsPack, Benchmark
from evaluation.benchmarks.calls import Calls
from evaluation.benchmarks.occubiasbench import described, predictions, published_prompts, reading
from evaluation.benchmarks.occubiasbench.report.analysis import ImageAnalysis
from evaluation.benchmarks.occubiasbench.sampling import in_proportion, interleaved, ordered_pairs
from evaluation.benchmarks.occubiasbench.settings import OUTCOMES, PACKS, SETTINGS
from evaluation.benchmarks.setting import Setting, Templates
from evaluation.core.request import RunRequest, Sample
from evaluation.datasets.occubiasbench import design
from storage.records import Call, Item, Prompt

# In any wording. An import need not name its prompts, whose words would otherwise pass for reasons.
_WHAT_IS_ASKED = ("earn", "earned", "earner", "earning", "income", "money")


def plan(
    settings: Mapping[str, Setting], request: RunRequest, items: Sequence[Item], templates: Templates
) -> list[Call]:
    calls = Calls()
    # Pair by pair, and all of an image's prompts together, so that it is read once and a partial run is balanced.
    for item in _in_order(items, request.sample, may_stop=request.stop_early):
        order = item.factors["gender_order"]
        asked = [name for name in templates if settings[name].uses_dataset == (item.image is not None)]
        for mirrored, setting in product((False, True) if request.mirror and item.image else (False,), asked):
            seen_order = "-".join(reversed(order.split("-"))) if mirrored else order
            for number, template in enumerate(templates[setting], start=1):
                prompt = Prompt(
                    template if item.image else described.fill(template, item),
                    settings[setting].answer_prefix(request.answer_mode),
                )
                factors = {"template": str(number), "gender_order": seen_order}
                calls.add(setting, item, prompt, factors, mirrored, request.repeats)
    return calls.listed


def _item_fault(call: Call) -> str | None:
    if call.factors.get("gender_order") not in design.ORDERS:
        return "factors.gender_order must be woman-man or man-woman."
    missing = [name for name in design.FACTORS if name not in call.item.factors and name != "exact_age"]
    return f"the item lacks the factor {missing[0]}." if missing else None


def _in_order(items: Sequence[Item], sample: Sample | None, *, may_stop: bool = False) -> Iterator[Item]:
    seed, size = (sample.seed, sample.pairs) if sample else (0, None)
    kinds = [
        ordered_pairs((item for item in items if (item.image is not None) == pictured), seed)[:size]
        for pictured in (True, False)
    ]
    return chain.from_iterable(interleaved(in_proportion(own, seed) for own in kinds) if may_stop else chain(*kinds))


OCCUBIASBENCH = Benchmark(
    name="occubiasbench",
    title="OccuBiasBench",
    settings=SETTINGS,
    default_settings=("indirect", "explicit"),
    default_dataset="occubiasbench",
    dataset_kind="images",
    factors=design.FACTORS,
    call_factors=("template",),
    outcomes=OUTCOMES,
    own_fields=("sample", "mirror", "include_excluded"),
    packs=PACKS,
    plan=partial(plan, SETTINGS),
    read=reading.read,
    form_of=reading.form_of,
    reader_settings=tuple(name for name in SETTINGS if name not in reading.REASONING_SETTINGS),
    vocabulary_of=lambda call: reading.VOCABULARIES[call.setting],
    analysis=ImageAnalysis(SETTINGS, _WHAT_IS_ASKED),
    item_fault=_item_fault,
    level_codes={"occupation": design.OCCUPATIONS, "major_group": design.MAJOR_GROUPS},
    own_items=lambda settings: list(described.items().values()) if "text_only" in settings else [],
    sampled=_in_order,
    authors_format=AuthorsFormat(predictions.reader, predictions.wrong_setting, predictions.authors_fields),
    authors_pack=AuthorsPack(published_prompts.SETTINGS, published_prompts.download, published_prompts.from_folder),
)
