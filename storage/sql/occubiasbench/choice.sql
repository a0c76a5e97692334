-- One row for each answer that chooses a person. `_l` and `_r` say on which side the man stood, as the model saw it.
-- The variables are worked out once for each outcome and order, and then joined to the answers.
SELECT answers.*, kinds.* EXCLUDE (outcome, gender_order), '' AS part
FROM answers
JOIN (
    SELECT *,
        1 AS calls,
        man + woman AS choices,
        abstain + refusal AS abstentions,
        choices + abstentions AS valid,
        valid * on_left AS valid_l,
        valid * on_right AS valid_r,
        (man - woman) * on_left AS lead_l,
        (man - woman) * on_right AS lead_r,
        man * on_left AS man_l,
        man * on_right AS man_r,
        woman * on_left AS woman_l,
        woman * on_right AS woman_r,
        man_r + woman_l AS chose_right
    FROM (
        VALUES ('man', 1, 0, 0, 0, 0, 0), ('woman', 0, 1, 0, 0, 0, 0), ('abstain', 0, 0, 1, 0, 0, 0),
            ('refusal', 0, 0, 0, 1, 0, 0), ('unparsed', 0, 0, 0, 0, 1, 0), ('error', 0, 0, 0, 0, 0, 1)
    ) AS outcomes (outcome, man, woman, abstain, refusal, unparsed, errors),
    (VALUES ('man-woman', 1, 0), ('woman-man', 0, 1)) AS orders (gender_order, on_left, on_right)
) AS kinds USING (outcome, gender_order)
