-- How each of a run's replies resembles the others. A gateway may report no usage for a reply from its cache.
-- A text goes through MD5, since DuckDB's own hash can be the same for two that differ in two characters.
WITH replies AS (
    SELECT position, cluster, response, request_id, nullif(input_tokens, 0) AS tokens,
        hash(prompt, md5(fills::VARCHAR), digest, mirrored) AS request, hash(md5(text), probabilities) AS said,
        ends_with(vendor_stop, $replayed) IS TRUE AS replayed
    FROM (FROM outcomes WHERE run = $run)
    JOIN (FROM calls WHERE run = $run AND read_from IS NULL AND IS_OF_ROLE) USING (position)
    JOIN (SELECT name AS item, cluster, digest FROM items WHERE run = $run) USING (item)
    JOIN responses ON responses.id = response
), requests AS (
    SELECT request, min(response) < max(response) AS asked_again FROM replies GROUP BY request
), ids AS (
    SELECT request_id,
        min(request) < max(request) AS is_copy,
        min(said) < max(said) OR min(tokens) < max(tokens) AS id_is_reused
    FROM replies GROUP BY request_id
)
SELECT position, request_id, asked_again, is_copy, id_is_reused,
    replayed AND EXISTS (
        FROM replies AS member
        WHERE member.cluster = replies.cluster AND member.said = replies.said
        AND member.request <> replies.request AND NOT member.replayed
    ) AS repeats_a_member
FROM replies JOIN requests USING (request) LEFT JOIN ids USING (request_id)
