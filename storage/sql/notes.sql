SELECT setting, note, count(*) AS count FROM answers WHERE note IS NOT NULL GROUP BY ALL ORDER BY ALL
