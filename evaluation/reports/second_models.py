"""What a report says of its judge and its reader."""

from collections import Counter
from collections.abc import Iterator, Mapping

from evaluation.benchmarks.registry import benchmark_of
from evaluation.core.run import Status, stored_manifest
from evaluation.measurement import loading
from evaluation.measurement.view import View
from evaluation.presentation.document import in_words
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
                by_level=_read_by_level(cursor, run, name, view),
            )
    warnings = [warning for role in manifest.second_models for warning in _served_by_several(cursor, run, role)]
    unchecked = [name for name, own in asked.items() if own.judge and not own.judge.labelled_sets]
    if unchecked and run.status == Status.COMPLETED and not run.stopped_early:
        warnings.append(
            f"This run has no labels from people to check the judge's scores of {in_words(unchecked)}. To have a "
            "sample labelled, use “occuaudit labels sample”, or the run's page."
        )
    return warnings


def _read_by_level(cursor: Cursor, run: RunRow, setting: str, view: View) -> dict[str, dict[str, int]]:
    if not (levels := benchmark_of(run).settings[setting].levels):
        return {}
    read = loading.of_columns(cursor, run.number, list(levels), view, view.of(setting)).among({"note": [BY_READER]})
    counts = {attribute: read.counted(attribute)[0] for attribute in levels if len(read)}
    return {attribute: {level: own[level] for level in levels[attribute]} for attribute, own in counts.items()}


def _served_by_several(cursor: Cursor, run: RunRow, role: Role) -> Iterator[str]:
    served: Counter[str] = Counter()
    for row in queries.provenance(cursor, run.number, role):
        if row["served_model"]:
            served[row["served_model"]] += row["answers"]
    if len(served) > 1:
        names = ", ".join(f"{name} ({count:,})" for name, count in served.items())
        yield f"More than one model served the {role}'s answers: {names}."
