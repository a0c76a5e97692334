import asyncio
import shutil

import duckdb
import pytest

from storage import file_digests, runs
from storage.database import Database
from storage.errors import StorageError
from storage.migrate import MIGRATIONS, migrate
from storage.records import FileDigest
from tests.support.shell import Shell


@pytest.fixture
def later_migrations(tmp_path):
    folder = shutil.copytree(MIGRATIONS, tmp_path / "migrations")
    (folder / "0900_colour.sql").write_text("ALTER TABLE runs ADD COLUMN colour VARCHAR;")
    return folder


def test_a_later_migration_keeps_the_data_and_an_older_release_then_refuses_the_file(lab, later_migrations):
    run = lab.start().run()
    lab.stop()
    file = lab.folder / "data" / "occuaudit.duckdb"
    with duckdb.connect(file) as connection:
        migrate(connection, later_migrations)
        migrate(connection, later_migrations)
        assert connection.execute("SELECT id, colour FROM runs").fetchall() == [(run["id"], None)]
        # As a kill leaves it, with changes that are only in the log.
        connection.execute("PRAGMA disable_checkpoint_on_shutdown; UPDATE runs SET colour = 'red'")
    files = (file, file.with_suffix(".duckdb.wal"))
    before = [each.read_bytes() for each in files]

    with pytest.raises(StorageError, match="format version 900"):
        Database(file)
    assert [each.read_bytes() for each in files] == before


def test_a_migration_that_fails_leaves_nothing_of_itself(later_migrations):
    (later_migrations / "0901_broken.sql").write_text("CREATE TABLE half (a INTEGER); SELECT nonsense;")
    with duckdb.connect() as connection:
        migrate(connection)
        with pytest.raises(duckdb.Error):
            migrate(connection, later_migrations)
        assert connection.execute("SELECT max(version) FROM migrations").fetchone() == (900,)
        assert ("half",) not in connection.execute("SHOW TABLES").fetchall()


def test_a_write_that_fails_leaves_nothing_of_itself(lab):
    lab.start().run()
    lab.stop()
    database = Database(lab.folder / "data" / "occuaudit.duckdb")

    def delete_and_fail(cursor):
        runs.delete(cursor, 1)
        raise ValueError

    with pytest.raises(ValueError):
        database.transact(delete_and_fail)
    assert len(database.transact(runs.newest, "default", limit=5)) == 1
    database.close()


def test_appended_text_stays_text_and_an_append_that_fails_spoils_no_later_one(tmp_path):
    texts = [
        "it's",
        "'); DROP TABLE runs; --",
        "\\'",
        "\\",
        "''",
        "$rows ? $$ \0 \n \r",
        "’ \u00a0\u2028 ＇ 😀",
        "'" * 300_000,
    ]
    database = Database(tmp_path / "file.duckdb")

    def append(text, fails=False):
        def work(cursor):
            file_digests.save(cursor, [FileDigest(str(len(text)), 0, 0, text)])
            if fails:
                cursor.execute("SELECT error('failed')")

        asyncio.run(database.append(work))
        return database.transact(file_digests.of_paths, [str(len(text))])[str(len(text))].digest

    with pytest.raises(duckdb.Error):
        append("lost", fails=True)
    assert database.transact(file_digests.of_paths, ["4"]) == {}
    assert [append(text) for text in texts] == texts
    database.close()


def test_a_second_process_on_the_same_folder_is_told_why_it_cannot_start(lab):
    lab.start()
    shell = Shell(lab.folder / "shell")
    shell(f"occuaudit serve --port=0 --data-dir={lab.folder / 'data'}", exits=2)
    assert "Another process has" in shell.errors
