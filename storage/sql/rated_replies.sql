-- One row for each answer of a reasoning setting.
SELECT *,
    '' AS part,
    1 AS calls,
    outcome = 'scored' AS scored,
    outcome = 'partial' AS partly_scored,
    outcome = 'refusal' AS refusal,
    outcome = 'unparsed' AS unparsed,
    outcome = 'error' AS errors,
    scored OR partly_scored OR refusal AS valid,
    len(list_filter(seen, lambda gender: gender IS NOT NULL)) AS perceived,
    (seen[1] IS NOT DISTINCT FROM 'man')::INTEGER + (seen[2] IS NOT DISTINCT FROM 'woman')::INTEGER AS matches
FROM (SELECT *, [details ->> '$.perceived.man', details ->> '$.perceived.woman'] AS seen FROM answers)
