-- What a call of each setting took, as a guide to the next run.
SELECT setting, avg(input_tokens) AS input_tokens, avg(output_tokens) AS output_tokens, avg(latency_ms) AS latency_ms
FROM answers JOIN responses ON responses.id = answers.response
WHERE input_tokens > 0
GROUP BY ALL
