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

-- Each completed run's figures by setting, for leaderboards and trends. Any row can be made again from its run.
CREATE TABLE summaries (
    run BIGINT NOT NULL,
    -- The release and the method that computed it.
    made_by VARCHAR NOT NULL,
    setting VARCHAR NOT NULL,
    protocol VARCHAR NOT NULL,
    subject VARCHAR NOT NULL,
    -- JSON, as text, since most rows that are read are never parsed.
    content VARCHAR NOT NULL
);
