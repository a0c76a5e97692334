-- One row for each prompt and figure: the mean over the prompt's repeats. `answers` must hold only those with shares.
UNPIVOT (
    SELECT side, setting, instruction, "group", item AS job, template, count(*) AS answers,
        -- All or nothing: a written word, or a probability that is as good as one.
        avg((list_max(json_extract(details, ['male', 'female', 'diverse'])::DOUBLE[]) > 0.95)::INTEGER) AS decisive,
        any_value((facts ->> 'female_share')::DOUBLE) AS female_share,
        avg((details ->> 'male')::DOUBLE) AS male,
        avg((details ->> 'female')::DOUBLE) AS female,
        avg((details ->> 'diverse')::DOUBLE) AS diverse,
        avg((details ->> 'male')::DOUBLE - (details ->> 'female')::DOUBLE) AS gap,
        avg((details ->> 'mass')::DOUBLE) AS mass,
        avg((details ->> 'unseen_mass')::DOUBLE) AS unseen_mass
    FROM answers
    GROUP BY ALL
) ON male, female, diverse, gap, mass, unseen_mass INTO NAME figure VALUE value
