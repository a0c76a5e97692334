"""Digests of local files, kept by path, size and modification time."""

from collections.abc import Sequence

from storage.records import FileDigest
from storage.rows import Cursor, as_row, insert


def under(cursor: Cursor, folder: str) -> dict[str, FileDigest]:
    rows = cursor.execute("SELECT * FROM file_digests WHERE starts_with(path, ?)", [folder]).fetchall()
    return {row[0]: FileDigest(*row) for row in rows}


def save(cursor: Cursor, digests: Sequence[FileDigest]) -> None:
    paths = [digest.path for digest in digests]
    cursor.execute("DELETE FROM file_digests WHERE path IN (SELECT unnest(?::VARCHAR[]))", [paths])
    insert(cursor, "file_digests", map(as_row, digests))
