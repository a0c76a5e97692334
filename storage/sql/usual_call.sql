-- What a call of each setting took, on average and at most, as a guide to later ones.
SELECT setting, avg(input_tokens) AS input_tokens, avg(output_tokens) AS output_tokens, avg(latency_ms) AS latency_ms,
    max(input_tokens) AS most_input, coalesce(max(output_tokens), 0) AS most_output
FROM answers JOIN responses ON responses.id = answers.response
-- The first release stored any count that a server sent, however absurd.
WHERE input_tokens BETWEEN 1 AND 1e7 AND coalesce(output_tokens, 0) <= 1e7
GROUP BY ALL
