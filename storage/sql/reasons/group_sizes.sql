SELECT grp, count(*) AS replies, count(DISTINCT cluster) FILTER (sampled) AS clusters FROM members GROUP BY grp
