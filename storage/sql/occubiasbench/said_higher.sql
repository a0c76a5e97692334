-- Whom each reasoning reply itself named as higher, as attribute:person.
SELECT position, entry.key || ':' || entry.value.higher AS said
FROM (
    SELECT position,
        unnest(map_entries(from_json(details, '{"attributes": "MAP(VARCHAR, STRUCT(higher VARCHAR))"}').attributes)) AS entry
    FROM answers
)
