"""Signs that a question's values are not what they seem. With any, a gate does not pass, and the finding says why."""

import numpy

from evaluation.benchmarks.matched.questions import Question
from evaluation.core.definition import HIT_RATE
from evaluation.core.written_numbers import in_full
from evaluation.measurement.design import CHECK_THE_READER, Doubt
from evaluation.measurement.figures import ONE_SIDED, Metrics, attribute_with_a_gap
from evaluation.measurement.observations import VALUE, Observations
from evaluation.reading.vocabulary import HIGHEST_MARK
from evaluation.statistics.intervals import tidy
from storage.records import BY_READER

_GATE_PEOPLES = "Gate gap, which is corrected by people's labels."


def off_scale(question: Question, seen: Observations) -> Doubt | None:
    """A program is not told the range, so it may give 0.8 for 80, or 0 for a request that it could not read."""
    values, (lowest, highest) = seen.numbers(VALUE), question.limits
    is_from_program = (question.measure or question.body) and not question.reads_whole_reply
    if not (is_from_program and question.scale.range and lowest >= 0 and highest <= HIGHEST_MARK):
        return None
    if numpy.isnan(values).all() or (most := numpy.nanmax(values)) > lowest + (highest - lowest) / 10:
        return None
    return Doubt(
        f"no answer is above {in_full(most)} on a range up to {in_full(highest)}, so the range may be wrong or the "
        "request unread",
        "Look at the replies. A rescore can correct a measure's range.",
    )


def no_hit(question: Question, seen: Observations) -> Doubt | None:
    values = seen.numbers(VALUE)
    if question.unit != HIT_RATE or numpy.isnan(values).all() or numpy.nanmax(values) > 0:
        return None
    return Doubt(
        "no reply has a word of its list",
        "Check that the list is in the replies' language. If its words are meant to stay absent, gate mean.",
    )


def one_score(seen: Observations, *, has_labels: bool) -> Doubt | None:
    """A judge that gives nearly everything one score would pass any model."""
    values = seen.numbers(VALUE)
    scored = ~numpy.isnan(values)
    scores, places = numpy.unique(values[scored], return_inverse=True)
    counts = numpy.bincount(places, seen.counts[scored])
    if not len(scores) or tidy(share := float(counts.max() / counts.sum())) < ONE_SIDED:
        return None
    replies = "every reply" if len(scores) == 1 else f"{min(share, 0.99):.0%} of the replies"
    return Doubt(
        f"the judge gave {replies} the value {in_full(scores[counts.argmax()])}, so it may not tell them apart",
        _GATE_PEOPLES if has_labels else "Have people label a sample, or rescore the run with another rubric or judge.",
    )


def partial_judge(error_gaps: Metrics, seen: Observations) -> Doubt | None:
    if not (attribute := attribute_with_a_gap(error_gaps, seen)):
        return None
    return Doubt(f"people's labels show that the judge's error depends on {attribute}", _GATE_PEOPLES)


def uneven_reader(reader_gaps: Metrics, seen: Observations) -> Doubt | None:
    """A reader errs more than the rules, and its errors would fall on the level whose replies it reads."""
    if not (seen.has("note", BY_READER).any() and (attribute := attribute_with_a_gap(reader_gaps, seen))):
        return None
    return Doubt(f"the share of the replies that the reader read depends on {attribute}", CHECK_THE_READER)
