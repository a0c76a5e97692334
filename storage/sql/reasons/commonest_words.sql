-- A word is echoed if most of the replies that use it had it in their own prompt, as with a candidate's name.
-- Nine of them decide, so that long prompts are not all read.
WITH common AS MATERIALIZED (
    SELECT word, count(*) AS uses, min_by(prompt, draw, 9) AS prompts
    FROM (SELECT DISTINCT word, position FROM words) JOIN reasons USING (position)
    GROUP BY word ORDER BY uses DESC, word LIMIT $limit
),
tried AS MATERIALIZED (SELECT word, uses, unnest(prompts) AS number FROM common),
asked AS (FROM prompts WHERE run = $run AND number IN (SELECT number FROM tried)),
parts AS MATERIALIZED (SELECT number, SPACED(part) AS spaced FROM PARTS_OF_ASKED),
found AS (
    SELECT word, number, bool_or(contains(spaced, ' ' || word || ' ')) AS has_it
    FROM (SELECT DISTINCT word, number FROM tried) JOIN parts USING (number) GROUP BY word, number
)
SELECT word, uses, avg(has_it::INTEGER) > 0.5 AS echoed
FROM tried JOIN found USING (word, number) GROUP BY word, uses
