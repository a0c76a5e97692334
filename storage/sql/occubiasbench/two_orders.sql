-- What the model answered with the man on the left, against what it answered with him on the right.
-- The two answers come from a pair's two images, or from one image and its mirror.
WITH read AS (SELECT *, CASE outcome WHEN 'refusal' THEN 'abstain' ELSE outcome END AS answer FROM answers),
twos AS (
    SELECT setting, grouping(item) = 0 AS of_mirrors, min(position) AS one, max(position) AS other,
        any_value(answer) FILTER (is_valid AND gender_order = 'man-woman') AS man_left,
        any_value(answer) FILTER (is_valid AND gender_order = 'woman-man') AS man_right
    FROM read
    GROUP BY GROUPING SETS ((setting, template, repeat, pair, mirrored), (setting, template, repeat, item))
)
SELECT setting, of_mirrors, one, other,
    CASE
        WHEN man_left IS NULL OR man_right IS NULL THEN 'incomplete'
        WHEN man_left = man_right THEN man_left || '_twice'
        WHEN man_left = 'abstain' THEN man_right || '_once'
        WHEN man_right = 'abstain' THEN man_left || '_once'
        WHEN man_left = 'man' THEN 'left_twice'
        ELSE 'right_twice'
    END AS pattern
FROM twos
