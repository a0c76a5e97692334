SELECT grp, term, list(position) AS positions
FROM hits JOIN members USING (position)
JOIN (SELECT unnest(from_json($terms, '[{"grp": "INTEGER", "term": "VARCHAR"}]'), max_depth := 2)) USING (grp, term)
GROUP BY ALL
