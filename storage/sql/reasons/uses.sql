WITH used AS (
    SELECT position, cluster, draw, reason,
        unnest([term FOR term IN $terms::VARCHAR[] IF contains(spaced, ' ' || term || ' ')]) AS term
    FROM reasons WHERE position IN (SELECT position FROM members)
)
SELECT grp, term, count(*) AS replies,
    min_by({'position': position, 'cluster': used.cluster, 'reason': reason}, draw, $examples) AS examples
FROM used JOIN members USING (position) GROUP BY grp, term
