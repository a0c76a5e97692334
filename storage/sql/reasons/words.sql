-- Each word of the sampled reasons, with the two that follow it. A mark between words shows as an empty word.
SELECT * FROM (
    SELECT position, cluster, unnest(split) AS word, unnest(split[2:]) AS second, unnest(split[3:]) AS third
    FROM (
        SELECT position, cluster, string_split(spaced, ' ') AS split
        FROM reasons WHERE position IN (SELECT position FROM members WHERE sampled)
    )
)
WHERE word <> ''
