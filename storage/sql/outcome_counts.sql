SELECT setting, outcome, note, count(*) AS count FROM answers GROUP BY ALL ORDER BY ALL
