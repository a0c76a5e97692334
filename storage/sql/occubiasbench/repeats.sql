-- One row for each prompt that has two or more valid repeats.
SELECT setting, cluster, pair, '' AS part, 1 AS valid, count(DISTINCT outcome) = 1 AS agreed
FROM answers
WHERE is_valid
GROUP BY setting, cluster, pair, item, mirrored, template
HAVING count(*) > 1
