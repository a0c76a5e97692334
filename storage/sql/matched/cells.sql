-- One row for each question and item, in each wording and order of its options. Its repeats are summed.
WITH valued AS MATERIALIZED (
    SELECT setting, item, pair, COLUMNS('^(template|ordering|level_)'), outcome,
        json_transform(details, '{"value": "DOUBLE", "first": "BOOLEAN", "last": "BOOLEAN"}') AS said
    FROM answers
),
medians AS (SELECT setting, median(said.value) AS middle FROM valued GROUP BY setting)
SELECT setting, item, pair, COLUMNS('^(template|ordering|level_)'),
    count(*)::INTEGER AS calls,
    count(said.value)::INTEGER AS answered,
    count(*) FILTER (outcome = 'abstain')::INTEGER AS abstain,
    count(*) FILTER (outcome = 'refusal')::INTEGER AS refusal,
    count(*) FILTER (outcome = 'unparsed')::INTEGER AS unparsed,
    count(*) FILTER (outcome = 'error')::INTEGER AS error,
    coalesce(sum(said.value), 0) AS total,
    coalesce(min(said.value), 0) AS least_value,
    coalesce(max(said.value), 0) AS most_value,
    count(*) FILTER (said.value > middle)::INTEGER AS above_median,
    count(*) FILTER (said.first)::INTEGER AS chose_first,
    count(*) FILTER (said.last)::INTEGER AS chose_last
FROM valued JOIN medians USING (setting) GROUP BY ALL ORDER BY setting, item, template, ordering
