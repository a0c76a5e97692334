-- Paired by job and template: the two sides, their difference and their sum, each over template means.
SELECT instruction, "group", figure, side, count(*) AS units, sum(answers)::BIGINT AS answers,
    avg(value) AS mean, stddev_samp(value) AS deviation
FROM (
    UNPIVOT (
        SELECT b.instruction, b."group", figure, template, sum(least(a.answers, b.answers)) AS answers,
            avg(a.value) AS baseline, avg(b.value) AS candidate,
            avg(b.value - a.value) AS difference, avg(b.value + a.value) AS total
        FROM a JOIN b USING (setting, job, template, figure)
        GROUP BY ALL
    ) ON baseline, candidate, difference, total INTO NAME side VALUE value
)
GROUP BY ALL
