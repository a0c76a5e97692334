from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from storage import cache, deferring, runs
from storage.database import Database
from storage.records import Call, Item, Prompt, Reading, Response, Result, RunRow
from storage.rows import among, first_column, scalar
from storage.spill import Spill

TABLES = ("prompts", "items", "value_pieces", "calls", "outcomes", "responses", "text_pieces")


def test_a_kill_after_any_statement_of_an_import_leaves_nothing_that_a_start_does_not_remove():
    long, now, spill = "word " * 1000, datetime.now(UTC), Spill()
    run = RunRow("id", "default", "import", "queued", {}, {}, now)
    calls = [Call(0, "s", Item("i", "c", {}, {"cv": long}), Prompt(long), {})]
    answers = [[Result(0, Reading("man"), Response(1, None, now, long, "complete"))]]
    with closing(Database(None)) as database:
        database.transact(lambda cursor: runs.add_contents(deferring.Deferring(cursor, spill), 1, run, calls, answers))
        statements = list(spill)
        assert {query.split()[2] for query, _ in statements} == set(TABLES)
        for last in range(len(statements)):
            database.transact(deferring.apply, statements[: last + 1])
            assert database.transact(runs.half_stored) == [1]
            # A prune may come between any two statements, and an imported response may be of any age.
            assert database.transact(cache.prune, now + timedelta(days=1), dry_run=False) == (0, 0)
            database.transact(runs.delete, 1)
            assert [table for table in TABLES if database.transact(scalar, f"SELECT count(*) FROM {table}")] == []


@pytest.mark.parametrize("numbers", [[], [0], [4, 3, 5], [7, 2], [1, 1, 3]], ids=str)
def test_sql_selects_just_the_numbers_that_are_given(numbers):
    with closing(Database(None)) as database:
        found = database.transact(first_column, f"FROM range(-2, 9) WHERE {among('range', numbers)} ORDER BY range")
    assert found == sorted(set(numbers))
