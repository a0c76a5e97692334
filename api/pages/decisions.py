"""What the pages show of runs on real decisions. Their people differ from file to file, and no mark links to one."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from api.pages.across_runs import CHANGE_ENDS, trend_lines
from api.pages.decisions_form import STATEMENT
from api.pages.rendering import page_url
from evaluation.benchmarks.analysis import Analysis, slicing_in_words
from evaluation.benchmarks.base import Benchmark
from evaluation.core.estimate import Estimate
from evaluation.core.grouping import grouped
from evaluation.core.manifest import Manifest
from evaluation.core.run import stored_manifest
from evaluation.presentation.charts import (
    Axis,
    Chart,
    Forest,
    Listing,
    Mark,
    Scatter,
    Section,
    ratio_axis,
    ratio_chart,
    ratio_mark,
    signed_axis,
)
from evaluation.presentation.document import title
from evaluation.reports.across_runs.comparisons import Comparison, paired_table
from evaluation.reports.across_runs.trends import TrendPoint
from storage.records import RunRow

_RATIO, _GAP = "impact_ratio", "gap"
_MOST_DATES = 3


@dataclass(frozen=True)
class ShownFile:
    name: str
    rows: int
    # That of its last decision.
    day: str

    def __str__(self) -> str:
        return f"{self.name}, as of {self.day}"


@dataclass(frozen=True)
class Panel:
    """A trend's charts for the categories of one attribute."""

    title: str
    is_open: bool
    charts: Sequence[Scatter]


def asking_a_model(benchmarks: Mapping[str, Benchmark]) -> dict[str, Benchmark]:
    """Only these can be run, scheduled or ranked."""
    return {name: own for name, own in benchmarks.items() if not own.is_of_decisions}


def files_of(rows: Iterable[RunRow]) -> dict[str, ShownFile]:
    """By id, for those of the runs that are of real decisions."""
    read = (
        (row, stored_manifest(row).decisions) for row in rows if row.manifest.get("decisions") and not row.unreadable
    )
    return {row.id: ShownFile(file.name, file.rows, _day(row.place_in_time)) for row, file in read if file}


def statement_of(manifest: Manifest) -> list[tuple[str, str]]:
    """Each passage that the auditor gave, after its title."""
    if not (statement := manifest.definition and manifest.definition.statement):
        return []
    titled = [(str(own.title), text) for name, own in STATEMENT.items() if (text := getattr(statement, name))]
    return titled + [(title(name), text) for name, text in statement.other.items()]


def comparison_sections(analysis: Analysis, comparison: Comparison) -> Iterator[Section]:
    for setting, figures in comparison.settings.items():
        sides = {
            role: {name: getattr(own, role) for name, own in figures.items()} for role in ("baseline", "candidate")
        }
        charts: list[Chart] = list(_ratios_side_by_side(sides))
        gaps = [
            Mark(_category(metric), figures[metric].difference)
            for metrics in _by_attribute(figures, _GAP).values()
            for metric in metrics
        ]
        if gaps:
            caption = f"{analysis.meanings[_GAP]} An interval that leaves out 0 is more than chance would give."
            axis = signed_axis("Candidate minus baseline", gaps, CHANGE_ENDS, least=0.1)
            charts.append(Forest("How the gaps changed", caption, axis, gaps))
        yield Section(
            title(setting), "", [*charts, Listing("Both files", "", paired_table(analysis, setting, figures))]
        )


def trend_panels(points: Sequence[TrendPoint], *, joined: bool) -> dict[str, list[Panel]]:
    """By setting. They follow from the points alone, since each file may have categories of its own."""
    panels: dict[str, list[Panel]] = {}
    for setting in dict.fromkeys(name for point in points for name in point.settings):
        own = [point for point in points if setting in point.settings]
        metrics = _measured(point.settings[setting] for point in own)
        panels[setting] = [
            Panel(
                f"{title(family)}s {_by(attribute)}",
                family == _RATIO,
                [_over_time(own, setting, metric, joined=joined) for metric in names],
            )
            for family in (_RATIO, _GAP)
            for attribute, names in _by_attribute(metrics, family).items()
        ]
    return panels


def _ratios_side_by_side(sides: Mapping[str, Mapping[str, Estimate]]) -> Iterator[Forest]:
    meaning = "Each is against the category whose rate is highest in its own file."
    for attribute, metrics in _by_attribute(_measured(sides.values()), _RATIO).items():
        marks = [
            ratio_mark(f"{_category(metric)}, {role}", own[metric])
            for metric in metrics
            for role, own in sides.items()
            if metric in own
        ]
        yield ratio_chart(f"Impact ratios {_by(attribute)}", meaning, marks)


def _measured(files: Iterable[Mapping[str, Estimate]]) -> list[str]:
    """The metrics that have a value in any of them."""
    return list(dict.fromkeys(name for own in files for name, found in own.items() if found.value is not None))


def _over_time(points: Sequence[TrendPoint], setting: str, metric: str, *, joined: bool) -> Scatter:
    is_ratio = metric.startswith(_RATIO)
    marks = [
        (ratio_mark if is_ratio else Mark)(
            f"{_day(point.created_at)} {point.revision or ''}".strip(),
            point.settings[setting].get(metric, Estimate()),
            link=page_url(f"/runs/{point.run_id}/report"),
            note=point.cannot_show_lean[setting].get(metric, ""),
        )
        for point in points
    ]
    lines = trend_lines(points, setting, marks) if joined else []
    axis = ratio_axis() if is_ratio else signed_axis("Gap", marks, CHANGE_ENDS, least=0.1)
    return Scatter(_category(metric), "", _time_axis(points), axis, list(enumerate(marks)), lines)


def _time_axis(points: Sequence[TrendPoint]) -> Axis:
    """The day is given only if some month has two files."""
    months = [f"{point.created_at:%b %Y}" for point in points]
    dates = months if len(set(months)) == len(months) else [_day(point.created_at) for point in points]
    return Axis("", -0.5, len(points) - 0.5, list(enumerate(dates))[:: -(-len(points) // _MOST_DATES)])


def _by_attribute(metrics: Iterable[str], family: str) -> Mapping[str, Sequence[str]]:
    """A category's metric is named family.attribute.level."""
    return grouped((metric.split(".")[1], metric) for metric in metrics if metric.startswith(f"{family}."))


def _category(metric: str) -> str:
    return metric.split(".", 2)[2]


def _by(attribute: str) -> str:
    return f"by {slicing_in_words(attribute)}"


def _day(day: date) -> str:
    return f"{day.day} {day:%b %Y}"
