SELECT setting, of_mirrors, pattern, count(*) AS count FROM answers GROUP BY ALL
