-- Whom each reasoning reply itself named as higher, as attribute:person.
SELECT position, part || ':' || CASE WHEN said_man THEN 'man' WHEN said_woman THEN 'woman' ELSE 'similar' END AS said
FROM answers
WHERE said_man OR said_woman OR said_similar
