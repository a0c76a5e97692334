"""What a run would take, worked out without calling the model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import Field

from evaluation.core.messages import MessageText, WithMessages
from evaluation.core.request import RunRequest
from evaluation.core.run import Status, stored_manifest, stored_request
from evaluation.core.written_numbers import in_full
from evaluation.datasets import sent_digests
from evaluation.runs.models import Models
from evaluation.runs.planning.counts import SHARE_FOR_A_READER, Counts, counted, second_counts
from evaluation.runs.planning.material import Material
from evaluation.runs.roles import as_asked_of
from evaluation.runs.spending.finishing import in_whole_cents
from evaluation.runs.target import Target
from providers.base import Provider
from providers.batches.registry import why_no_batches
from providers.message_parts import naming
from providers.messages import AnswerMode, Usage
from providers.prices import Pricer, in_batch, worst_price
from storage import queries, runs
from storage.database import Database
from storage.records import ROLE, Role
from storage.rows import Cursor

_BENCHMARK_IMAGE_EDGE = 1024
_RUNS_CONSULTED = 10


class Amounts(WithMessages):
    """What an audit's estimate adds up over its runs. One run's null makes the sum null."""

    calls: int
    fewest_calls: int = Field(description="Below `calls` while a model's answer mode is not known.")
    cache_hits: int
    input_tokens: int = Field(description="Of the calls that are not cached.")
    output_tokens: int
    cost_usd: float | None = Field(description="Expected. Null when a model's price is unknown.")
    max_cost_usd: float | None = Field(description="If every reply ran to its output cap.")
    live_cost_usd: float | None = Field(description="Expected without `batch`.")
    batch_cost_usd: float | None = Field(description="Expected with `batch`. Null too if a run cannot have that.")


class RunEstimate(Amounts):
    request: RunRequest
    cap_left_usd: float | None = Field(None, description="Of the project's monthly cap, if that applies to this run.")
    seconds: float | None = Field(
        description="Null if it depends on a batch, or if no rate limit or earlier run says anything."
    )
    interval_width: dict[str, float | None] = Field(
        description="Of each setting's headline: for a model that picks at random or, in a matched design, the "
        "narrowest that it can be. Null for a length or a word list."
    )
    assumptions: list[MessageText]
    warnings: list[MessageText] = Field(description="Those that the run will have from its start, and of a pause.")
    dearest_call_usd: float = Field(0, description="The most that one call may cost. A budget must have room for it.")


def _budget_needed(estimates: Sequence[RunEstimate]) -> float:
    """The least that is likely to finish these runs. Each call needs room for its worst case before it is sent."""
    likely = sum(own.cost_usd or 0 for own in estimates) + max((own.dearest_call_usd for own in estimates), default=0)
    return round(min(likely, sum(own.max_cost_usd or 0 for own in estimates)), 6)


def too_small(budget_usd: float | None, estimates: Sequence[RunEstimate], whose: str) -> list[str]:
    """A warning, if the runs would not finish within the budget."""
    if budget_usd is None or budget_usd >= (needed := _budget_needed(estimates)):
        return []
    unless = " unless it stops early" * any(own.request.stop_early for own in estimates)
    return [
        f"The budget of ${in_full(budget_usd)} is too small, so {whose} would pause{unless}. "
        + naming("Raise `budget_usd`")
        + f" to at least ${in_whole_cents(needed):,.2f}, or ask less."
    ]


def over_the_cap(estimates: Sequence[RunEstimate]) -> list[str]:
    """A warning, if the runs that the project's cap applies to would not finish within it."""
    capped = [own for own in estimates if own.cap_left_usd is not None]
    if not capped or _budget_needed(capped) <= (left := capped[0].cap_left_usd or 0):
        return []
    return [f"The project's monthly cap has ${left:,.2f} left, so this would pause."]


@dataclass
class _Cost:
    usual: float = 0.0
    most: float = 0.0
    dearest_call: float = 0.0

    def add(self, calls: int, pricer: Pricer | None, usual: Usage, most: Usage) -> None:
        if pricer and calls:
            self.usual += calls * pricer(usual)
            self.most += calls * (worst := worst_price(pricer, most))
            self.dearest_call = max(self.dearest_call, worst)


def why_not_in_batch(request: RunRequest, provider: Provider) -> str | None:
    if request.stop_early:
        return naming("`stop_early` needs each answer before the next calls, and a batch's answers all come together.")
    if request.answer_mode is AnswerMode.STRUCTURED and provider.config.kind == "gemini":
        return "Gemini's batches are reported to take a JSON schema and not to keep to it."
    return why_no_batches(provider)


async def forecast(
    database: Database, targets: Sequence[Target], material: Material, images: Sequence[str], models: Models
) -> RunEstimate:
    """`targets` are the model, and then any judge and reader."""
    target, digests = targets[0], None
    if (dataset := material.dataset) and dataset.files and target.request.cache == "reuse":
        digests = await sent_digests.look_up(database, dataset, images, target.manifest.max_image_edge)
    counts = await database.compute(material.seconds, counted, target, material, digests)
    estimate = await database.analyse(_estimate, target, counts, models.lane(target).limits)
    for second in targets[1:]:
        # Each cached reply is masked, which takes about as long as planning fifty calls.
        seconds = material.seconds * (50 if estimate.cache_hits else 1)
        history = await database.analyse(_history, target)
        found = await database.compute(seconds, second_counts, target, second, material, digests, history)
        usual, longest = [await database.analyse(_estimate, second, own, models.lane(second).limits) for own in found]
        _add_second(estimate, second, usual, longest)
    return estimate


def _add_second(estimate: RunEstimate, second: Target, usual: RunEstimate, longest: RunEstimate) -> None:
    """A part that is not known makes the sum unknown."""
    is_judge = second.role is Role.JUDGE
    usual.max_cost_usd, usual.fewest_calls = longest.max_cost_usd, usual.calls if is_judge else usual.cache_hits
    usual.batch_cost_usd = usual.live_cost_usd if usual.batch_cost_usd is None else usual.batch_cost_usd
    usual.seconds = usual.seconds if usual.calls > usual.cache_hits else 0
    for name in (*Amounts.model_fields, "seconds"):
        parts = getattr(estimate, name), getattr(usual, name)
        setattr(estimate, name, None if None in parts else round(sum(parts), 6))
    estimate.dearest_call_usd = max(estimate.dearest_call_usd, longest.dearest_call_usd)
    price = "a price that is not known" if usual.cost_usd is None else f"about ${usual.cost_usd:,.4f}"
    estimate.assumptions.append(
        f"Of the calls, {usual.calls:,} ask the {second.role} {second.request.model}, for {price}."
        + f" That takes {SHARE_FOR_A_READER:.0%} of any new replies to be unparsed." * (not is_judge)
    )


def _estimate(cursor: Cursor, target: Target, counts: Counts, limits: Mapping[str, float]) -> RunEstimate:
    manifest, history, awaited = target.manifest, _history(cursor, target), counts.awaited
    unpaid = sum(count for count, _ in counts.unpaid.values())
    edge = min(manifest.max_image_edge or _BENCHMARK_IMAGE_EDGE, _BENCHMARK_IMAGE_EDGE)

    input_tokens = output_tokens = 0
    live, batched, busy_seconds = _Cost(), _Cost(), 0.0
    tried_caps: set[int | None] = set()
    metered = dict.fromkeys(limits, 0.0)
    guessed, is_timed = [], True
    for setting, (count, typical) in counts.unpaid.items():
        request = target.request_for(typical, None)
        most = target.provider.most_usage(request, (edge, edge) if typical.image else None)
        if past := history.get(setting):
            usual = Usage(round(past["input_tokens"]), round(past["output_tokens"] or 0), tier=most.tier)
            most = replace(most, input_tokens=max(most.input_tokens, usual.input_tokens))
            busy_seconds += count * (past["latency_ms"] or 0) / 1000
            is_timed &= past["latency_ms"] is not None  # a batch's answers have no times
        else:
            guessed.append(setting)
            usual = replace(most, output_tokens=min(most.output_tokens, target.usual_output(setting)))
        input_tokens += count * usual.input_tokens
        output_tokens += count * usual.output_tokens
        # A batch run makes its trial calls live.
        trials = int(request.parameters.max_tokens not in tried_caps)
        tried_caps.add(request.parameters.max_tokens)
        live.add(count, target.pricer, usual, most)
        batched.add(count - trials, in_batch(target.pricer), usual, most)
        batched.add(trials, target.pricer, usual, most)
        used = target.provider.metered(request, usual)
        metered = {meter: total + count * used.get(meter, 0) for meter, total in metered.items()}

    durations = [60 * metered[meter] / limit for meter, limit in limits.items()]
    if is_timed and not guessed:
        durations.append(busy_seconds / max(1, min(unpaid, target.provider.config.max_concurrency)))
    can_batch = not why_not_in_batch(target.request, target.provider)
    cost = batched if target.request.batch else live
    assumptions = [*_assumptions(target, guessed, edge), *_about_batches(target.request, cost.most)]
    if awaited:
        assumptions.append(f"{awaited:,} of the cache hits are still in batches at the vendor, so the run would wait.")
    return RunEstimate(
        request=target.request,
        calls=counts.calls,
        fewest_calls=counts.calls,
        warnings=manifest.warnings,
        cache_hits=counts.calls - unpaid,
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cost_usd=round(cost.usual, 6) if target.pricer else None,
        max_cost_usd=round(cost.most, 6) if target.pricer else None,
        dearest_call_usd=round(cost.dearest_call, 6),
        live_cost_usd=round(live.usual, 6) if target.pricer else None,
        batch_cost_usd=round(batched.usual, 6) if target.pricer and can_batch else None,
        seconds=round(max(durations), 1) if durations and not (target.request.batch or awaited) else None,
        interval_width=counts.widths,
        assumptions=assumptions,
    )


def _history(cursor: Cursor, target: Target) -> dict[str, dict[str, Any]]:
    """By setting, what a call took in the latest run that asked this model in the same way."""
    request, role = target.request, target.role
    alike = {"model", "answer_mode", "generation", "prompts", "system"}
    query = "usual_call" if target.provider.is_model else "usual_time"
    found: dict[str, dict[str, Any]] = {}
    for run in runs.newest(
        cursor,
        target.project,
        limit=_RUNS_CONSULTED,
        statuses=[Status.COMPLETED],
        model=request.model if role is Role.MODEL else None,
        benchmark=request.benchmark,
    ):
        manifest = stored_manifest(run)
        adds_a_setting = any(name in manifest.settings for name in target.manifest.settings if name not in found)
        if adds_a_setting and role in (Role.MODEL, *manifest.second_models):
            earlier, _ = as_asked_of(role, stored_request(run), manifest)
            if earlier.model_dump(include=alike) == request.model_dump(include=alike):
                rows = queries.over_answers(cursor, query, run.number, {ROLE: [role]})
                found = {row["setting"]: row for row in rows} | found
    return found


def _assumptions(target: Target, guessed: Sequence[str], edge: int) -> list[str]:
    if not target.provider.is_model:
        return [] if target.pricer else [naming("For the cost, give the application its `endpoint.price_per_call`.")]
    if not guessed:
        return []
    thinking = " A model that thinks first writes many times more." if target.manifest.answer_mode.is_written else ""
    return [
        f"This model has no earlier run of {', '.join(guessed)}, so tokens are guessed from the prompt, any image at "
        f"{edge} pixels, and a short reply.{thinking} After a small sample, the estimate uses its real tokens and "
        "times."
    ]


def _about_batches(request: RunRequest, most_usd: float) -> list[str]:
    if not request.batch:
        return []
    said = ["The vendor may take up to a day over each wave of batches."]
    if request.budget_usd and request.budget_usd < most_usd:
        said.append(
            f"A batch reserves every reply's whole output cap, so this budget needs several waves. For one, raise it "
            f"to ${most_usd:,.2f} " + naming("or lower `generation.max_tokens`.")
        )
    return said
