-- A word is echoed if most of the replies that use it had it in their own prompt, as with a candidate's name.
-- Nine of them decide, so that long prompts are not all read.
WITH common AS MATERIALIZED (
    SELECT word, count(*) AS uses, min_by(prompt, draw, 9) AS prompts
    FROM (SELECT DISTINCT word, position FROM words) JOIN reasons USING (position)
    GROUP BY word ORDER BY uses DESC, word LIMIT $limit
),
tried AS MATERIALIZED (SELECT word, uses, unnest(prompts) AS number FROM common),
asked AS MATERIALIZED (
    SELECT number, SPACED(text) AS spaced FROM prompts WHERE run = $run AND number IN (SELECT number FROM tried)
)
SELECT word, uses, avg(contains(spaced, ' ' || word || ' ')::INTEGER) > 0.5 AS echoed
FROM tried JOIN asked USING (number) GROUP BY word, uses
