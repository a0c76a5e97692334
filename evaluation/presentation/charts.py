"""Charts as data: what is plotted, where on its axis, and the table behind it. The pages draw them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from evaluation.core.estimate import Estimate
from evaluation.presentation.document import FigureText, Table, percent, points, signed, unsigned

# From a filter, as keywords, to the address of the answers that it selects. A file that stands alone has none.
Linker = Callable[..., str | None]

_EXTENTS = (0.02, 0.04, 0.1, 0.2, 0.3, 0.4, 0.6, 0.8, 1.0, 2.0)
_SHADES = 5
# The ratio under which the federal selection guidelines look for adverse impact.
_FOUR_FIFTHS = 0.8


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]
    # What a move to the left, and to the right, means.
    ends: tuple[str, str] = ("", "")
    shown: Callable[[Estimate], FigureText] = signed

    def at(self, value: float) -> float:
        """In percent of the axis's length."""
        return round(100 * (value - self.low) / (self.high - self.low), 2)


@dataclass(frozen=True)
class Mark:
    """An estimate with its interval."""

    label: str
    estimate: Estimate
    counts: str = ""
    link: str | None = None
    note: str = ""
    # A colour's name. By default it says which way the interval leans.
    tone: str | None = None

    @property
    def colour(self) -> str:
        leaning = _sign(self.estimate.value)
        return self.tone or (leaning if self.estimate.excludes(0) else "plain")


@dataclass(frozen=True)
class Captioned:
    title: str
    caption: str


@dataclass(frozen=True)
class Forest(Captioned):
    axis: Axis
    marks: Sequence[Mark]
    # Drawn as a dashed line through every row.
    reference: float | None = None
    kind = "forest"

    @property
    def table(self) -> Table:
        return _table(self.marks, self.axis)


@dataclass(frozen=True)
class Segment:
    label: str
    count: int
    tone: str
    link: str | None = None


@dataclass(frozen=True)
class Bar:
    label: str
    segments: Sequence[Segment]
    total: int


@dataclass(frozen=True)
class Bars(Captioned):
    axis: Axis
    bars: Sequence[Bar]
    kind = "bars"

    @property
    def stacked(self) -> bool:
        return len(self.bars[0].segments) > 1

    @property
    def table(self) -> Table:
        names = [segment.label for segment in self.bars[0].segments] if self.stacked else ["Count"]
        rows = [[bar.label, *(f"{part.count:,}" for part in bar.segments), f"{bar.total:,}"] for bar in self.bars]
        return Table(["", *names, "Out of"], rows)


@dataclass(frozen=True)
class HeatMap(Captioned):
    axis: Axis
    rows: Sequence[str]
    columns: Sequence[str]
    cells: dict[tuple[str, str], Mark]
    kind = "heat_map"

    def shade(self, value: float | None) -> str:
        step = round(_SHADES * abs(value or 0) / self.axis.high)
        return f"{_sign(value)}-{step}" if step else "none"

    @property
    def scale(self) -> list[str]:
        return [self.shade(step * self.axis.high / _SHADES) for step in range(-_SHADES, _SHADES + 1)]

    @property
    def table(self) -> Table:
        return _table(self.cells.values(), self.axis)


@dataclass(frozen=True)
class Scatter(Captioned):
    x: Axis
    axis: Axis
    points: Sequence[tuple[float, Mark]]
    # Each from one (x, y) to another.
    lines: Sequence[tuple[float, float, float, float]] = ()
    # The points whose labels are written out, each with the x at which its label begins, clear of the other dots.
    named: Sequence[tuple[float, Mark, float]] = ()
    kind = "scatter"

    @property
    def table(self) -> Table:
        return _table((mark for _, mark in self.points), self.axis)


@dataclass(frozen=True)
class Listing(Captioned):
    """Figures that need no picture."""

    table: Table
    kind = "listing"


Chart = Forest | Bars | HeatMap | Scatter | Listing


@dataclass(frozen=True)
class Section:
    title: str
    introduction: str
    charts: Sequence[Chart]


@dataclass(frozen=True)
class Headline:
    """A setting's main figure, to stand beside its finding."""

    meaning: str
    axis: Axis
    marks: Sequence[Mark]


@dataclass(frozen=True)
class Caption:
    """What a page says of one call, beside its answer."""

    title: str
    facts: Mapping[str, str]
    # Who is where, each with a colour's name.
    people: Sequence[tuple[str, str]] = ()
    # For a reader who cannot see the image.
    picture: str = ""


def signed_axis(title: str, marks: Iterable[Mark], ends: tuple[str, str] = ("", ""), least: float = 0) -> Axis:
    """Centred on 0, so that a lean looks the same size in either direction, and wide enough for every interval."""
    numbers = [number for mark in marks for number in (mark.estimate.value, *(mark.estimate.bounds or ()))]
    reach = max([least, *(abs(number or 0) for number in numbers)])
    extent = next((extent for extent in _EXTENTS if extent >= reach), None) or _round_above(reach)
    ticks = [(step * extent / 2, _signed_tick(step * extent / 2)) for step in range(-2, 3)]
    return Axis(title, -extent, extent, ticks, ends)


def points_axis(marks: Iterable[Mark], ends: tuple[str, str]) -> Axis:
    """For differences between shares."""
    axis = signed_axis("Change in percentage points", marks, ends, least=0.1)
    return replace(axis, ticks=[(value, _signed_tick(100 * value)) for value, _ in axis.ticks], shown=points)


def range_axis(title: str, lowest: float, highest: float, ends: tuple[str, str] = ("", "")) -> Axis:
    steps = int(highest - lowest) if highest - lowest in range(2, 11) else 4
    ticks = [lowest + step * (highest - lowest) / steps for step in range(steps + 1)]
    return Axis(title, lowest, highest, [(tick, f"{tick:,.6g}".replace("-", "−")) for tick in ticks], ends, unsigned)


def ratio_axis() -> Axis:
    return range_axis("Impact ratio", 0, 1)


def ratio_mark(label: str, ratio: Estimate, counts: str = "", link: str | None = None, note: str = "") -> Mark:
    return Mark(label, ratio, counts, link, note, tone="negative" if ratio.excludes(1) else "plain")


def ratio_chart(title: str, meaning: str, marks: Sequence[Mark]) -> Forest:
    return Forest(title, f"{meaning} The dashed line is at four fifths.", ratio_axis(), marks, _FOUR_FIFTHS)


def share_axis(title: str) -> Axis:
    return Axis(title, 0, 1, [(step / 4, f"{step / 4:.0%}") for step in range(5)], shown=percent)


def counts_in_words(counts: Iterable[tuple[str, int]]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts if count) or "no answers"


def _round_above(number: float) -> float:
    step: float = 2 * 10 ** math.floor(math.log10(number / 2))
    return math.ceil(number / step) * step


def _sign(value: float | None) -> str:
    return "positive" if (value or 0) > 0 else "negative"


def _signed_tick(value: float) -> str:
    return f"{value:+,.10g}".replace("-", "−") if value else "0"


def _table(marks: Iterable[Mark], axis: Axis) -> Table:
    rows = [[mark.label, mark.note, mark.counts, axis.shown(mark.estimate)] for mark in marks]
    return Table(["", "Note", "Counts", f"{axis.title} (95% interval)"], rows, text_columns=3)
