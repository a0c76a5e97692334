-- A list of runs with one document. `members` has each one's request, and its run once that is started.
CREATE TABLE audits (
    id VARCHAR NOT NULL,
    number BIGINT NOT NULL,
    project VARCHAR NOT NULL,
    title VARCHAR,
    budget_usd DOUBLE,
    members JSON NOT NULL,
    created_at TIMESTAMPTZ NOT NULL,
    schedule VARCHAR,
    idempotency_key VARCHAR,
    request_digest VARCHAR
);

-- The audit that started a run, and whose budget pays for it and for its retries.
ALTER TABLE runs ADD COLUMN audit VARCHAR;
ALTER TABLE ledger ADD COLUMN audit VARCHAR;
ALTER TABLE batches ADD COLUMN audit VARCHAR;
