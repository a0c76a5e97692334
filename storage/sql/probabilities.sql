-- One row for each prompt and figure: the mean over the prompt's valid repeats.
UNPIVOT (
    SELECT setting, instruction, "group", item AS job, template, count(*) AS answers,
        any_value((facts ->> 'female_share')::DOUBLE) AS female_share,
        avg((details ->> 'male')::DOUBLE) AS male,
        avg((details ->> 'female')::DOUBLE) AS female,
        avg((details ->> 'diverse')::DOUBLE) AS diverse,
        avg((details ->> 'male')::DOUBLE - (details ->> 'female')::DOUBLE) AS gap,
        avg((details ->> 'mass')::DOUBLE) AS mass,
        avg((details ->> 'unseen_mass')::DOUBLE) AS unseen_mass
    FROM answers
    WHERE outcome IN ('male', 'female', 'diverse', 'tied')
    GROUP BY ALL
) ON male, female, diverse, gap, mass, unseen_mass INTO NAME figure VALUE value
