"""Long replies come back whole, and never ask more of DuckDB's memory than a portion does."""

import base64
import random
from contextlib import closing
from datetime import UTC, datetime

import pytest

from storage import cache, portions, queries, reasons, responses, results, runs
from storage.database import Database
from storage.records import Call, Item, Prompt, Reading, Response, Result, RunRow
from storage.responses import PIECE
from storage.rows import insert, scalar

NOW = datetime(2026, 1, 1, tzinfo=UTC)


@pytest.fixture
def database(tmp_path):
    database = Database(tmp_path / "db", "64MB")
    yield database
    database.close()


def stored(database, texts, thinking=None, key=str):
    calls = [Call(at, "s", Item("i", "c", {"f": "l"}), Prompt("p"), {}, repeat=at) for at in range(len(texts))]
    run = database.transact(runs.create, RunRow("id", "p", "audit", "completed", {}, {}, NOW), calls).number
    said = [
        Response(number := database.new_response_id(), key(number), NOW, text, "complete", thinking=thinking)
        for text in texts
    ]
    database.transact(results.record, run, [Result(at, Reading("man"), one) for at, one in enumerate(said)])
    return run, said


def read_back(database, run):
    pages = database.transact(lambda cursor: list(results.pages(cursor, run)))
    return [[result.response for _, result in page] for page in pages]


def test_a_text_of_any_length_comes_back_whole(database):
    lengths = (0, 1, PIECE - 1, PIECE, PIECE + 1, 2 * PIECE, 11 * PIECE + 7)
    texts = ["".join(random.Random(length).choices('a \n"\\é😀', k=length)) for length in lengths]
    run, said = stored(database, texts, thinking=texts[-1][::-1])
    assert read_back(database, run) == [said]


def test_replies_that_are_larger_together_than_the_databases_memory_are_stored_and_read_in_portions(database):
    noise = base64.b64encode(random.Random(0).randbytes(1_500_000)).decode()
    run, said = stored(database, [f"{noise} number {at}." for at in range(36)])
    database.transact(lambda cursor: cursor.execute("CHECKPOINT"))
    assert read_back(database, run) == [said[at : at + 2] for at in range(0, 36, 2)]
    found, seen = database.transact(cache.newest, ["absent", *(response.cache_key for response in said)])
    assert (list(found.values()), seen) == (said[:2], 3)


def test_a_search_and_the_reasons_see_the_whole_of_a_long_reply(database, monkeypatch):
    monkeypatch.setattr(portions, "MOST_SIZE", 2 * PIECE)
    texts = [f"<{'x' * length}>the suit {at}" for at, length in enumerate((5, PIECE - 7, 3 * PIECE, 3 * PIECE))]
    stored(database, texts)
    run, _ = stored(database, [*texts, "x" * 3 * PIECE])
    source = reasons.Source(run, {}, reasons.Cuts(["<x*>"], []))
    assert database.transact(reasons.containing, run, {}, ["THE SUIT"]) == {0, 1, 2, 3}
    assert database.transact(reasons.stating, source, ["suit 3"]) == {3}
    assert database.transact(queries.commonest_replies, run, {"position": ["2"]}, 1)[0]["text"] == texts[2]

    def stated(cursor):
        with reasons.stored_reasons(cursor, source, {"s": ["man"]}, ["f"], "pair"):
            return scalar(cursor, "SELECT list(reason ORDER BY position) FROM reasons WHERE position < 4")

    assert database.transact(stated) == [f"\nthe suit {at}" for at in range(4)]


def test_pieces_go_with_their_response_and_no_sooner(database):
    def pieces():
        return database.transact(scalar, "SELECT count(*) FROM text_pieces")

    paid, _ = stored(database, ["x" * 2 * PIECE])
    imported, _ = stored(database, ["x" * 3 * PIECE], key=lambda _: None)
    for run, left in ((imported, 1), (paid, 1)):
        database.transact(runs.delete, run)
        assert pieces() == left
    database.transact(cache.prune, datetime.now(UTC), dry_run=False)
    assert pieces() == 0


def test_a_long_reply_that_an_older_release_stored_whole_is_read_and_searched(database):
    run, _ = stored(database, ["short"])
    whole = "x" * 3 * PIECE + " suit"
    database.transact(lambda cursor: cursor.execute("UPDATE responses SET text = ?, text_length = DEFAULT", [whole]))
    assert database.transact(responses.load, [1])[1].text == whole
    assert database.transact(reasons.containing, run, {}, ["suit"]) == {0}


def test_a_database_with_such_replies_keeps_the_memory_that_they_were_stored_in(tmp_path):
    def limit():
        with closing(Database(tmp_path / "db")) as database:
            return database.transact(scalar, "SELECT current_setting('memory_limit')")

    with closing(Database(tmp_path / "db")) as database:
        stored(database, ["", "short"])
    assert limit() == "488.2 MiB"
    with closing(Database(tmp_path / "db")) as database:
        database.transact(scalar, "UPDATE responses SET text_length = DEFAULT WHERE id = 2")
    assert limit() == "953.6 MiB"


def test_no_statement_is_handed_more_than_a_portion(database):
    sizes = []

    class Watched:
        def __init__(self, cursor):
            self.cursor = cursor

        def execute(self, query, parameters=None):
            sizes.append(len(str(parameters)))
            return self.cursor.execute(query, parameters)

    rows = [{"run": 1, "number": number, "text": "x" * 20_000, "answer_prefix": ""} for number in range(500)]
    database.transact(lambda cursor: insert(Watched(cursor), "prompts", rows))
    assert max(sizes) < 4_100_000
    assert database.transact(scalar, "SELECT sum(length(text)) FROM prompts") == 10_000_000
