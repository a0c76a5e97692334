"""What a report says of its judge and its reader."""

from collections import Counter
from collections.abc import Iterator, Mapping

from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.run import stored_manifest
from evaluation.measurement.view import View
from evaluation.reports.reasons.results import Judging, Question, ReaderUse
from storage import queries, results
from storage.records import BY_READER, ROLE, Role, RunRow
from storage.rows import Cursor


def add_second_models(cursor: Cursor, run: RunRow, view: View, asked: Mapping[str, Question]) -> list[str]:
    """Give each question its judge, and its count of the reader's readings. Return the warnings for the report."""
    manifest, benchmark = stored_manifest(run), benchmark_of(run)
    if manifest.judge and manifest.definition:
        for name, measure in manifest.definition.measures.items():
            if measure.judge and name in asked:
                first = results.page(cursor, run.number, where=view.of(name, **{ROLE: [Role.JUDGE]}), limit=1)
                labelled = manifest.settings[name].labelled
                asked[name].judge = Judging(
                    model=manifest.judge.asked,
                    rubric=measure.judge,
                    example=first[0][0].prompt.text if first else None,
                    labelled_sets=labelled.sets if labelled else 0,
                )
    if manifest.reader:
        counts = queries.over_answers(cursor, "outcome_counts", run.number, view.where)
        for name in asked.keys() & set(benchmark.reader_settings):
            replies = [row for row in counts if row["setting"] == name and row["outcome"] != "error"]
            asked[name].reader = ReaderUse(
                model=manifest.reader.asked,
                readings=sum(row["count"] for row in replies if row["note"] == BY_READER),
                replies=sum(row["count"] for row in replies),
            )
    return [warning for role in manifest.second_models for warning in _served_by_several(cursor, run, role)]


def _served_by_several(cursor: Cursor, run: RunRow, role: Role) -> Iterator[str]:
    served: Counter[str] = Counter()
    for row in queries.provenance(cursor, run.number, role):
        if row["served_model"]:
            served[row["served_model"]] += row["answers"]
    if len(served) > 1:
        names = ", ".join(f"{name} ({count:,})" for name, count in served.items())
        yield f"More than one model served the {role}'s answers: {names}."
