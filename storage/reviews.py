"""Reviewers' decisions on images, and the dataset versions that hold them."""

from datetime import UTC, datetime
from typing import Any

from storage.records import Filter, ReviewDecision, Role
from storage.rows import Cursor, insert, scalar, select

_OWN = "project = ? AND dataset = ?"


def decide(cursor: Cursor, project: str, dataset: str, image: str, digest: str | None, reason: str | None) -> None:
    """For the next version, in place of any other decision on the image that is not yet published."""
    latest = f"SELECT coalesce(max(version), 1) FROM decisions WHERE {_OWN} AND published_at NOTNULL"
    version = scalar(cursor, latest, [project, dataset]) + 1
    earlier = f"{_OWN} AND image = ? AND published_at IS NULL"
    cursor.execute(f"DELETE FROM decisions WHERE {earlier}", [project, dataset, image])
    row = {"image": image, "digest": digest, "reason": reason, "version": version, "decided_at": datetime.now(UTC)}
    insert(cursor, "decisions", [row | {"project": project, "dataset": dataset, "published_at": None}])


def publish(cursor: Cursor, project: str, dataset: str) -> bool:
    query = f"UPDATE decisions SET published_at = now() WHERE {_OWN} AND published_at IS NULL"
    return bool(scalar(cursor, query, [project, dataset]))


def unpublished(cursor: Cursor, project: str, dataset: str) -> int:
    query = f"SELECT count(*) FROM decisions WHERE {_OWN} AND published_at IS NULL"
    return int(scalar(cursor, query, [project, dataset]))


def versions(cursor: Cursor, project: str, dataset: str) -> list[dict[str, Any]]:
    query = f"""
        SELECT version, published_at AS created_at, count(*) AS decisions
        FROM decisions WHERE {_OWN} AND published_at NOTNULL GROUP BY ALL ORDER BY version
    """
    return select(cursor, query, [project, dataset])


def up_to(cursor: Cursor, project: str, dataset: str, version: int) -> dict[str, ReviewDecision]:
    """The latest on each image."""
    query = f"SELECT image, digest, reason, version FROM decisions WHERE {_OWN} AND version <= ? ORDER BY version"
    rows = cursor.execute(query, [project, dataset, version]).fetchall()
    return {image: ReviewDecision(*rest) for image, *rest in rows}


def forget(cursor: Cursor, project: str, dataset: str) -> None:
    cursor.execute(f"DELETE FROM decisions WHERE {_OWN}", [project, dataset])


def disputes(cursor: Cursor, project: str, dataset: str, disputing: Filter) -> dict[tuple[str, str], int]:
    """By image and digest, the distinct answers that have one of these settings and outcomes."""
    rows = cursor.execute(
        f"""
        SELECT items.name, items.digest, count(DISTINCT response)
        FROM runs
        JOIN (FROM calls WHERE {Role.MODEL.sql}) AS calls ON calls.run = runs.number
        JOIN outcomes ON outcomes.run = calls.run AND outcomes.position = calls.position
        JOIN items ON items.run = calls.run AND items.name = calls.item
        WHERE project = ? AND (request ->> 'dataset') = ?
            AND list_contains(?::VARCHAR[], setting) AND list_contains(?::VARCHAR[], outcome)
        GROUP BY ALL
        """,
        [project, dataset, disputing["setting"], disputing["outcome"]],
    ).fetchall()
    return {(name, digest): count for name, digest, count in rows}
