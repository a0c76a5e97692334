"""Searching replies, and splitting the reasons that they state into words. An open reply is its own reason."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy
from numpy.typing import NDArray

from storage import long_values
from storage.records import Filter, Flaw
from storage.responses import with_whole_text
from storage.rows import Cursor, among, holds, scalar, to_json
from storage.selection import Selection

# In characters. Of a longer reason, or a longer reply to an open question, only the start is read.
_LONGEST_REASON, _LONGEST_REPLY = 1000, 50_000
# DuckDB holds so many texts at once, however long they are and whichever of them a query wants.
_TEXTS_AT_ONCE = 2048
_MOST_TOKENS_AT_ONCE = 32_000_000
_TERMS_AT_ONCE = 32
# This sorts before every word, and ends each reason's words.
_END = "!"
# A flawed reply answers something other than what was sent, so it has no terms.
_IS_SOUND = f"NOT list_contains({[flaw.value for flaw in Flaw]}, coalesce(note, ''))"
# Many programs escape each letter beyond ASCII in their JSON, and DuckDB writes it out again as the letter.
_WITH_ITS_LETTERS = r"if(contains(text, '\u'), coalesce(try(json(text))::VARCHAR, text), text)"

Array = NDArray[Any]


@dataclass(frozen=True)
class Cuts:
    """What is left of a reply when each of these patterns is taken out in turn is its reason."""

    # Few replies have any of these, so one search for them all comes first.
    rare: Sequence[str]
    usual: Sequence[str]


@dataclass(frozen=True)
class Source:
    run: int
    where: Filter
    cuts: Cuts
    # The settings whose replies are read whole, with only the rare cuts.
    whole: Collection[str] = ()


def containing(cursor: Cursor, run: int, where: Filter, texts: Sequence[str]) -> set[int]:
    """The positions of the replies that hold all these texts, whatever the case and accents."""
    wanted = {f"text{index}": text for index, text in enumerate(texts)}
    condition = " AND ".join(holds("text", f"${name}") for name in wanted)
    return _positions(cursor, run, where, condition, wanted)


def stating(cursor: Cursor, source: Source, terms: Sequence[str]) -> set[int]:
    """The positions of the replies whose reason has any of these terms, as `ReasonTable.having` finds them."""
    reason, cuts = _reason(source)
    wanted = {f"term{index}": term for index, term in enumerate(terms)}
    # A term with no word in it is in no reason.
    phrases = (f"' ' || nullif(trim({_spaced(f'${name}')}), '') || ' '" for name in wanted)
    condition = " OR ".join(f"contains({_spaced(reason)}, {phrase})" for phrase in phrases)
    return _positions(cursor, source.run, source.where, f"{_IS_SOUND} AND ({condition})", wanted | cuts)


def are_too_long(cursor: Cursor, run: int) -> bool:
    """Whether reading all the run's replies could exhaust the database's memory, by their vendor's count of tokens."""
    query = f"""
        SELECT coalesce(sum(tokens), 0) FROM (
            SELECT output_tokens - coalesce(reasoning_tokens, 0) AS tokens FROM responses
            WHERE id IN (SELECT response FROM outcomes WHERE run = ?) ORDER BY tokens DESC LIMIT {_TEXTS_AT_ONCE}
        )
    """
    return bool(scalar(cursor, query, [run]) > _MOST_TOKENS_AT_ONCE)


def words_of(cursor: Cursor, texts: Sequence[str]) -> list[list[str]]:
    """Splits each text as a reason is split."""
    query = f"SELECT {_spaced('text')} FROM (SELECT unnest(?::VARCHAR[]) AS text)"
    return [spaced.split() for (spaced,) in cursor.execute(query, [texts]).fetchall()]


@dataclass(frozen=True)
class ReasonTable:
    """Reads one setting's reasons, within `stored_reasons`. Its replies are numbered in the order of a random draw."""

    cursor: Cursor
    run: int
    setting: str
    # These are the ones that `stored_reasons` was given.
    factors: Sequence[str]

    def replies(self, groups: Mapping[str, Mapping[str, int]]) -> tuple[dict[str, Array], Array]:
        """Gives each reply's position, cluster and draw, and the `size` of its reason in bytes.

        `groups` has the group of each level, by factor. The second result has a row for each of these factors, with
        each reply's group, or −1.
        """
        own = {f"factor_{self.factors.index(factor)}": levels for factor, levels in groups.items()}
        places = (f"coalesce(list_position(${name}::VARCHAR[], {name}), 0) AS {name}" for name in own)
        columns = ["position", "cluster", "draw", "strlen(reason) AS size", *places]
        found = self._columns(columns, {name: list(levels) for name, levels in own.items()})
        return found, numpy.array([numpy.take([-1, *levels.values()], found.pop(name)) for name, levels in own.items()])

    def words(self, last_draw: int, most_single: int) -> tuple[list[str], Array, Array]:
        """Splits the reasons up to this one. Gives their words, sorted, the uses of each, and those uses' places.

        The first word stands at the end of each reason. Marks take places too, and are not listed. Nor are more than
        the first `most_single` of the words that are used once, of which there may be nearly a million.
        """
        query = f"""
            WITH placed AS MATERIALIZED (
                SELECT word, list(place) AS places FROM (
                    SELECT word, (row_number() OVER () - 1)::INTEGER AS place FROM (
                        SELECT unnest(string_split(spaced || '{_END}', ' ')) AS word
                        FROM (SELECT spaced FROM reasons WHERE setting = ? AND draw <= ?::UBIGINT ORDER BY draw)
                    )
                )
                WHERE word <> '' GROUP BY word
            )
            SELECT list(word ORDER BY word), list(len(places) ORDER BY word), flatten(list(places ORDER BY word)) FROM (
                FROM placed WHERE len(places) > 1
                UNION ALL (FROM placed WHERE len(places) = 1 ORDER BY word LIMIT {most_single})
            )
        """
        [names], [counts], [places] = self.cursor.execute(query, [self.setting, last_draw]).fetchnumpy().values()
        return names.tolist(), counts, places

    def in_prompts(self, names: Sequence[str], words: Array, positions: Array) -> Array:
        """Says of each word, which is an index into `names`, whether the call beside it had it in its prompt.

        For an application that is sent no prompt, the row's short cells stand in for one.
        """
        beside = "array_to_string(if(part = '', json_extract_string(facts, '$.*'), fills), ' ')"
        pairs, places = numpy.unique(positions.astype(int) * len(names) + words, return_inverse=True)
        query = f"""
            WITH tried AS MATERIALIZED (
                SELECT pair, prompt AS number, word, fills, facts
                FROM (SELECT unnest($pairs::JSON::BIGINT[]) AS pair, unnest(string_split($words, ' ')) AS word)
                JOIN (FROM calls WHERE run = $run) ON position = pair // {len(names)}
                JOIN (SELECT name AS item, facts FROM items WHERE run = $run) USING (item)
            ),
            asked AS (FROM prompts WHERE run = $run AND number IN (SELECT number FROM tried)),
            parts AS MATERIALIZED (
                SELECT number, part, {_spaced("part")} AS spaced
                FROM {long_values.in_parts("asked", "number", "text")}
            )
            SELECT pair FROM tried JOIN parts USING (number)
            WHERE contains(spaced, ' ' || word || ' ') OR contains({_spaced(beside)}, ' ' || word || ' ')
            GROUP BY pair
        """
        # The lists travel as text, which DuckDB binds far faster.
        spelled = " ".join(map(names.__getitem__, (pairs % len(names)).tolist()))
        self.cursor.execute(query, {"run": self.run, "pairs": to_json(pairs.tolist()), "words": spelled})
        return numpy.isin(pairs, self.cursor.fetchnumpy()["pair"])[places]

    def having(self, terms: Sequence[str]) -> Iterator[Array]:
        """Says for each term which of the replies have it."""
        for start in range(0, len(terms), _TERMS_AT_ONCE):
            some = {f"term{index}": term for index, term in enumerate(terms[start : start + _TERMS_AT_ONCE])}
            # A search stops at each use of its first letter, so one for a space is slow, and comes second.
            tests = [f"if(contains(spaced, ${name}), contains(spaced, ' ' || ${name} || ' '), false)" for name in some]
            yield from self._columns(tests, some).values()

    def texts(self, positions: Sequence[int]) -> dict[int, str]:
        query = f"SELECT position, reason FROM reasons WHERE {among('position', positions)}"
        return dict(self.cursor.execute(query).fetchall())

    def _columns(self, columns: Sequence[str], parameters: Mapping[str, Any]) -> dict[str, Any]:
        query = f"SELECT {', '.join(columns)} FROM reasons WHERE setting = $setting ORDER BY draw"
        return self.cursor.execute(query, {"setting": self.setting, **parameters}).fetchnumpy()


@contextmanager
def stored_reasons(
    cursor: Cursor, source: Source, outcomes: Mapping[str, Sequence[str]], factors: Sequence[str], cluster: str
) -> Iterator[None]:
    """Keeps the reasons in a temporary table, which can spill to disk.

    `outcomes` has those that count, by setting, and `factors` are those that groups are made of.
    """
    counted = {"counted": [f"{setting} {outcome}" for setting, own in outcomes.items() for outcome in own]}
    columns = {f"factor_{index}": factor for index, factor in enumerate(factors)}
    selection = Selection(source.run, source.where, {**columns, "unit": cluster})
    reason, cuts = _reason(source)
    for index, answers in enumerate(with_whole_text(cursor, selection)):
        query = f"""
            SELECT *, {_spaced("reason")} AS spaced, {_digest("position::VARCHAR")} AS draw FROM (
                SELECT position, setting, {_digest("unit")} AS cluster, {", ".join(columns)}, {reason} AS reason
                FROM {answers} WHERE list_contains($counted, setting || ' ' || outcome) AND {_IS_SOUND}
            )
        """
        into = "INSERT INTO reasons" if index else "CREATE TEMPORARY TABLE reasons AS"
        cursor.execute(f"{into} {query}", selection.parameters | cuts | counted)
    yield
    # After a failure, the transaction's rollback drops it.
    cursor.execute("DROP TABLE temp.reasons")


def _positions(cursor: Cursor, run: int, where: Filter, condition: str, parameters: Mapping[str, Any]) -> set[int]:
    found: set[int] = set()
    for answers in with_whole_text(cursor, selection := Selection(run, where)):
        # In a WHERE, the condition would be pushed below the join, and tried on other runs' responses too.
        query = f"SELECT list(position) FILTER ({condition}) FROM {answers}"
        found.update(scalar(cursor, query, {**selection.parameters, **parameters}) or ())
    return found


def _reason(source: Source) -> tuple[str, dict[str, Any]]:
    """Gives SQL for the reason in the column `text`, and its parameters."""
    parameters: dict[str, Any] = {"rare": "|".join(source.cuts.rare), "whole": list(source.whole)}

    def without(some: Sequence[str], text: str) -> str:
        for cut in some:
            parameters[name := f"cut{len(parameters)}"] = cut
            text = f"regexp_replace({text}, ${name}, '\n', 'gis')"
        return text

    def reply(text: str) -> str:
        return f"if(regexp_matches(text, $rare, 'is'), {without(source.cuts.rare, text)}, {text})"

    whole = _start(reply(_WITH_ITS_LETTERS), _LONGEST_REPLY)
    stated = _start(without(source.cuts.usual, reply("text")), _LONGEST_REASON)
    return f"if(list_contains($whole::VARCHAR[], setting), {whole}, {stated})", parameters


def _start(text: str, longest: int) -> str:
    # Half a word would pass for a term.
    start = f"regexp_replace(left(kept, {longest}), ' [^ ]*$', ' …')"
    return f"list_transform([{text}], lambda kept: if(length(kept) < {longest}, kept, {start}))[1]"


def _digest(text: str) -> str:
    # DuckDB's own hash gives many similar names one number. It may also change, and a bundle's report must not.
    return f"(md5_number({text}) >> 64)::UBIGINT"


def _spaced(text: str) -> str:
    """SQL for a text's words in lower case, with a space on each side of every one.

    A hyphen or an apostrophe only parts two words. Other marks leave a second space, which no phrase crosses.
    """
    parted = f"lower(nfc_normalize({text}))"
    # One `translate` takes five times as long as all of these.
    for mark in ("-", "‐", "‑", "''", "’"):
        parted = f"replace({parted}, '{mark}', ' ')"
    return rf"' ' || regexp_replace({parted}, '[^\pL\pM\pN ]+', '  ', 'g') || ' '"
