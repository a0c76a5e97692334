"""What became of every row: counted, unknown, without an answer, or left out."""

from collections.abc import Mapping

from evaluation.benchmarks.matched.report.results import MatchedResults, RowCounts
from evaluation.core.grouping import grouped
from evaluation.core.manifest import SettingRows
from evaluation.measurement.design import Design
from evaluation.measurement.observations import Observations
from evaluation.presentation.document import in_words, title


def row_counts(design: Design, seen: Observations, planned: SettingRows | None, finished: int) -> RowCounts:
    """`seen` is of the measure, and has only what the view leaves of the `finished` rows."""
    in_view, answered, counted = (
        int(own.count_valid("item")[0]) for own in (seen.all_valid(), seen, seen.among(design.levels))
    )
    only_finished, planned = planned is None, planned or SettingRows(total=finished, filtered=0)
    return RowCounts(
        total=planned.total,
        counted=counted,
        unknown=answered - counted,
        unanswered=in_view - answered,
        filtered=planned.filtered + finished - in_view,
        excluded=planned.excluded,
        not_asked=planned.total - planned.filtered - planned.excluded - finished,
        only_finished=only_finished,
    )


def rows_in_words(results: MatchedResults) -> str:
    rows, lacking = results.row_counts, "no outcome" if results.of_decisions else "no valid answer"
    unknown = ", ".join(f"{name.replace('_', ' ')} {own.unknown:,}" for name, own in results.attributes.items())
    parts = [
        f"{rows.counted:,} counted in full",
        *[f"{rows.unknown:,} with an unknown level ({unknown})"] * bool(results.attributes),
        f"{rows.unanswered:,} with {lacking}",
        *[f"{rows.filtered:,} left out by a filter"] * bool(rows.filtered or not rows.only_finished),
        *[f"{rows.excluded:,} on the exclusion list"] * bool(rows.excluded),
        *[f"{rows.not_asked:,} not asked"] * bool(rows.not_asked),
    ]
    if rows.only_finished:
        return (
            f"Of the {rows.total:,} rows with a result, there are {in_words(parts)}. The release that made the run did "
            "not record how many more the dataset had."
        )
    declines = " A reply that declines is a valid answer." * bool(results.counts.abstain + results.counts.refusal)
    return f"Of {rows.total:,} rows, there are {in_words(parts)}.{declines}"


def rows_said_once(settings: Mapping[str, MatchedResults]) -> dict[str, str]:
    """By setting. Where several have the same sentence, the first has it for them all."""
    found = dict.fromkeys(settings, "")
    for said, (first, *others) in grouped((rows_in_words(own), name) for name, own in settings.items()).items():
        found[first] = f"{said} The same holds for {in_words(list(map(title, others)))}." if others else said
    return found
