
-- The audit whose budget pays for a run's line. Unlike `audit`, it stays on a rescore and when the audit is deleted.
ALTER TABLE runs ADD COLUMN paying_audit VARCHAR;

UPDATE runs SET paying_audit = lines.audit
FROM (
    SELECT line, any_value(audit) AS audit
    FROM (SELECT coalesce(ancestor, id) AS line, audit FROM runs UNION ALL SELECT line, audit FROM ledger)
    WHERE audit IN (SELECT id FROM audits) GROUP BY line
) AS lines
WHERE coalesce(ancestor, id) = lines.line;

CREATE TABLE deleted_audits (
    id VARCHAR NOT NULL,
    budget_usd DOUBLE
);
