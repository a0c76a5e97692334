"""What the stored data shows of who fetched a run's responses."""

from storage.rows import Cursor, scalar


def has_keyless_response(cursor: Cursor, run: int) -> bool:
    query = (
        "SELECT count(*) FROM responses WHERE cache_key IS NULL AND id IN (SELECT response FROM outcomes WHERE run = ?)"
    )
    return bool(scalar(cursor, query, [run]))


def asked_own_endpoint(cursor: Cursor, project: str, address: str | None, model: str) -> bool:
    """Whether a run asked this model at this address as its own endpoint. A deleted run's address is not known."""
    query = """
        SELECT EXISTS (
            FROM runs
            WHERE project = $project AND origin <> 'import' AND (request ->> 'endpoint') IS NOT NULL
                AND (request ->> 'model') = $model AND (manifest ->> '$.model.endpoint') = $address
        ) OR EXISTS (
            FROM ledger WHERE project = $project AND model = $model AND exempt AND run_id NOT IN (SELECT id FROM runs)
        )
    """
    return bool(scalar(cursor, query, {"project": project, "address": address, "model": model}))


def all_paid_through_providers(cursor: Cursor, run: int) -> bool:
    """Whether each of its responses is known to have been fetched by a run that had no endpoint of its own."""
    query = """
        SELECT NOT EXISTS (
            SELECT response FROM outcomes WHERE run = ? AND cached
            EXCEPT
            SELECT response FROM outcomes
            WHERE NOT cached AND run IN (SELECT number FROM runs WHERE (request ->> 'endpoint') IS NULL)
        )
    """
    return bool(scalar(cursor, query, [run]))
