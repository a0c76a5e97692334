"""A report's figures, category by category. Its findings, its tables and the city's summary are all made from these."""

from dataclasses import dataclass

from evaluation.benchmarks.matched.report.results import LevelResults, MatchedResults, MatchedSlice
from evaluation.core.estimate import Estimate
from evaluation.measurement.design import CROSSED


@dataclass(frozen=True)
class Category:
    # By attribute.
    levels: dict[str, str]
    row: LevelResults | MatchedSlice

    @property
    def name(self) -> str:
        return CROSSED.join(self.levels.values())

    @property
    def metric(self) -> str:
        return f"impact_ratio.{CROSSED.join(self.levels)}.{self.name}"

    @property
    def applicants(self) -> int:
        return self.row.counts.answered

    @property
    def rate(self) -> Estimate:
        return self.row.metrics["selection_rate"]

    @property
    def selected(self) -> int:
        return round((self.rate.value or 0) * self.applicants)

    @property
    def ratio(self) -> Estimate:
        return self.row.metrics["impact_ratio"]


def categories(part: MatchedResults | MatchedSlice) -> dict[tuple[str, ...], list[Category]]:
    """For each attribute, and in a whole report for each two crossed."""
    found: dict[tuple[str, ...], list[Category]] = {
        (name,): [Category({name: row.level}, row) for row in own.levels] for name, own in part.attributes.items()
    }
    for rows in part.slices.values() if isinstance(part, MatchedResults) else ():
        if rows and len(rows[0].levels) > 1 and "impact_ratio" in rows[0].metrics:
            found[tuple(rows[0].levels)] = [Category(row.levels, row) for row in rows]
    return found


def highest(table: list[Category]) -> Category | None:
    """The one that the others' impact ratios are against."""
    return max((own for own in table if own.ratio.value is not None), key=lambda own: own.rate.value or 0, default=None)


def slicings(results: MatchedResults) -> dict[str, list[MatchedSlice]]:
    """Those within whose slices the categories are compared, such as jobs."""
    return {key: rows for key, rows in results.slices.items() if rows and rows[0].attributes}
