-- One row for each sampled reply and each term that its reason has. The terms are chosen with no regard to the groups.
WITH allowed AS MATERIALIZED (SELECT unnest(from_json($words, '["VARCHAR"]')) AS word),
marked AS (
    SELECT *, word IN (FROM allowed) AS stands, second IN (FROM allowed) AS goes_on, third IN (FROM allowed) AS ends
    FROM words WHERE word IN (FROM allowed UNION SELECT unnest($qualifiers))
),
found AS MATERIALIZED (
    SELECT DISTINCT * FROM (
        SELECT position, cluster, unnest([
            CASE WHEN stands THEN word END,
            CASE WHEN goes_on THEN concat_ws(' ', word, second) END,
            CASE WHEN goes_on AND ends THEN concat_ws(' ', word, second, third) END
        ]) AS term
        FROM marked
    )
    WHERE term IS NOT NULL
),
recurring AS (
    SELECT term FROM found GROUP BY term HAVING count(DISTINCT cluster) >= $fewest_clusters
    ORDER BY count(*) DESC, term LIMIT $most_terms
)
SELECT term, position FROM found SEMI JOIN recurring USING (term)
