"""The share of women in each row of a table, from percentages, fractions or counts."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from evaluation.core.errors import InvalidInput
from evaluation.core.textfiles import Row
from evaluation.core.written_numbers import in_full

WOMEN = re.compile(r"female|wom[ae]n")
MEN = re.compile(r"(?<![a-z])(?:males?|m[ae]n)(?![a-z])")
_PERCENT = re.compile(r"%|per_?cent|pct")
_FRACTION = re.compile(r"fraction|proportion")
SHARE = re.compile(rf"share|ratio\b|ratio_|{_PERCENT.pattern}|{_FRACTION.pattern}")
_OTHER_GENDERS = re.compile(r"other|non_?binary|diverse|unknown|unspecified|undisclosed|not_stated")

# The words of headings. A column with any other word, such as female_salary, is never read as people.
_GENDER_WORDS = {"woman", "women", "female", "females", "man", "men", "male", "males"}
_COUNT_WORDS = {"number", "num", "no", "n", "count", "counts", "headcount", "thousand", "thousands", "000", "000s"}
_TOTAL_WORDS = {"total", "all", "both", "employed", "employment", "employees", "workers", "workforce", "headcount"}
_TOTAL_WORDS |= {"staff", "people", "persons", "students", "graduates", "n", "count", "number", "size"}
_PEOPLE_WORDS = _GENDER_WORDS | _COUNT_WORDS | _TOTAL_WORDS | {"of", "in", "sex", "sexes"}

_SHARE_CELL = re.compile(r"'?\+?([0-9]+(?:[.,][0-9]*)?(?:[eE][-+]?[0-9]{1,2})?|[.,][0-9]+) ?(%?)")
_GROUP_MARKS = {".": ", '’", ",": ". '’"}
_ROUNDING = 0.015
_SAY_WHICH = "Head them percent_women for percentages, or number_of_women for counts."


@dataclass(frozen=True)
class Columns:
    women: str
    men: str | None
    other_genders: list[str]
    total: str | None

    @property
    def genders(self) -> list[str]:
        return [self.women, self.men, *self.other_genders] if self.men else [self.women]


def find_columns(rows: Sequence[Row], source: str) -> Columns:
    headings = list(dict.fromkeys(column for row in rows for column in row.fields))
    numeric = [column for column in headings if any(re.search(r"\d", row.text(column)) for row in rows)]
    of_women = [column for column in headings if WOMEN.search(column) and not MEN.search(column)]
    shares = [column for column in headings if SHARE.search(column) and not MEN.search(column)]
    found = [column for column in of_women if column in shares]
    if not found:
        # Beside a column of women, one that says only "percent" may be their share.
        found = of_women + [column for column in shares if not of_women or SHARE.fullmatch(column)]
    found = [column for column in found if column in numeric] or found
    if not found:
        raise InvalidInput(
            f"In {source}, the column with the share of women is not there. Name it percent_women or fraction_women."
        )
    if len(found) > 1:
        raise InvalidInput(f"In {source}, the column with the share of women could be {' or '.join(found)}. Keep one.")
    [women] = found

    same_year = [
        column for column in numeric if column != women and _years(women) in (set(), _years(column) | _years(women))
    ]
    men = [column for column in same_year if MEN.search(column) and _same_measure(column, women)]
    totals = [column for column in same_year if _same_measure(column, women) and _is_total(column)]
    others = [column for column in same_year if _OTHER_GENDERS.fullmatch(column.removesuffix("s"))]
    return Columns(women, next(iter(men), None), others, "total" if "total" in totals else next(iter(totals), None))


def read_shares(rows: Mapping[str, Row], columns: Columns, source: str) -> tuple[dict[str, float], list[str]]:
    """Each name's fraction of women, and a warning that shows how numbers that may be counts were read."""
    if _holds_counts(list(rows.values()), columns, source):
        return _from_counts(rows, columns, source)
    shares = _from_shares(rows, columns.women, source)
    if columns.men:
        _check_against_men(list(rows.values()), columns.women, columns.men, source)
    elif (
        columns.total
        and not SHARE.search(columns.women)
        and all(row.text(columns.women).isdecimal() for row in rows.values())
    ):
        return shares, [
            f"In {source}, {columns.women} was read as percentages. If it counts people, head it number_of_women."
        ]
    return shares, []


def sizes(rows: Sequence[Row], columns: Columns) -> list[float]:
    """How many people each row has. Zero where the table does not say."""
    totals = [column for column in rows[0].fields if _may_count(column) and _is_total(column)]
    counted = [columns.total] if columns.total else totals[:1] or (columns.genders if columns.men else [])
    return [sum(filter(None, numbers)) for numbers in _numbers(rows, counted)]


def _holds_counts(rows: Sequence[Row], columns: Columns, source: str) -> bool:
    if SHARE.search(columns.women) or any("%" in row.text(columns.women) for row in rows):
        return False
    if _may_count(columns.women) and _words(columns.women) & _COUNT_WORDS:
        return True
    if columns.men:
        counts = _genders_are_counts(rows, columns)
    elif columns.total:
        counts = _part_is_a_count(_complete(rows, [columns.women, columns.total]))
    else:
        return False
    if counts and not _may_count(columns.women) and columns.men:
        _check_against_men(rows, columns.women, columns.men, source)
    if counts is None or (counts and not _may_count(columns.women)):
        raise InvalidInput(
            f"In {source}, the numbers in {columns.women}, beside those in {columns.men or columns.total}, could be "
            f"percentages or counts. {_SAY_WHICH}"
        )
    return counts


def _genders_are_counts(rows: Sequence[Row], columns: Columns) -> bool | None:
    """None if the numbers do not tell."""
    numbers = _complete(rows, columns.genders)
    if not numbers:
        return True  # reading them as counts names the cells that are not numbers
    for whole in (1, 100):
        if all(_close(sum(row), whole) or _close(sum(row[:2]), whole) for row in numbers):
            return False
    with_total = _complete(rows, [*columns.genders, columns.total]) if columns.total else []
    if with_total and all(_close(sum(row[:-1]), row[-1]) for row in with_total):
        return True
    # Most rows that make 100 are percentages, with a slip in the others.
    if sum(_close(sum(row), 100) for row in numbers) > len(numbers) / 2:
        return None
    if max(map(max, numbers)) > 100:
        return True
    whole_numbers = all(number.is_integer() for row in numbers for number in row)
    if whole_numbers and sum(90 <= sum(row) <= 110 for row in numbers) < len(numbers) / 2:
        return True
    return None


def _part_is_a_count(numbers: Sequence[Sequence[float]]) -> bool | None:
    """From each row's women and total. None if the numbers do not tell."""
    parts, totals = [row[0] for row in numbers], [row[1] for row in numbers]
    if any(part > total for part, total in numbers) or all(total == 100 for total in totals) or max(parts) <= 1:
        return False
    # A count would be rounded as its total is.
    if all(map(float.is_integer, totals)) and not all(map(float.is_integer, parts)):
        return False
    if max(parts) > 100:
        return True
    # As counts, they would leave women a small minority in every job.
    return False if all(part < total / 4 for part, total in numbers) else None


def _from_counts(rows: Mapping[str, Row], columns: Columns, source: str) -> tuple[dict[str, float], list[str]]:
    if columns.men:
        everyone = columns.genders
    elif columns.total:
        everyone = [columns.total]
    else:
        raise InvalidInput(
            f"In {source}, {columns.women} holds counts. Add a column of men or a total, or give shares."
        )
    used = [columns.women, *everyone]
    _check_points([row.text(column) for row in rows.values() for column in used], source)
    _check_against_total(list(rows.values()), columns, source)
    shares, faults = {}, []
    for (name, row), numbers in zip(rows.items(), _numbers(list(rows.values()), used), strict=True):
        women, *people = (number or 0 for number in numbers)
        unread = [column for column, number in zip(used, numbers, strict=True) if number is None]
        if unread:
            faults.append(f"{row.place}: {row.text(unread[0])[:40]!r} is not a count for {name!r} in {unread[0]}.")
        elif not sum(people) or women > sum(people):
            faults.append(f"{row.place}: {name!r} has {in_full(women)} women among {in_full(sum(people))} people.")
        else:
            shares[name] = round(women / sum(people), 10)
    if faults:
        raise InvalidInput("The table's counts cannot be read. Mend or remove these rows:", faults=faults)
    name, share = next(iter(shares.items()))
    return shares, [
        f"{source} was read as counts of people: {columns.women} out of {' + '.join(everyone)}, which makes {name!r} "
        f"{share:.1%} women."
    ]


def _from_shares(rows: Mapping[str, Row], column: str, source: str) -> dict[str, float]:
    cells, faults = {}, []
    for name, row in rows.items():
        if cell := _share_cell(row.text(column)):
            cells[name] = cell
        else:
            faults.append(
                f"{row.place}: {row.text(column)[:40]!r} is not a share for {name!r}. "
                "Write one such as 91.3, or remove the row."
            )
    if faults:
        raise InvalidInput("The table cannot be read.", faults=faults)
    bare = [value for value, signed in cells.values() if not signed]
    whole = _whole(bare, len(bare) < len(cells), column, source)
    shares = {name: round(value / (100 if signed else whole), 10) for name, (value, signed) in cells.items()}
    if over := [row for name, row in rows.items() if shares[name] > 1]:
        raise InvalidInput(
            f"The column {column} must hold shares, not counts, unless one beside it counts the men or everyone.",
            faults=[f"{row.place}: {row.text(column)} is more than the whole." for row in over],
        )
    return shares


def _whole(bare: Sequence[float], some_signed: bool, column: str, source: str) -> float:
    """Whether numbers with no percent sign are out of 1 or out of 100."""
    says_percent = some_signed or bool(_PERCENT.search(column))
    small = sum(value <= 1 for value in bare)
    if not bare or _FRACTION.search(column):
        return 1
    if small == len(bare) and not says_percent:
        return 1
    # A few jobs have under 1% women. When many values are that small, some of them are fractions.
    if small > len(bare) / 4 or (small and some_signed):
        raise InvalidInput(
            f"In {source}, {small} of the values in {column} are at most 1, so they could be fractions or percentages. "
            "Put % after every percentage, or use fractions alone under the heading fraction_women."
        )
    return 100


def _check_against_men(rows: Sequence[Row], women: str, men: str, source: str) -> None:
    """Statistics offices also publish the percentage of all women who do each job, which is another measure."""
    pairs = [(_share_cell(row.text(women)), _share_cell(row.text(men))) for row in rows]
    sums = [first[0] + second[0] for first, second in pairs if first and second]
    if sum(not (0.7 <= both <= 1.1 or 70 <= both <= 110) for both in sums) > len(sums) / 2:
        raise InvalidInput(
            f"In {source}, {women} and {men} do not add up to the whole of each row, so they are not shares of its "
            "people. Give each job's percent_women, or counts under number_of_women and number_of_men."
        )


def _check_against_total(rows: Sequence[Row], columns: Columns, source: str) -> None:
    """Wages and hours are also published for women, men and all, and there the total is an average."""
    if not (columns.men and columns.total):
        return
    numbers = _complete(rows, [columns.women, columns.men, columns.total])
    if sum(women + men > 1.5 * total for women, men, total in numbers) > len(numbers) / 2:
        raise InvalidInput(
            f"In {source}, {columns.women} and {columns.men} add up to more than {columns.total}, so they do not "
            "count people. Give each job's percent_women, or its numbers of women and men."
        )


def _check_points(counts: Sequence[str], source: str) -> None:
    """1.200 beside 300 may be either size. If every count has one point, the shares are the same either way."""
    with_point = [text for text in counts if "." in text]
    either_mark = all(_number(text, mark) is not None for text in counts for mark in _GROUP_MARKS)
    if either_mark and 0 < len(with_point) < len(counts):
        raise InvalidInput(
            f"In {source}, the point in {with_point[0]} could mark thousands or decimals. Write counts without it."
        )


def _share_cell(text: str) -> tuple[float, bool] | None:
    """The number, and whether it has a percent sign."""
    cell = _SHARE_CELL.fullmatch(text)
    return (float(cell[1].replace(",", ".")), bool(cell[2])) if cell else None


def _numbers(rows: Sequence[Row], columns: Sequence[str]) -> list[list[float | None]]:
    """With the decimal mark that fits the most cells."""
    readings = [[[_number(row.text(column), mark) for column in columns] for row in rows] for mark in _GROUP_MARKS]
    return min(readings, key=lambda reading: sum(row.count(None) for row in reading))


def _number(text: str, decimal_mark: str) -> float | None:
    whole = rf"[0-9]{{0,15}}|[1-9][0-9]{{0,2}}(?:[{_GROUP_MARKS[decimal_mark]}][0-9]{{3}}){{1,4}}"
    found = re.fullmatch(rf"'?\+?(?=.?[0-9])({whole})(?:[{decimal_mark}]([0-9]*))?([eE][-+]?[0-9]{{1,2}})?", text)
    if not found:
        return None
    return float(f"0{re.sub('[^0-9]', '', found[1])}.{found[2] or 0}{found[3] or ''}")


def _complete(rows: Sequence[Row], columns: Sequence[str]) -> list[list[float]]:
    return [[number for number in row if number is not None] for row in _numbers(rows, columns) if None not in row]


def _close(number: float, whole: float) -> bool:
    return abs(number - whole) <= whole * _ROUNDING


def _words(heading: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+|\d+s?|%", heading))


def _years(heading: str) -> set[str]:
    return set(re.findall(r"(?:19|20)\d\d", heading))


def _is_total(heading: str) -> bool:
    return bool(_words(heading) & _TOTAL_WORDS) and not _words(heading) & _GENDER_WORDS


def _may_count(heading: str) -> bool:
    return all(word in _PEOPLE_WORDS or word.isdecimal() for word in _words(heading))


def _same_measure(first: str, second: str) -> bool:
    return all(word in _PEOPLE_WORDS or word.isdecimal() for word in _words(first) ^ _words(second))
