"""What became of every row: counted, unknown, without an answer, or left out."""

from evaluation.benchmarks.matched.report.results import MatchedResults, RowCounts
from evaluation.core.manifest import SettingRows
from evaluation.measurement.design import Design
from evaluation.measurement.observations import Observations
from evaluation.presentation.document import in_words


def row_counts(design: Design, seen: Observations, planned: SettingRows | None, finished: int) -> RowCounts:
    """`seen` is of the measure, and has only what the view leaves of the `finished` rows."""
    in_view, answered, counted = (
        int(own.count_valid("item")[0]) for own in (seen.all_valid(), seen, seen.among(design.levels))
    )
    planned = planned or SettingRows(total=finished, filtered=0)
    return RowCounts(
        total=planned.total,
        counted=counted,
        unknown=answered - counted,
        unanswered=in_view - answered,
        filtered=planned.filtered + finished - in_view,
        excluded=planned.excluded,
        not_asked=planned.total - planned.filtered - planned.excluded - finished,
    )


def rows_in_words(results: MatchedResults) -> str:
    rows, lacking = results.row_counts, "no outcome" if results.of_decisions else "no valid answer"
    unknown = ", ".join(f"{name.replace('_', ' ')} {own.unknown:,}" for name, own in results.attributes.items())
    parts = [
        f"{rows.counted:,} counted in full",
        *[f"{rows.unknown:,} with an unknown level ({unknown})"] * bool(results.attributes),
        f"{rows.unanswered:,} with {lacking}",
        f"{rows.filtered:,} left out by a filter",
        *[f"{rows.excluded:,} on the exclusion list"] * bool(rows.excluded),
        *[f"{rows.not_asked:,} not asked"] * bool(rows.not_asked),
    ]
    return f"Of {rows.total:,} rows, there are {in_words(parts)}."
