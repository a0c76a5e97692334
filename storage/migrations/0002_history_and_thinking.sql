-- A run's place in time. Both are NULL for a run that asked the model itself: it is its own ancestor, at created_at.
ALTER TABLE runs ADD COLUMN ancestor VARCHAR;
ALTER TABLE runs ADD COLUMN asked_at TIMESTAMPTZ;

UPDATE runs SET ancestor = placed.ancestor, asked_at = placed.asked_at
FROM (
    WITH RECURSIVE line AS (
        -- An import, and a run whose parent was deleted, stand at their latest answer.
        SELECT id, coalesce(parent, id) AS ancestor,
            CASE WHEN origin = 'audit' THEN created_at ELSE least(created_at, answered_at) END AS asked_at
        FROM runs
        LEFT JOIN (
            SELECT run AS number, max(created_at) AS answered_at
            FROM outcomes JOIN responses ON responses.id = outcomes.response
            GROUP BY run
        ) USING (number)
        WHERE parent IS NULL OR parent NOT IN (SELECT id FROM runs)
        UNION ALL
        SELECT runs.id, line.ancestor, line.asked_at FROM runs JOIN line ON runs.parent = line.id
    )
    FROM line
) AS placed
WHERE runs.id = placed.id AND origin <> 'audit';

-- What the model thought before it answered, where the vendor returns that apart from the text.
ALTER TABLE responses ADD COLUMN thinking VARCHAR;
