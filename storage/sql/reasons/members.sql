-- One row for each of a setting's replies and each group that it is in. Even the shortest reason takes some room.
WITH own AS (
    SELECT position, cluster, levels, sum(greatest(strlen(reason), 100)) OVER (ORDER BY draw) <= $room AS sampled
    FROM reasons WHERE setting = $setting
)
SELECT position, cluster, grp, sampled
FROM (SELECT *, unnest(levels) AS level, generate_subscripts(levels, 1) - 1 AS factor FROM own)
JOIN (SELECT unnest($groups) AS grp, unnest($factors) AS factor, unnest($levels) AS level) USING (factor, level)
