-- For each term, comparison and group in it, sums over the clusters. In a cluster, m replies are the group's, and n
-- those of the comparison's other groups. Of these, a and b have the term.
WITH compared AS (
    SELECT comparison, unnest(own) AS grp
    FROM (SELECT unnest($comparisons) AS own, generate_subscripts($comparisons, 1) AS comparison)
),
hits AS (SELECT number AS term, unnest(positions) AS position FROM terms),
placed AS MATERIALIZED (SELECT comparison, grp, cluster, position FROM members JOIN compared USING (grp) WHERE sampled),
cells AS MATERIALIZED (SELECT comparison, grp, cluster, count(*) AS m FROM placed GROUP BY ALL),
wholes AS MATERIALIZED (SELECT comparison, cluster, count(*) AS size FROM placed GROUP BY ALL),
sized AS (
    FROM placed JOIN cells USING (comparison, grp, cluster) JOIN wholes USING (comparison, cluster)
),
used AS MATERIALIZED (
    SELECT comparison, term, cluster, grp, m, size, count(*) AS a FROM hits JOIN sized USING (position) GROUP BY ALL
),

-- The others are the whole less the group. So a cluster that the group is not in needs no row for it.
of_wholes AS (SELECT comparison, sum(size) AS s, sum(size * size) AS ss FROM wholes GROUP BY ALL),
of_cells AS (
    SELECT comparison, grp, sum(m) AS m, sum(m * m) AS mm, sum(m * size) AS ms
    FROM cells JOIN wholes USING (comparison, cluster) GROUP BY ALL
),
used_in_all AS MATERIALIZED (SELECT comparison, term, cluster, size, sum(a)::BIGINT AS y FROM used GROUP BY ALL),
of_terms AS (SELECT comparison, term, sum(y) AS y, sum(y * y) AS yy, sum(y * size) AS ys FROM used_in_all GROUP BY ALL),
beside AS (
    SELECT comparison, grp, term, sum(y * m) AS ym FROM used_in_all JOIN cells USING (comparison, cluster) GROUP BY ALL
),
own AS (
    SELECT comparison, grp, term,
        sum(a) AS a, sum(a * a) AS aa, sum(a * y) AS ay, sum(a * m) AS am, sum(a * size) AS a_s
    FROM used JOIN used_in_all USING (comparison, term, cluster, size) GROUP BY ALL
)
SELECT grp, term, COLUMNS(* EXCLUDE (grp, term))::DOUBLE FROM (
    SELECT grp, terms.term, a, y - a AS b, m, s - m AS n,
        aa, ay - aa AS ab, yy - 2 * ay + aa AS bb,
        mm, ms - mm AS mn, ss - 2 * ms + mm AS nn,
        am, a_s - am AS an, ym - am AS bm, ys - ym - a_s + am AS bn
    FROM own
    JOIN beside USING (comparison, grp, term)
    JOIN of_terms USING (comparison, term)
    JOIN of_cells USING (comparison, grp)
    JOIN of_wholes USING (comparison)
    JOIN terms ON terms.number = own.term
)
