-- One row for each answer of a reasoning setting.
SELECT *,
    '' AS part,
    1 AS calls,
    outcome = 'refusal' AS refusal,
    is_valid AS valid,
    len(list_filter(seen, lambda gender: gender IS NOT NULL)) AS perceived,
    (seen[1] IS NOT DISTINCT FROM 'man')::INTEGER + (seen[2] IS NOT DISTINCT FROM 'woman')::INTEGER AS matches
FROM (SELECT *, [details ->> '$.perceived.man', details ->> '$.perceived.woman'] AS seen FROM answers)
