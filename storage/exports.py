"""A run's results as one flat table in a file. DuckDB makes the rows, so they never pass through Python."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from storage import long_values, plans, portions, responses
from storage.records import ROLE, USAGE, Filter, Role
from storage.rows import Cursor, select
from storage.selection import Selection

# What a row has beside its prompt and its response's texts, in characters.
_ROW_SIZE = 200
_LEADING = ("position", "setting", "item", "pair")
# By name, the SQL of the columns after the factors. New ones go last, for programs that read by position.
_TRAILING = {
    **{name: name for name in ("mirrored", "repeat", "outcome", "read_as", "note")},
    "reply": "replies.text || coalesce(rest_of_text, '')",
    "error": "error",
    "details": "nullif(details::VARCHAR, 'null')",
    "probabilities": "probabilities::JSON::VARCHAR",
    "prompt": f"if(fills IS NULL, asked.text, {plans.filled('asked.text')})",
    "answer_prefix": "answer_prefix",
    "image_digest": "digest",
    **{name: name for name in ("stop", "vendor_stop", "served_model", "request_id")},
    # A reply's usage stands beside its first measure alone, so that the columns add up.
    **{name: f"if(read_from IS NULL, {name}, NULL)" for name in USAGE},
    **{name: name for name in ("latency_ms", "cached")},
    "answered_at": "created_at",
    "thinking": "thinking || coalesce(rest_of_thinking, '')",
    "run_id": "$run_id::VARCHAR",
    "model": "$model::VARCHAR",
}
# How a column of each type is written in a CSV.
_CELLS = {
    "VARCHAR": "if(regexp_matches({0}, $formula), '''' || {0}, nullif({0}, ''))",
    "BOOLEAN": "if({0}, 'True', 'False')",
    "TIMESTAMP WITH TIME ZONE": "replace(strftime({0} AT TIME ZONE 'UTC', '%Y-%m-%dT%H:%M:%S.%fZ'), '.000000', '')",
}


class FlatTable:
    """It is made a portion at a time, since DuckDB holds 2,048 values of a column at once, however long they are."""

    def __init__(
        self, cursor: Cursor, run: int, where: Filter, factors: Sequence[str], run_id: str, model: str
    ) -> None:
        self.header = [*_LEADING, *factors, *_TRAILING]
        self._cursor = cursor
        # A factor's name is a caller's text, so it stays out of the SQL.
        by_number = {f"factor_{number}": name for number, name in enumerate(factors)}
        every, chosen = Selection(run, {ROLE: list(Role)}, {"pair": "pair", **by_number}), Selection(run, where)
        self._parameters = {**every.parameters, "run": run, "run_id": run_id, "model": model}
        cursor.execute(
            f"""
            CREATE TEMPORARY TABLE chosen AS
            SELECT position, response, prompt,
                sum({_ROW_SIZE} + prompt_size + coalesce(size, 0)) OVER (ORDER BY position)
                    // {portions.MOST_SIZE} AS portion
            FROM ({chosen.sql})
            JOIN (SELECT number AS prompt, {long_values.size_of("text")} AS prompt_size FROM prompts WHERE run = $run)
                USING (prompt)
            LEFT JOIN {responses.EXACT_SIZES} USING (response)
            """,
            {**chosen.parameters, "run": run},
        )
        prompts = "(FROM prompts WHERE run = $run AND number IN (SELECT prompt FROM chosen WHERE portion = $portion))"
        among = "{0} BETWEEN $low AND $high AND {0} IN (SELECT response FROM chosen WHERE portion = $portion)"
        columns = [*_LEADING, *by_number, *(f"{sql} AS {name}" for name, sql in _TRAILING.items())]
        self._sql = f"""
            SELECT {", ".join(columns)}
            FROM ({every.sql}) AS answers
            JOIN {long_values.whole(prompts, "number", "text")} AS asked ON asked.number = answers.prompt
            JOIN (SELECT name AS item, digest FROM items WHERE run = $run) USING (item)
            JOIN (SELECT number, answer_prefix FROM {prompts}) USING (number)
            LEFT JOIN (FROM responses WHERE {among.format("id")}) AS replies ON replies.id = answers.response
            LEFT JOIN {responses.rests(among.format("response"))} AS rests ON rests.id = answers.response
            WHERE position BETWEEN $first AND $last AND position IN (SELECT position FROM chosen)
            ORDER BY position
        """

    def write_csv(self, out: IO[bytes], part: Path, formula: str) -> None:
        """Appends the rows, by way of the file `part`. Text that matches `formula` gains a leading apostrophe."""
        described = self._cursor.execute(f"DESCRIBE {self._sql}", self._no_rows).fetchall()
        cells = ", ".join(_CELLS.get(kind, "{0}").format(f'"{name}"') for name, kind, *_ in described)
        copy = rf"COPY (SELECT {cells} FROM ({self._sql})) TO $part (FORMAT csv, HEADER false, NEW_LINE '\r\n')"
        for parameters in self._portions():
            self._cursor.execute(copy, {**parameters, "formula": formula, "part": str(part)})
            with part.open("rb") as written:
                shutil.copyfileobj(written, out)

    def write_parquet(self, file: Path) -> None:
        """Through Arrow, since COPY cannot add a portion to a Parquet file."""
        import pyarrow.parquet

        def table(parameters: Mapping[str, Any]) -> pyarrow.Table:
            rows: pyarrow.Table = self._cursor.sql(self._sql, params=parameters).to_arrow_table()
            return rows.rename_columns(self.header)

        with pyarrow.parquet.ParquetWriter(file, table(self._no_rows).schema, compression="zstd") as writer:
            for parameters in self._portions():
                writer.write_table(table(parameters))

    @property
    def _no_rows(self) -> dict[str, Any]:
        return self._parameters | dict.fromkeys(("portion", "first", "last", "low", "high"), -1)

    def _portions(self) -> Iterator[dict[str, Any]]:
        """The ranges let DuckDB skip the other portions' rows."""
        query = """
            SELECT portion, min(position) AS first, max(position) AS last, min(response) AS low, max(response) AS high
            FROM chosen GROUP BY portion ORDER BY portion
        """
        return (self._parameters | ranges for ranges in select(self._cursor, query))
