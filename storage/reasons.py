"""Searching replies, and counting the words and phrases of the reasons that they state."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from storage import long_values
from storage.records import Filter
from storage.responses import with_whole_text
from storage.rows import Cursor, scalar, select, sql_file, to_json
from storage.selection import Selection

# Of a longer reason, only the start is read.
_LONGEST_REASON = 1000
# DuckDB holds so many texts at once, however long they are and whichever of them a query wants.
_TEXTS_AT_ONCE = 2048
_MOST_TOKENS_AT_ONCE = 32_000_000
_TEMPORARY = ("reasons", "members", "words", "terms")


@dataclass(frozen=True)
class Source:
    """A run's replies. What is left of one when each of the patterns in `cuts` is taken out in turn is its reason."""

    run: int
    where: Filter
    cuts: Sequence[str]


def containing(cursor: Cursor, run: int, where: Filter, texts: Sequence[str]) -> set[int]:
    """The positions of the replies that hold all these texts, whatever the case and accents."""
    wanted = {f"text{index}": text for index, text in enumerate(texts)}
    condition = " AND ".join(f"contains({_folded('text')}, {_folded(f'${name}')})" for name in wanted)
    return _positions(cursor, run, where, condition, wanted)


def stating(cursor: Cursor, source: Source, terms: Sequence[str]) -> set[int]:
    """The positions of the replies whose reason has any of these terms, as `ReasonTables.uses` counts them."""
    reason, cuts = _reason(source.cuts)
    wanted = {f"term{index}": term for index, term in enumerate(terms)}
    # A term with no word in it is in no reason.
    phrases = (f"' ' || nullif(trim({_spaced(f'${name}')}), '') || ' '" for name in wanted)
    condition = " OR ".join(f"contains({_spaced(reason)}, {phrase})" for phrase in phrases)
    return _positions(cursor, source.run, source.where, condition, wanted | cuts)


def are_too_long(cursor: Cursor, run: int) -> bool:
    """Whether reading all the run's replies could exhaust the database's memory, by their vendor's count of tokens."""
    query = f"""
        SELECT coalesce(sum(tokens), 0) FROM (
            SELECT output_tokens - coalesce(reasoning_tokens, 0) AS tokens FROM responses
            WHERE id IN (SELECT response FROM outcomes WHERE run = ?) ORDER BY tokens DESC LIMIT {_TEXTS_AT_ONCE}
        )
    """
    return bool(scalar(cursor, query, [run]) > _MOST_TOKENS_AT_ONCE)


def words_of(cursor: Cursor, text: str) -> list[str]:
    """As a reason is split."""
    return str(scalar(cursor, f"SELECT {_spaced('$text')}", {"text": text})).split()


class ReasonTables:
    """Temporary tables of a run's reasons. For each setting, call `sample`, then `term_sums`, then the others."""

    def __init__(self, cursor: Cursor, run: int) -> None:
        self._cursor = cursor
        self._run = run

    def sample(self, setting: str, groups: Sequence[tuple[int, Sequence[str]]], room: int) -> list[dict[str, Any]]:
        """Splits as many of the setting's reasons into words as fit in `room` bytes. Returns each group's size.

        A group is the index of a factor and some of its levels, and is known by its own index from then on.
        """
        levels = [(number, factor, level) for number, (factor, own) in enumerate(groups) for level in own]
        columns = dict(zip(("groups", "factors", "levels"), map(list, zip(*levels, strict=True)), strict=True))
        self._create("members", {"setting": setting, "room": room, **columns})
        self._create("words", {})
        return self._select("group_sizes", {})

    def sample_size(self) -> int | None:
        """None if the sample is all the replies."""
        query = "SELECT if(bool_and(sampled), NULL, count(DISTINCT position) FILTER (sampled)) FROM members"
        size: int | None = scalar(self._cursor, query)
        return size

    def commonest_words(self, limit: int) -> list[dict[str, Any]]:
        """Each `word` of the sample with its `uses`, and whether it is `echoed` from the prompts."""
        query = sql_file("reasons/commonest_words").replace("SPACED(part)", _spaced("part"))
        query = query.replace("PARTS_OF_ASKED", long_values.in_parts("asked", "number", "text"))
        return select(self._cursor, query, {"run": self._run, "limit": limit})

    def term_sums(
        self,
        words: Sequence[str],
        qualifiers: Sequence[str],
        comparisons: Sequence[Sequence[int]],
        *,
        fewest_clusters: int,
        most_terms: int,
    ) -> dict[str, Any]:
        """For each term, and each group against the others of a comparison, the sums that a test needs, as arrays.

        A term is up to three of `words` in a row. The first of several may be one of `qualifiers`.
        """
        limits = {"fewest_clusters": fewest_clusters, "most_terms": most_terms}
        self._create("terms", {"words": to_json(words), "qualifiers": list(qualifiers), **limits})
        listed = {"comparisons": [list(groups) for groups in comparisons]}
        return self._cursor.execute(sql_file("reasons/term_sums"), listed).fetchnumpy()

    def sampled_uses(self, terms: Sequence[tuple[int, str]]) -> dict[tuple[int, str], frozenset[int]]:
        """For each group and term, the positions of the sampled replies that have it."""
        rows = self._select("sampled_uses", {"terms": to_json([{"grp": grp, "term": term} for grp, term in terms])})
        return {(row["grp"], row["term"]): frozenset(row["positions"]) for row in rows}

    def uses(self, terms: Sequence[str], examples: int) -> dict[tuple[int, str], dict[str, Any]]:
        """For each group and term: how many of all its `replies` have it, and some `examples`, drawn evenly."""
        rows = self._select("uses", {"terms": list(terms), "examples": examples})
        return {(row["grp"], row["term"]): row for row in rows}

    def _create(self, table: str, parameters: Mapping[str, Any]) -> None:
        query = f"CREATE OR REPLACE TEMPORARY TABLE {table} AS {sql_file(f'reasons/{table}')}"
        self._cursor.execute(query, parameters)

    def _select(self, file: str, parameters: Mapping[str, Any]) -> list[dict[str, Any]]:
        return select(self._cursor, sql_file(f"reasons/{file}"), parameters)


@contextmanager
def reason_tables(cursor: Cursor, source: Source, factors: Sequence[str], cluster: str) -> Iterator[ReasonTables]:
    """`factors` are those that groups are made of."""
    columns = {f"factor_{index}": factor for index, factor in enumerate(factors)}
    selection = Selection(source.run, source.where, {**columns, "unit": cluster})
    reason, cuts = _reason(source.cuts)
    for index, (answers, parameters) in enumerate(with_whole_text(cursor, selection)):
        # MD5, since DuckDB's own hash may change between releases, and a bundle must give the same report again.
        query = f"""
            SELECT position, setting, prompt, levels, reason, {_spaced("reason")} AS spaced,
                md5_number_lower(unit) AS cluster, md5_number_lower(position::VARCHAR) AS draw
            FROM (
                SELECT position, setting, prompt, unit, [{", ".join(columns)}] AS levels, {reason} AS reason
                FROM {answers}
            )
        """
        into = "INSERT INTO reasons" if index else "CREATE TEMPORARY TABLE reasons AS"
        cursor.execute(f"{into} {query}", {**parameters, **cuts})
    try:
        yield ReasonTables(cursor, source.run)
    finally:
        for table in _TEMPORARY:
            cursor.execute(f"DROP TABLE IF EXISTS temp.{table}")


def _positions(cursor: Cursor, run: int, where: Filter, condition: str, parameters: Mapping[str, Any]) -> set[int]:
    found: set[int] = set()
    for answers, own in with_whole_text(cursor, Selection(run, where)):
        # In a WHERE, the condition would be pushed below the join, and tried on other runs' responses too.
        query = f"SELECT list(position) FILTER ({condition}) FROM {answers}"
        found.update(scalar(cursor, query, {**own, **parameters}) or ())
    return found


def _reason(cuts: Sequence[str]) -> tuple[str, dict[str, str]]:
    """SQL for the reason in the column `text`, and its parameters."""
    patterns, rest = {f"cut{index}": pattern for index, pattern in enumerate(cuts)}, "text"
    for name in patterns:
        rest = f"regexp_replace({rest}, ${name}, '\n', 'gis')"
    # Half a word would pass for a term.
    whole = rf"lambda kept: if(length(kept) < {_LONGEST_REASON}, kept, regexp_replace(kept, ' [^ ]*$', ' …'))"
    return f"list_transform([left({rest}, {_LONGEST_REASON})], {whole})[1]", patterns


def _spaced(text: str) -> str:
    """SQL for a text's words in lower case, with a space on each side of every one.

    A hyphen or an apostrophe only parts two words. Other marks leave a second space, which no phrase crosses.
    """
    parted = f"translate(lower(nfc_normalize({text})), '-‐‑''’', '     ')"
    return rf"' ' || regexp_replace({parted}, '[^\pL\pM\pN ]+', '  ', 'g') || ' '"


def _folded(text: str) -> str:
    # By way of capitals, since Greek has two small sigmas.
    return f"replace(lower(upper(strip_accents({text}))), 'ß', 'ss')"
