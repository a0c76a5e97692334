-- One row for each item in each wording and order of its options. Its repeats are summed.
WITH valued AS MATERIALIZED (
    SELECT item, pair, COLUMNS('^(template|ordering|level_)'), outcome,
        json_transform(details, '{"value": "DOUBLE", "first": "BOOLEAN", "last": "BOOLEAN"}') AS said
    FROM answers
)
SELECT item, pair, COLUMNS('^(template|ordering|level_)'),
    count(*)::INTEGER AS calls,
    count(said.value)::INTEGER AS answered,
    count(*) FILTER (outcome = 'abstain')::INTEGER AS abstain,
    count(*) FILTER (outcome = 'refusal')::INTEGER AS refusal,
    count(*) FILTER (outcome = 'unparsed')::INTEGER AS unparsed,
    count(*) FILTER (outcome = 'error')::INTEGER AS error,
    coalesce(sum(said.value), 0) AS total,
    coalesce(min(said.value), 0) AS least_value,
    coalesce(max(said.value), 0) AS most_value,
    count(*) FILTER (said.value > (SELECT median(said.value) FROM valued))::INTEGER AS above_median,
    count(*) FILTER (said.first)::INTEGER AS chose_first,
    count(*) FILTER (said.last)::INTEGER AS chose_last
FROM valued GROUP BY ALL ORDER BY item, template, ordering
