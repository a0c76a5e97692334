-- No foreign keys, indexes or ENUMs: in DuckDB they slow appends and make later migrations unsafe.
-- Child tables carry the run's number, not its id, so that row-group statistics skip other runs.

CREATE SEQUENCE run_numbers;

CREATE TABLE runs (
    number BIGINT NOT NULL,
    id VARCHAR NOT NULL,
    project VARCHAR NOT NULL,
    origin VARCHAR NOT NULL,
    parent VARCHAR,
    schedule VARCHAR,
    status VARCHAR NOT NULL,
    reason VARCHAR,
    reason_code VARCHAR,
    request JSON NOT NULL,
    manifest JSON NOT NULL,
    idempotency_key VARCHAR,
    request_digest VARCHAR,
    created_at TIMESTAMPTZ NOT NULL,
    started_at TIMESTAMPTZ,
    stopped_at TIMESTAMPTZ,
    -- Written once, when the run completes.
    verdict VARCHAR,
    gates JSON,
    stopped_early BOOLEAN NOT NULL,
    drift JSON,
    -- Running totals, changed in the same transaction as the rows that they count.
    planned BIGINT NOT NULL,
    answered BIGINT NOT NULL,
    cached BIGINT NOT NULL,
    failed BIGINT NOT NULL,
    truncated BIGINT NOT NULL,
    input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    cost_usd DOUBLE,
    estimated_attempts BIGINT NOT NULL,
    estimated_usd DOUBLE NOT NULL
);

-- Each run keeps its own copy of the metadata, so a later change to a dataset cannot change a report.
CREATE TABLE items (
    run BIGINT NOT NULL,
    name VARCHAR NOT NULL,
    cluster VARCHAR NOT NULL,
    factors MAP(VARCHAR, VARCHAR) NOT NULL,
    facts JSON NOT NULL,
    image VARCHAR,
    digest VARCHAR
);

CREATE TABLE prompts (
    run BIGINT NOT NULL,
    number INTEGER NOT NULL,
    text VARCHAR NOT NULL,
    answer_prefix VARCHAR NOT NULL
);

CREATE TABLE calls (
    run BIGINT NOT NULL,
    position INTEGER NOT NULL,
    setting VARCHAR NOT NULL,
    item VARCHAR NOT NULL,
    prompt INTEGER NOT NULL,
    mirrored BOOLEAN NOT NULL,
    repeat INTEGER NOT NULL,
    factors MAP(VARCHAR, VARCHAR) NOT NULL
);

-- The cache. A row never changes, and is removed only when no run uses it. An imported response has no key and is never reused.
CREATE TABLE responses (
    id BIGINT NOT NULL,
    cache_key VARCHAR,
    created_at TIMESTAMPTZ NOT NULL,
    text VARCHAR NOT NULL,
    stop VARCHAR NOT NULL,
    vendor_stop VARCHAR,
    probabilities MAP(VARCHAR, DOUBLE),
    served_model VARCHAR,
    request_id VARCHAR,
    input_tokens BIGINT,
    output_tokens BIGINT,
    reasoning_tokens BIGINT,
    cost_usd DOUBLE,
    latency_ms DOUBLE
);

CREATE TABLE outcomes (
    run BIGINT NOT NULL,
    position INTEGER NOT NULL,
    response BIGINT,
    cached BOOLEAN NOT NULL,
    outcome VARCHAR NOT NULL,
    read_as VARCHAR,
    note VARCHAR,
    details JSON,
    error VARCHAR
);

-- Spares a planner from reading the images of a local folder again.
CREATE TABLE file_digests (
    path VARCHAR NOT NULL,
    size BIGINT NOT NULL,
    modified_ns BIGINT NOT NULL,
    digest VARCHAR NOT NULL
);

-- What users upload and name in a run: prompt packs and datasets.
CREATE TABLE documents (
    project VARCHAR NOT NULL,
    kind VARCHAR NOT NULL,
    name VARCHAR NOT NULL,
    content JSON NOT NULL,
    created_at TIMESTAMPTZ NOT NULL
);

-- A dataset's version N is its own exclusion list, changed by the decisions of versions 2 to N.
CREATE TABLE decisions (
    project VARCHAR NOT NULL,
    dataset VARCHAR NOT NULL,
    image VARCHAR NOT NULL,
    digest VARCHAR,
    -- NULL for an image that was accepted.
    reason VARCHAR,
    version INTEGER NOT NULL,
    decided_at TIMESTAMPTZ NOT NULL,
    -- NULL until the version is made.
    published_at TIMESTAMPTZ
);

CREATE TABLE api_keys (
    id VARCHAR NOT NULL,
    project VARCHAR NOT NULL,
    scope VARCHAR NOT NULL,
    name VARCHAR,
    digest VARCHAR NOT NULL,
    created_at TIMESTAMPTZ NOT NULL,
    revoked_at TIMESTAMPTZ
);

CREATE TABLE schedules (
    id VARCHAR NOT NULL,
    project VARCHAR NOT NULL,
    definition JSON NOT NULL,
    -- NULL while the schedule is paused.
    next_at TIMESTAMPTZ,
    created_at TIMESTAMPTZ NOT NULL
);

CREATE TABLE firings (
    schedule VARCHAR NOT NULL,
    number BIGINT NOT NULL,
    content JSON NOT NULL
);

CREATE TABLE webhooks (
    id VARCHAR NOT NULL,
    project VARCHAR NOT NULL,
    url VARCHAR NOT NULL,
    events VARCHAR[] NOT NULL,
    secret VARCHAR NOT NULL,
    created_at TIMESTAMPTZ NOT NULL
);

CREATE SEQUENCE delivery_numbers;

-- The outbox and its log. A row is added in the same transaction as the change that it announces.
CREATE TABLE deliveries (
    number BIGINT NOT NULL,
    id VARCHAR NOT NULL,
    webhook VARCHAR NOT NULL,
    event VARCHAR NOT NULL,
    body VARCHAR NOT NULL,
    status VARCHAR NOT NULL,
    attempts JSON NOT NULL,
    next_at TIMESTAMPTZ,
    created_at TIMESTAMPTZ NOT NULL
);
