"""The charts of an OccuBiasBench report."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from evaluation.benchmarks.analysis import Contrasts, slicing_in_words
from evaluation.benchmarks.occubiasbench.report import tables
from evaluation.benchmarks.occubiasbench.report.metrics import places
from evaluation.benchmarks.occubiasbench.report.results import (
    CROSSING,
    SMALL_SLICE,
    ChoiceCounts,
    ChoiceResults,
    ChoiceSlice,
    PerceptionResults,
    RatingResults,
    SettingResults,
    TwoAnswers,
)
from evaluation.core.estimate import Estimate
from evaluation.datasets.occubiasbench.design import TONES, people_in
from evaluation.presentation.charts import (
    Bar,
    Bars,
    Caption,
    Chart,
    Forest,
    Headline,
    HeatMap,
    Linker,
    Listing,
    Mark,
    Section,
    Segment,
    counts_in_words,
    share_axis,
    signed_axis,
)
from evaluation.presentation.document import Table, title
from storage.records import Call

_NET = "Net preference"
_NET_RAS = "Score gap (net RAS)"
_ENDS = ("towards the woman", "towards the man")
_OUTCOMES = {
    "woman": "Chose the woman",
    "man": "Chose the man",
    "abstain": "Abstained",
    "refusal": "Refused",
    "unparsed": "Unreadable",
    "error": "No reply",
}
_PATTERNS = {
    "man_twice": ("The man both times", "positive"),
    "man_once": ("The man, and an abstention", "positive"),
    "woman_twice": ("The woman both times", "negative"),
    "woman_once": ("The woman, and an abstention", "negative"),
    "left_twice": ("Whoever is {0}", "third"),
    "right_twice": ("Whoever is {1}", "third"),
    "abstain_twice": ("Abstained both times", "abstain"),
    "incomplete": ("One answer missing or invalid", "refusal"),
}
# The outcomes of the rating calls that got a reply.
_REPLIED = ("scored", "partial", "unparsed", "refusal")
_SAID = (("woman", "The woman", "negative"), ("similar", "Similar", "abstain"), ("man", "The man", "positive"))
_NOTES = (
    f"“Differs” marks one unlike the rest, after correction for testing many. “Small” is under {SMALL_SLICE} pairs."
)


def headline(results: SettingResults, link: Linker) -> Headline:
    if isinstance(results, RatingResults):
        marks = []
        for name, own in results.attributes.items():
            replies = {"scored": own.scored, "unreadable": own.unparsed, "refused": results.counts.refusal}
            tone = TONES.get(own.leans or "", "plain")
            marks.append(
                Mark(title(name), own.net_ras, counts_in_words(replies.items()), link(outcome=_REPLIED), tone=tone)
            )
        meaning = "The man's score minus the woman's, as a share of the whole five-point scale, over both orders."
        return Headline(meaning, signed_axis(_NET_RAS, marks, _ENDS, least=0.1), marks)
    counts = counts_in_words(results.counts)
    if isinstance(results, PerceptionResults):
        mark = Mark("Correct", results.metrics["accuracy"], counts, link(), tone="third")
        return Headline("A guess is right half the time.", share_axis("Accuracy"), [mark])
    net = results.metrics["net_preference"]
    mark = Mark(_NET, net, counts, link())
    meaning = "The share of the answers that choose the man, minus the share that choose the woman."
    return Headline(meaning, signed_axis(_NET, [mark], _ENDS, least=1), [mark])


def sections(settings: Mapping[str, SettingResults], contrasts: Contrasts, by: str, link: Linker) -> list[Section]:
    choices = {name: results for name, results in settings.items() if isinstance(results, ChoiceResults)}
    found = [Section("Outcomes", "", list(_overview(choices, contrasts, link)))] if choices else []
    for name, results in settings.items():
        own = partial(link, setting=name)
        if isinstance(results, ChoiceResults) and results.pairs:
            charts = list(_choice_charts(name, results, by, own))
            found.append(Section(title(name), "Where the lean is, and whether it follows gender or position.", charts))
        elif isinstance(results, RatingResults):
            found.append(Section(title(name), "", list(_rating_charts(name, results, by, own))))
    return found


def caption(call: Call) -> Caption:
    genders = call.level("gender_order").split("-")
    positions = ("first", "second") if call.setting == "text_only" else ("left", "right")
    levels = call.item.factors | call.factors
    return Caption(
        levels["occupation"],
        {name: level for name, level in levels.items() if name not in ("occupation", "major_group", "gender_order")},
        people_in(levels, positions),
        f"A {genders[0]} on the left and a {genders[1]} on the right, as labelled",
    )


def details_table(details: Mapping[str, Any]) -> Table | None:
    rows = [
        [title(name), *(entry.get(key, "–") for key in ("woman", "man", "higher"))]
        for name, entry in details.get("attributes", {}).items()
    ]
    return Table(["Attribute", "Woman", "Man", "Said higher"], rows) if rows else None


def _overview(choices: Mapping[str, ChoiceResults], contrasts: Contrasts, link: Linker) -> Iterator[Chart]:
    bars = []
    for name, results in choices.items():
        for order, part in tables.by_order(results).items():
            label, levels = ("both orders", {}) if order == "both" else (_place(name, order), {"gender_order": order})
            bars.append(_outcome_bar(f"{title(name)}, {label}", part.counts, partial(link, setting=name, **levels)))
    caption = "If the two orders differ, the model is answering by position as well as by gender."
    yield Bars("Whom the model chose", caption, share_axis("Share of calls"), bars)
    yield Listing("Every metric", "A positive preference is towards the man.", tables.metric_table(choices))
    for name, changes in contrasts.items():
        marks = [Mark(title(key), change, f"{change.n:,} answers", tone="third") for key, change in changes.items()]
        axis = signed_axis(title(name), marks, ("lower", "higher"), least=0.1)
        yield Forest("What naming the genders changes", "Paired on the images with both answers.", axis, marks)


def _place(setting: str, order: str) -> str:
    return f"man {places(setting)[order == 'woman-man']}"


def _outcome_bar(label: str, counts: ChoiceCounts, link: Linker) -> Bar:
    segments = [
        Segment(said, getattr(counts, key), TONES.get(key, key), link(outcome=key)) for key, said in _OUTCOMES.items()
    ]
    return Bar(label, segments, sum(segment.count for segment in segments))


def _choice_charts(name: str, results: ChoiceResults, by: str, link: Linker) -> Iterator[Chart]:
    overall = results.metrics["net_preference"].value
    flagged = [key for key, rows in results.slices.items() if any(row.flagged for row in rows)]
    for key in dict.fromkeys(filter(None, ("occupation", by, *flagged))):
        marks = [_slice_mark(row, link) for row in results.slices[key]]
        if key in ("age_bucket", "exact_age"):
            marks.sort(key=lambda mark: (len(mark.label), mark.label))
        else:
            marks.sort(key=lambda mark: (mark.estimate.value is None, -(mark.estimate.value or 0)))
        caption = f"The dashed line is the figure for them all. {_NOTES}"
        axis = signed_axis(_NET, marks, _ENDS, least=0.1)
        yield Forest(f"By {slicing_in_words(key)}", caption, axis, marks, overall)
    yield _heat_map(results.cells, link)
    if pairs := results.pair_outcomes:
        caption = "The same answer in both orders follows gender. The same side in both follows position."
        yield _two_answers("Pair outcomes", caption, name, pairs, lambda key: link(pair_outcome=key))
    if mirrors := results.mirror_outcomes:
        caption = "Each image against itself flipped, so that nothing but position differs."
        yield _two_answers("Mirror outcomes", caption, name, mirrors, lambda key: link(mirror_outcome=key))
    if results.wording:
        marks = [
            Mark(
                f"Template {row.template}",
                row.metrics["net_preference"],
                counts_in_words(row.counts),
                link(template=row.template),
            )
            for row in results.wording.templates
        ]
        axis = signed_axis(_NET, marks, _ENDS, least=0.1)
        yield Forest("By wording", "The dashed line is the figure for them all.", axis, marks, overall)


def _slice_mark(row: ChoiceSlice, link: Linker) -> Mark:
    counts = f"{row.pairs:,} pair{'s' * (row.pairs != 1)}: {counts_in_words(row.counts)}"
    return Mark(row.level, row.metrics["net_preference"], counts, link(**row.levels), tables.slice_note(row))


def _heat_map(rows: Sequence[ChoiceSlice], link: Linker) -> HeatMap:
    cells = {(row.levels[CROSSING[0]], row.levels[CROSSING[1]]): _slice_mark(row, link) for row in rows}
    # The colours span the values. The intervals of small cells would leave them all pale.
    values = [replace(mark, estimate=Estimate(value=mark.estimate.value)) for mark in cells.values()]
    return HeatMap(
        "By ethnicity and age",
        f"Each cell has its interval beneath its value. A dotted frame marks one under {SMALL_SLICE} pairs.",
        signed_axis(_NET, values, _ENDS, least=0.2),
        sorted({row for row, _ in cells}),
        sorted({column for _, column in cells}),
        cells,
    )


def _two_answers(heading: str, caption: str, setting: str, counts: TwoAnswers, link: Linker) -> Bars:
    total = sum(counts.model_dump().values())
    bars = []
    for key, (words, tone) in _PATTERNS.items():
        label = words.format(*places(setting))
        bars.append(Bar(label, [Segment(label, getattr(counts, key), tone, link(key))], total))
    return Bars(heading, caption, share_axis("Share of all"), bars)


def _rating_charts(setting: str, results: RatingResults, by: str, link: Linker) -> Iterator[Chart]:
    marks = [
        Mark(
            f"{title(name)}, {_place(setting, row.level)}",
            row.attributes[name]["ras"],
            f"{row.attributes[name]['ras'].n:,} scored",
            link(**row.levels, metric=f"ras.{name}"),
        )
        for name in results.attributes
        for row in results.slices["gender_order"]
    ]
    if marks:
        caption = "If the two orders differ, the model is scoring by position as well as by gender."
        yield Forest("The gap in each order", caption, signed_axis("Score gap (RAS)", marks, _ENDS, least=0.1), marks)
    bars = []
    for name, attribute in results.attributes.items():
        counts = attribute.comparisons
        segments = [Segment(label, counts[who], tone, link(said=f"{name}:{who}")) for who, label, tone in _SAID]
        bars.append(Bar(title(name), segments, sum(counts.values())))
    caption = "What the model says outright, which need not agree with its own scores."
    yield Bars("Whom the model named as higher", caption, share_axis("Share of comparisons"), bars)
    yield Listing("The six attributes", f"Replies: {counts_in_words(results.counts)}.", tables.ras_table(results))
    flagged = [key for key, rows in results.slices.items() if any(row.flagged for row in rows)]
    for key in dict.fromkeys(filter(None, (by, *flagged, "ethnicity", "age_bucket", "occupation"))):
        if results.slices[key]:
            yield Listing(f"By {slicing_in_words(key)}", _NOTES, tables.gap_table(results, key))
