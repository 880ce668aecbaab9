-- Times are microseconds since 1970, UTC.

CREATE TABLE counters (name TEXT PRIMARY KEY, value BIGINT NOT NULL);
INSERT INTO counters VALUES ('audit', 0);

CREATE TABLE sites (
    site_id TEXT PRIMARY KEY,
    group_id TEXT NOT NULL,
    name TEXT NOT NULL,
    simulated BOOLEAN NOT NULL,
    retired BOOLEAN NOT NULL,
    revision BIGINT NOT NULL
);

CREATE TABLE site_revisions (
    site_id TEXT NOT NULL,
    revision BIGINT NOT NULL,
    description TEXT NOT NULL,
    applied BIGINT NOT NULL,
    PRIMARY KEY (site_id, revision)
);

CREATE TABLE tokens (
    token_id TEXT PRIMARY KEY,
    secret_sha256 TEXT NOT NULL UNIQUE,
    holder TEXT NOT NULL,
    role TEXT NOT NULL,
    -- Separated by spaces. With both empty, the token covers every site.
    group_ids TEXT NOT NULL,
    site_ids TEXT NOT NULL,
    created BIGINT NOT NULL,
    expires BIGINT,
    revoked BIGINT,
    -- The first token of this one's line of rotations.
    family TEXT NOT NULL,
    -- The token that ends when this one is first used.
    replaces TEXT
);
CREATE INDEX tokens_by_family ON tokens (family);

-- IDs rise without gaps in the order of commit, so the log is also how services learn what to forget.
CREATE TABLE audit (
    entry_id BIGINT PRIMARY KEY,
    time BIGINT NOT NULL,
    who TEXT NOT NULL,
    site_id TEXT NOT NULL,
    token_id TEXT NOT NULL,
    summary TEXT NOT NULL
);

CREATE TABLE events (
    event_id BIGINT PRIMARY KEY,
    site_id TEXT NOT NULL,
    subject_id TEXT NOT NULL,
    who TEXT NOT NULL,
    effective BIGINT NOT NULL,
    recorded BIGINT NOT NULL,
    summary TEXT NOT NULL,
    -- A vocfleet.v1.Event.
    message BYTEA NOT NULL
);
CREATE INDEX events_by_site ON events (site_id, event_id);

CREATE TABLE model_files (model_id TEXT PRIMARY KEY, kind TEXT NOT NULL, summary TEXT NOT NULL, file BYTEA NOT NULL);

CREATE TABLE site_models (
    site_id TEXT NOT NULL,
    model_id TEXT NOT NULL,
    uploaded_by TEXT NOT NULL,
    uploaded BIGINT NOT NULL,
    PRIMARY KEY (site_id, model_id)
);

CREATE TABLE active_models (
    site_id TEXT NOT NULL,
    subject_id TEXT NOT NULL,
    model_id TEXT NOT NULL,
    PRIMARY KEY (site_id, subject_id)
);
