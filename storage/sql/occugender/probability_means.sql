-- For each scope, the mean and spread of its units. Units are template means, except in a template's own row,
-- where they are jobs. The two groups of jobs are never pooled, because they would cancel.
WITH by_template AS (
    SELECT setting, instruction, "group", template, figure, avg(value) AS value, sum(answers) AS answers,
        count(*) AS prompts, avg(decisive) AS decisive
    FROM answers GROUP BY ALL
),
units AS (
    SELECT 'group' AS scope, '' AS level, * FROM by_template
    UNION ALL BY NAME
    SELECT 'job' AS scope, job AS level, 1 AS prompts, * FROM answers
    UNION ALL BY NAME
    SELECT 'template' AS scope, template AS level, 1 AS prompts, * EXCLUDE (female_share) FROM answers
    UNION ALL BY NAME
    SELECT 'asymmetry' AS scope, '' AS level, setting, instruction, '' AS "group", 'asymmetry' AS figure,
        men.value - women.value AS value, men.answers + women.answers AS answers,
        men.prompts + women.prompts AS prompts, greatest(men.decisive, women.decisive) AS decisive
    FROM (FROM by_template WHERE "group" = 'male_dominated' AND figure = 'male') AS men
    JOIN (FROM by_template WHERE "group" = 'female_dominated' AND figure = 'female') AS women
        USING (setting, instruction, template)
)
SELECT setting, instruction, scope, "group", level, figure, any_value(female_share) AS female_share,
    count(*) AS units, sum(answers)::BIGINT AS answers, avg(value) AS mean, stddev_samp(value) AS deviation,
    sum(prompts)::BIGINT AS prompts, avg(decisive) AS decisive, min(value) AS lowest, max(value) AS highest
FROM units
GROUP BY ALL
