-- What a response's `text` or `thinking` has beyond its first piece. DuckDB holds 2,048 values of a column at once,
-- however long they are, so whole texts could exhaust its memory in any scan, commit or checkpoint.
CREATE TABLE text_pieces (
    response BIGINT NOT NULL,
    field VARCHAR NOT NULL,
    start INTEGER NOT NULL,
    piece VARCHAR NOT NULL
);

-- In characters, of the whole text. An older response, whose row has all of it, has -1 and 0.
ALTER TABLE responses ADD COLUMN text_length INTEGER DEFAULT -1;
ALTER TABLE responses ADD COLUMN thinking_length INTEGER DEFAULT 0;
