-- A run's replies, in groups with the fields of `storage.flaws.Replies`.
WITH answers AS MATERIALIZED (
    SELECT position, response, cached, note, prompt, SEES_IMAGES AND image IS NOT NULL AS has_image
    FROM (FROM outcomes WHERE run = $run AND response IS NOT NULL)
    JOIN (FROM calls WHERE run = $run AND read_from IS NULL AND IS_OF_ROLE) USING (position)
    JOIN (SELECT name AS item, image FROM items WHERE run = $run) USING (item)
), asked AS (
    FROM prompts WHERE run = $run AND number IN (SELECT prompt FROM answers)
), lengths AS (
    -- A long prompt that variants share counts without its few short fills.
    SELECT prompt, sum(strlen(text)) AS size, sum(strlen(text) - strlen(replace(text, ' ', ''))) + 1 AS words
    FROM (
        SELECT number AS prompt, regexp_replace(part, '\s{2,}|[\n\t]', ' ', 'g') AS text
        FROM PARTS_OF_ASKED
    )
    GROUP BY prompt
), checked AS (
    SELECT DISTINCT response, true AS is_checked FROM outcomes
    WHERE response IN (SELECT response FROM answers WHERE cached)
    AND run IN (SELECT number FROM runs WHERE status = 'completed' AND (manifest ->> 'replies_checked') = 'true')
)
SELECT list(position ORDER BY position) AS positions, * EXCLUDE position FROM (
    SELECT position, size, words, has_image, cached,
        coalesce(input_tokens, 0) AS input_tokens,
        coalesce(reasoning_tokens, 0) AS reasoning_tokens,
        -- A reply that a lowered cap cut short never had a key, and a retry takes it over.
        cached AND cache_key IS NULL AND stop <> 'truncated' AS evicted,
        cached OR created_at < $since AS earlier,
        is_checked IS TRUE AS checked,
        list_contains($flaws, note) IS TRUE AS flawed,
        ends_with(vendor_stop, $replayed) IS TRUE AS replayed,
        request_id IS NOT NULL AND min(id) OVER same_id < max(id) OVER same_id AS shares_id
    FROM answers
    JOIN responses ON responses.id = answers.response
    JOIN lengths USING (prompt)
    LEFT JOIN checked USING (response)
    WINDOW same_id AS (PARTITION BY request_id)
)
GROUP BY ALL
ORDER BY min(position)
