-- Browsers that have signed in. Neither the cookie's token nor the key is here.
CREATE TABLE sessions (
    token_digest VARCHAR NOT NULL,
    key_digest VARCHAR NOT NULL,
    project VARCHAR NOT NULL,
    expires_at TIMESTAMPTZ NOT NULL
);
