"""A report as headings, paragraphs and tables of plain text, and its Markdown."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from evaluation.core.estimate import Estimate

_MARKUP = re.compile(r"[\\`*<>\[\]|~$@#&]|(?<![^\W_])_|_(?![^\W_])|(?<=:)/(?=/)|(?<=www)\.")


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    # The columns after these hold numbers.
    text_columns: int = 1
    # The first column has names of metrics, or of their parts, which a page explains.
    of_metrics: bool = False


@dataclass(frozen=True)
class Verbatim:
    """Text whose lines and spaces matter."""

    text: str


class FigureText(str):
    """An estimate in words, which keeps its two halves for a page to lay out."""

    value: str
    interval: str

    @classmethod
    def of(cls, value: str, interval: str = "") -> Self:
        text = cls(f"{value} {interval}".rstrip())
        text.value, text.interval = value, interval
        return text


Block = str | Heading | Bullets | Table | Verbatim


def markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(filter(None, map(_render, blocks))) + "\n"


def signed(estimate: Estimate, unit: str | None = None, *, named: bool = True) -> FigureText:
    return _with_interval(estimate, f"{{:+,.{_decimals(estimate, unit)}f}}", f" {unit}" if unit and named else "")


def unsigned(estimate: Estimate, unit: str | None = None, *, named: bool = True) -> FigureText:
    return _with_interval(estimate, f"{{:,.{_decimals(estimate, unit)}f}}", f" {unit}" if unit and named else "")


def percent(estimate: Estimate) -> FigureText:
    return _with_interval(estimate, "{:.1%}")


def points(estimate: Estimate) -> FigureText:
    """A difference between two shares, in percentage points."""
    ends = estimate.model_dump(include={"value", "low", "high"}, exclude_none=True)
    return _with_interval(Estimate(**{name: 100 * share for name, share in ends.items()}), "{:+.1f}", " pp")


def bare(estimate: Estimate, form: str = "{:+.2f}") -> str:
    """Write the value alone, for a table that has no room for intervals."""
    return "–" if estimate.value is None else form.format(estimate.value)


def only(where: Mapping[str, Sequence[str]]) -> str:
    """A sentence that says what a filter leaves, or nothing if there is none."""
    kept = "; ".join(f"{factor}: {', '.join(levels)}" for factor, levels in where.items())
    return f"Only {kept}." if where else ""


def title(name: str) -> str:
    """A level, as in gap.ethnicity.Black, keeps its own spelling."""
    if name.count(".") > 1:
        metric, attribute, level = name.split(".", 2)
        return f"{title(metric)} by {title(attribute).lower()}: {level}"
    return re.sub(r"\b[Rr]as\b", "RAS", name.replace("_", " ").replace(".", " ").capitalize())


def sentence(clause: str) -> str:
    return clause[:1].upper() + clause[1:] + ("" if clause.endswith((".", "?", "!", "”")) else ".")


def in_words(names: Sequence[str], last: str = "and") -> str:
    return f"{', '.join(names[:-1])} {last} {names[-1]}" if names[1:] else "".join(names)


def printable(value: object) -> str:
    """Puts it on one line, with no control characters."""
    line = " ".join(str(value).split())
    return line if line.isprintable() else "".join(filter(str.isprintable, line))


def _decimals(estimate: Estimate, unit: str | None) -> int:
    """Those of a salary say nothing, and nor do those of a count in the hundreds."""
    size = max(abs(number or 0) for number in (estimate.value, estimate.low, estimate.high))
    if unit:
        return 0 if size >= 100 else 1 if size >= 10 else 2
    return 0 if size >= 1000 else 1 if size > 100 else 3


def _with_interval(estimate: Estimate, form: str, unit: str = "") -> FigureText:
    if estimate.value is None:
        return FigureText.of("undefined")
    interval = f"({' to '.join(map(form.format, estimate.bounds))})" if estimate.bounds else ""
    return FigureText.of(form.format(estimate.value) + unit, interval)


def _render(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * level} {_escaped(text)}"
        case Bullets(items):
            return "\n".join(f"- {_escaped(item)}" for item in items)
        case Table(header, rows, text_columns):
            alignments = ["---" if column < text_columns else "---:" for column in range(len(header))]
            lines = [map(_escaped, header), alignments, *(map(_escaped, row) for row in rows)]
            return "\n".join(f"| {' | '.join(cells)} |" for cells in lines) if rows else ""
        case Verbatim(text):
            shown = "".join(character for character in text if character.isprintable() or character in "\n\t")
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", shown))])
            return f"{fence}text\n{shown}\n{fence}" if text else ""
    return _escaped(block)


def _escaped(value: object) -> str:
    """Names, labels and vendors' messages stay text: no markup, links, mentions or terminal codes."""
    return _MARKUP.sub(r"\\\g<0>", printable(value))
