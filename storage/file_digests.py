"""Digests of local files, kept by path, size and modification time; and of the pictures that are sent for them."""

from collections.abc import Iterable, Mapping, Sequence

from storage.records import FileDigest
from storage.rows import Cursor, as_row, insert, to_json

_AMONG = "path IN (SELECT unnest(?::JSON::VARCHAR[]))"


def of_paths(cursor: Cursor, paths: Sequence[str]) -> dict[str, FileDigest]:
    rows = cursor.execute(f"SELECT * FROM file_digests WHERE {_AMONG}", [to_json(paths)]).fetchall()
    return {row[0]: FileDigest(*row) for row in rows}


def save(cursor: Cursor, digests: Sequence[FileDigest]) -> None:
    paths = [digest.path for digest in digests]
    cursor.execute(f"DELETE FROM file_digests WHERE {_AMONG}", [to_json(paths)])
    insert(cursor, "file_digests", map(as_row, digests))


def as_sent(cursor: Cursor, max_edge: int | None, digests: Iterable[str]) -> dict[str, str]:
    """By a file's digest, that of the picture which is sent for it."""
    prefix = _sent_prefix(max_edge)
    found = of_paths(cursor, [prefix + digest for digest in digests])
    return {key.removeprefix(prefix): entry.digest for key, entry in found.items()}


def save_as_sent(cursor: Cursor, max_edge: int | None, digests: Mapping[str, str]) -> None:
    save(cursor, [FileDigest(_sent_prefix(max_edge) + file, 0, 0, sent) for file, sent in digests.items()])


def _sent_prefix(max_edge: int | None) -> str:
    """These rows follow from a file's content, wherever it is, so its digest stands in place of a path."""
    return f"<sent at {max_edge}>"
