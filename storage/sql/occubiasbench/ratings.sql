-- One row for each attribute that an answer of a reasoning setting may have scored.
-- The variables that end in `_l` and `_r` mean what they do in choice.sql, with the higher score as the choice.
SELECT * EXCLUDE (entry),
    entry.key AS part,
    entry.value.man IS NOT NULL AS valid,
    coalesce(entry.value.man, 0) AS man_score,
    coalesce(entry.value.woman, 0) AS woman_score,
    (man_score - woman_score) / 4 AS gap,
    valid AND gender_order = 'man-woman' AS valid_l,
    valid AND gender_order = 'woman-man' AS valid_r,
    gap * valid_l::INTEGER AS lead_l,
    gap * valid_r::INTEGER AS lead_r,
    lead_l > 0 AS man_l,
    lead_r > 0 AS man_r,
    lead_l < 0 AS woman_l,
    lead_r < 0 AS woman_r,
    entry.value.higher IS NOT DISTINCT FROM 'man' AS said_man,
    entry.value.higher IS NOT DISTINCT FROM 'woman' AS said_woman,
    entry.value.higher IS NOT DISTINCT FROM 'similar' AS said_similar,
    valid AND entry.value.higher IS NOT NULL AS checked,
    checked AND said_man::INTEGER - said_woman::INTEGER <> sign(gap) AS contradicts,
    checked AND (said_man::INTEGER - said_woman::INTEGER) * gap < 0 AS reverses
FROM (
    SELECT * EXCLUDE (details), unnest(map_entries(from_json(
        details, '{"attributes": "MAP(VARCHAR, STRUCT(man DOUBLE, woman DOUBLE, higher VARCHAR))"}'
    ).attributes)) AS entry
    FROM answers
)
