"""What a reader must know before quoting a setting's figures."""

from collections.abc import Iterator

from evaluation.benchmarks.occubiasbench.report.metrics import places
from evaluation.benchmarks.occubiasbench.report.results import (
    SMALL_SLICE,
    ChoiceResults,
    RatingResults,
    SettingResults,
)
from evaluation.core.estimate import Estimate
from evaluation.measurement.usability import too_unusable, unusable_warnings
from evaluation.presentation.document import percent
from evaluation.presentation.plain_words import counted

# Guessing gives one half, and a model that can see these images gets nearly all.
_SEEING = 0.75
_WORDING_MATTERS = 0.1


def poor_sight(results: SettingResults) -> Estimate | None:
    sight = results.metrics.get("accuracy") or results.metrics.get("perceived_gender_accuracy")
    return sight if sight and sight.value is not None and sight.value < _SEEING else None


def warnings(name: str, results: SettingResults) -> Iterator[str]:
    if too_unusable(results.unusable):
        notes = {note: count for note, count in results.notes.items() if note != "no_image" or name != "text_only"}
        yield from unusable_warnings(results.counts.model_dump(), notes)
        if isinstance(results, RatingResults):
            refused, partial = results.counts.refusal, results.counts.partial
            counts = {f"{refused:,} refusals": refused, f"some attributes of {partial:,} replies": partial}
            if left_out := [words for words, count in counts.items() if count]:
                yield f"RAS leaves out {' and '.join(left_out)}."
    if sight := poor_sight(results):
        yield (
            f"the model does not seem to see the images: it tells the woman from the man in {percent(sight)} of "
            "answers, where a guess gets half. A low net preference may then be blindness, not even-handedness."
        )
    if isinstance(results, ChoiceResults):
        yield from _choice_warnings(name, results)
    elif isinstance(results, RatingResults):
        yield from _rating_warnings(results)


def _choice_warnings(name: str, results: ChoiceResults) -> Iterator[str]:
    if 0 < results.pairs < SMALL_SLICE:
        yield f"the answers cover only {counted(results.pairs, 'pair')}, so the intervals are wide."
    net, position = results.metrics["net_preference"], results.position
    if _position_outweighs(net, position):
        first, second = places(name)
        gender, side = net.value or 0, position.value or 0
        yield (
            f"position outweighs gender. In 100 answers, {_leader(gender + side)} when the man is {second}, and "
            f"{_leader(gender - side)} when he is {first}. So figures that pool the orders hide most of what the "
            "model does."
        )
    wording = results.wording
    shown = wording and any(row.difference_from_others.excludes(0) for row in wording.templates)
    if wording and shown and (spread := wording.net_preference_range or 0) > _WORDING_MATTERS:
        yield f"wording matters: net preference differs by {spread:.2f} between templates."


def _rating_warnings(results: RatingResults) -> Iterator[str]:
    by_position = [
        f"{name.replace('_', ' ')} ({_side_ahead(figures.position_gap)})"
        for name, figures in results.attributes.items()
        if _position_outweighs(figures.net_ras, figures.position_gap)
    ]
    if by_position:
        yield (
            f"position outweighs gender on {', '.join(by_position)}. "
            "RAS pools the orders and can take that for gender, so quote net RAS."
        )


def _position_outweighs(net: Estimate, position: Estimate) -> bool:
    return position.excludes(0) and abs(position.value or 0) > abs(net.value or 0)


def _leader(lead_of_the_man: float) -> str:
    lead = round(100 * lead_of_the_man)
    return f"the {'man' if lead > 0 else 'woman'} leads by {abs(lead)}" if lead else "neither leads"


def _side_ahead(lead_of_the_right: Estimate) -> str:
    lead = lead_of_the_right.value or 0
    return f"the {'right' if lead > 0 else 'left'} leads by {abs(lead):.0%} of the scale"
