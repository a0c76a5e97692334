SELECT grp, term, list(position) AS positions FROM (
    SELECT grp, term, unnest(positions) AS position
    FROM terms
    JOIN (SELECT unnest(from_json($terms, '[{"grp": "INTEGER", "term": "VARCHAR"}]'), max_depth := 2)) USING (term)
)
JOIN members USING (position, grp) GROUP BY ALL
