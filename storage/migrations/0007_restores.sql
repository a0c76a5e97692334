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

-- Each time that this data came out of a backup. While one is not confirmed, the service spends and sends nothing.
CREATE TABLE restores (
    backed_up_at TIMESTAMPTZ NOT NULL,
    -- The runs and schedules that the old service may have gone on with.
    under_way JSON NOT NULL,
    confirmed_at TIMESTAMPTZ,
    -- The projects whose spending since the backup the operator has entered.
    entered VARCHAR[] NOT NULL
);

-- True for what a restore has paused or disabled, and its confirmation will let go on.
ALTER TABLE schedules ADD COLUMN held BOOLEAN DEFAULT false;
ALTER TABLE api_keys ADD COLUMN held BOOLEAN DEFAULT false;

-- The values that are too long for their rows. After this file, `long_values.move_out_of_rows` fills it.
CREATE TABLE value_pieces (
    id BIGINT NOT NULL,
    start BIGINT NOT NULL,
    -- DuckDB's own choice takes forty times as long to checkpoint text that is not ASCII, and stalls every write.
    piece VARCHAR NOT NULL USING COMPRESSION zstd
);

-- Which words of a run's reason are names from the API. Null if there are none, or a release before this stored it.
ALTER TABLE runs ADD COLUMN reason_parts JSON;

-- The fields of the request that planning changed, as the caller gave them. Null if a release before this stored it.
ALTER TABLE runs ADD COLUMN given JSON;

-- For another measure of a call's reply, that call's position. Such a call is not sent, and is in none of the totals.
ALTER TABLE calls ADD COLUMN read_from INTEGER;

-- What fills the marks in a prompt that the variants of one text share.
ALTER TABLE calls ADD COLUMN fills VARCHAR[];

-- The long facts that several items have are stored once, among the run's prompts. These are their numbers there.
ALTER TABLE items ADD COLUMN shared_facts MAP(VARCHAR, INTEGER);
