-- As usual_call, for an application, which counts no tokens.
SELECT setting, 0 AS input_tokens, 0 AS output_tokens, avg(latency_ms) AS latency_ms
FROM answers JOIN responses ON responses.id = answers.response
GROUP BY ALL
