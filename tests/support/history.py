"""Years of runs in a moment, as copies of one."""


def copy_run(cursor, run, count, *, revisions, tables=("outcomes", "calls", "prompts", "items")):
    """Each copy is newer than the last, and has the run's stored figures. They take turns at the revisions."""
    cursor.execute(
        """
        CREATE TEMPORARY TABLE copies AS
        SELECT nextval('run_numbers') AS copy, 'run_copy' || range AS copy_id, 'build-' || range % ? AS build
        FROM range(?)
        """,
        [revisions, count],
    )
    cursor.execute(
        """
        INSERT INTO runs SELECT runs.* REPLACE (
            copy AS number, copy_id AS id, created_at + to_microseconds(copy) AS created_at,
            json_merge_patch(manifest, {'model': {'revision': build}}::JSON) AS manifest
        ) FROM runs, copies WHERE number = ?
        """,
        [run.number],
    )
    cursor.execute(
        """
        INSERT INTO summaries SELECT summaries.* REPLACE (
            copy AS run, build AS subject,
            if(content = '', '', json_merge_patch(content, {'run_id': copy_id, 'revision': build}::JSON)::VARCHAR)
                AS content
        ) FROM summaries, copies WHERE run = ?
        """,
        [run.number],
    )
    for table in tables:
        query = f"INSERT INTO {table} SELECT own.* REPLACE (copy AS run) FROM {table} AS own, copies"
        cursor.execute(f"{query} WHERE run = ? ORDER BY copy", [run.number])
    cursor.execute("DROP TABLE copies")
