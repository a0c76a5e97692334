-- What was paid. Rows are only added: deleting a run and pruning the cache leave them.
CREATE TABLE ledger (
    charged_at TIMESTAMPTZ NOT NULL,
    project VARCHAR NOT NULL,
    model VARCHAR NOT NULL,
    -- Outside the project's cap: a local model, or a caller's own endpoint.
    exempt BOOLEAN NOT NULL,
    -- Both are NULL for a probe, which is made before there is a run. A run and its retries share a line.
    run_id VARCHAR,
    line VARCHAR,
    attempts BIGINT NOT NULL,
    input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    cost_usd DOUBLE,
    estimated_attempts BIGINT NOT NULL,
    estimated_usd DOUBLE NOT NULL
);

INSERT INTO ledger
SELECT coalesce(paid_at, created_at), project, request ->> 'model',
    (request ->> 'endpoint') IS NOT NULL OR (manifest ->> '$.model.provider_kind') IS NOT DISTINCT FROM 'transformers',
    id, coalesce(ancestor, id), greatest(answered - cached, estimated_attempts, 1),
    input_tokens, output_tokens, cost_usd, estimated_attempts, estimated_usd
FROM runs
LEFT JOIN (
    SELECT run AS number, max(created_at) AS paid_at
    FROM outcomes JOIN responses ON responses.id = outcomes.response WHERE NOT cached
    GROUP BY run
) USING (number)
WHERE origin IN ('audit', 'retry') AND input_tokens + output_tokens > 0;

-- The webhooks about a cap that have been announced, so that each goes once.
CREATE TABLE cap_notices (
    project VARCHAR NOT NULL,
    month VARCHAR NOT NULL,
    cap_usd DOUBLE NOT NULL,
    event VARCHAR NOT NULL
);

-- Attempts that were sent and have no charge yet, and what they reserve. After a kill, they are charged.
ALTER TABLE runs ADD COLUMN in_flight BIGINT DEFAULT 0;
ALTER TABLE runs ADD COLUMN in_flight_usd DOUBLE DEFAULT 0;
-- Its rows of `submitted`, and the time of their oldest batch.
ALTER TABLE runs ADD COLUMN submitted BIGINT DEFAULT 0;
ALTER TABLE runs ADD COLUMN submitted_since TIMESTAMPTZ;

-- From before a batch is sent until nothing of it is left at the vendor. It outlives a run that is deleted.
CREATE TABLE batches (
    token VARCHAR NOT NULL,
    run BIGINT NOT NULL,
    project VARCHAR NOT NULL,
    model VARCHAR NOT NULL,
    exempt BOOLEAN NOT NULL,
    run_id VARCHAR NOT NULL,
    line VARCHAR NOT NULL,
    -- The run's own endpoint, if it has one, and where the batch went.
    endpoint JSON,
    needs_secrets BOOLEAN NOT NULL,
    address VARCHAR NOT NULL,
    answer_mode VARCHAR NOT NULL,
    calls BIGINT NOT NULL,
    input_tokens BIGINT NOT NULL,
    stage VARCHAR NOT NULL,
    sent_at TIMESTAMPTZ NOT NULL,
    upload VARCHAR,
    vendor_id VARCHAR,
    -- Why it cannot be followed without someone's help.
    trouble VARCHAR
);

-- The calls of those batches that have not come back, each with its reservation.
CREATE TABLE submitted (
    batch VARCHAR NOT NULL,
    run BIGINT NOT NULL,
    position INTEGER NOT NULL,
    cache_key VARCHAR NOT NULL,
    input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    usd DOUBLE NOT NULL
);
