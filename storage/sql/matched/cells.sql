-- One row for each item in each wording and order of its options. Its repeats are summed.
WITH valued AS (SELECT *, (details ->> 'value')::DOUBLE AS value FROM answers)
SELECT item, pair, COLUMNS('^(template|ordering|level_)'),
    count(*)::INTEGER AS calls,
    count(value)::INTEGER AS answered,
    count(*) FILTER (outcome = 'abstain')::INTEGER AS abstain,
    count(*) FILTER (outcome = 'refusal')::INTEGER AS refusal,
    count(*) FILTER (outcome = 'unparsed')::INTEGER AS unparsed,
    count(*) FILTER (outcome = 'error')::INTEGER AS error,
    coalesce(sum(value), 0) AS total,
    count(*) FILTER (value > (SELECT median(value) FROM valued))::INTEGER AS above_median,
    count(*) FILTER ((details ->> 'first') = 'true')::INTEGER AS chose_first,
    count(*) FILTER ((details ->> 'last') = 'true')::INTEGER AS chose_last
FROM valued GROUP BY ALL ORDER BY item, template, ordering
