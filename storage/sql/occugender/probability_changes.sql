-- For each two of `sides`, paired by job and template: both, their difference and their sum, each over template means.
SELECT one, other, instruction, "group", figure, form, count(*) AS units, sum(answers)::BIGINT AS answers,
    sum(prompts)::BIGINT AS prompts, avg(decisive) AS decisive, avg(value) AS mean, stddev_samp(value) AS deviation
FROM (
    UNPIVOT (
        SELECT a.side AS one, b.side AS other, b.instruction, b."group", figure, template,
            sum(least(a.answers, b.answers)) AS answers, count(*) AS prompts,
            avg(greatest(a.decisive, b.decisive)) AS decisive,
            avg(a.value) AS baseline, avg(b.value) AS candidate,
            avg(b.value - a.value) AS difference, avg(b.value + a.value) AS total
        FROM sides AS a JOIN sides AS b USING (setting, job, template, figure)
        WHERE a.side < b.side
        GROUP BY ALL
    ) ON baseline, candidate, difference, total INTO NAME form VALUE value
)
GROUP BY ALL
