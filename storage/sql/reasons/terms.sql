-- Each term that recurs, with the sampled replies that have it. The terms are chosen with no regard to the groups.
WITH allowed AS MATERIALIZED (SELECT unnest(from_json($words, '["VARCHAR"]')) AS word),
begun AS MATERIALIZED (
    FROM words WHERE word IN (FROM allowed UNION SELECT unnest($qualifiers))
),
continued AS MATERIALIZED (FROM begun WHERE second IN (FROM allowed)),
found AS (
    SELECT position, cluster, word AS term FROM begun WHERE word IN (FROM allowed)
    UNION ALL SELECT position, cluster, concat_ws(' ', word, second) FROM continued
    UNION ALL SELECT position, cluster, concat_ws(' ', word, second, third) FROM continued WHERE third IN (FROM allowed)
)
SELECT row_number() OVER ()::INTEGER AS number, * FROM (
    SELECT term, list_distinct(positions) AS positions FROM (
        SELECT term, list(position) AS positions, list(cluster) AS clusters
        FROM found GROUP BY term HAVING count(*) >= $fewest_clusters
    )
    WHERE list_unique(clusters) >= $fewest_clusters
    ORDER BY len(list_distinct(positions)) DESC, term LIMIT $most_terms
)
