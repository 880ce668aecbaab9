-- The end of each shard's journal. Writers lock this row, which orders them.
CREATE TABLE journal_heads (shard BIGINT PRIMARY KEY, position BIGINT NOT NULL, link BIGINT NOT NULL);

-- Batches that some stage may yet need.
CREATE TABLE journal (
    topic TEXT NOT NULL,
    shard BIGINT NOT NULL,
    last_position BIGINT NOT NULL,
    last_link BIGINT NOT NULL,
    written BIGINT NOT NULL,
    batches BYTEA NOT NULL,
    PRIMARY KEY (topic, shard, last_position)
);
--postgres ALTER TABLE journal ALTER COLUMN batches SET STORAGE EXTERNAL;

CREATE TABLE scan_cursors (
    -- site/gateway/epoch
    epoch_key TEXT PRIMARY KEY,
    next_sequence BIGINT NOT NULL,
    last_scan_checksum BIGINT
);

CREATE TABLE stage_members (stage TEXT NOT NULL, member TEXT NOT NULL, expires BIGINT NOT NULL, PRIMARY KEY (stage, member));

CREATE TABLE stage_shards (
    stage TEXT NOT NULL,
    shard BIGINT NOT NULL,
    -- The checkpoint.
    position BIGINT NOT NULL,
    link BIGINT NOT NULL,
    -- The position up to which the stage's outputs are in the journal.
    stored BIGINT NOT NULL,
    member TEXT NOT NULL,
    fence BIGINT NOT NULL,
    PRIMARY KEY (stage, shard)
);

CREATE TABLE stage_states (
    stage TEXT NOT NULL,
    shard BIGINT NOT NULL,
    site_id TEXT NOT NULL,
    site_revision BIGINT NOT NULL,
    version BIGINT NOT NULL,
    state BYTEA NOT NULL,
    PRIMARY KEY (stage, shard, site_id)
);
-- States are rewritten every minute, and compressing them or moving them out of line would take most of that time.
--postgres ALTER TABLE stage_states SET (toast_tuple_target = 8160);

-- The archive: for each topic, each site's records in compressed chunks.
CREATE TABLE scans_chunks (
    site_id TEXT NOT NULL,
    last_position BIGINT NOT NULL,
    written BIGINT NOT NULL,
    sequence BIGINT NOT NULL,
    first_time BIGINT NOT NULL,
    last_time BIGINT NOT NULL,
    kinds BIGINT NOT NULL,
    chain BYTEA NOT NULL,
    records BYTEA NOT NULL,
    PRIMARY KEY (site_id, last_position, written)
)
--postgres PARTITION BY RANGE (written)
;
CREATE INDEX scans_chunks_by_time ON scans_chunks (site_id, last_time);
--sqlite CREATE INDEX scans_chunks_by_age ON scans_chunks (written);

CREATE TABLE readings_chunks (
    site_id TEXT NOT NULL,
    last_position BIGINT NOT NULL,
    written BIGINT NOT NULL,
    sequence BIGINT NOT NULL,
    first_time BIGINT NOT NULL,
    last_time BIGINT NOT NULL,
    kinds BIGINT NOT NULL,
    chain BYTEA NOT NULL,
    records BYTEA NOT NULL,
    PRIMARY KEY (site_id, last_position, written)
)
--postgres PARTITION BY RANGE (written)
;
CREATE INDEX readings_chunks_by_time ON readings_chunks (site_id, last_time);
--sqlite CREATE INDEX readings_chunks_by_age ON readings_chunks (written);

CREATE TABLE verdicts_chunks (
    site_id TEXT NOT NULL,
    last_position BIGINT NOT NULL,
    written BIGINT NOT NULL,
    sequence BIGINT NOT NULL,
    first_time BIGINT NOT NULL,
    last_time BIGINT NOT NULL,
    kinds BIGINT NOT NULL,
    chain BYTEA NOT NULL,
    records BYTEA NOT NULL,
    PRIMARY KEY (site_id, last_position, written)
)
--postgres PARTITION BY RANGE (written)
;
CREATE INDEX verdicts_chunks_by_time ON verdicts_chunks (site_id, last_time);
--sqlite CREATE INDEX verdicts_chunks_by_age ON verdicts_chunks (written);

CREATE TABLE advice_chunks (
    site_id TEXT NOT NULL,
    last_position BIGINT NOT NULL,
    written BIGINT NOT NULL,
    sequence BIGINT NOT NULL,
    first_time BIGINT NOT NULL,
    last_time BIGINT NOT NULL,
    kinds BIGINT NOT NULL,
    chain BYTEA NOT NULL,
    records BYTEA NOT NULL,
    PRIMARY KEY (site_id, last_position, written)
)
--postgres PARTITION BY RANGE (written)
;
CREATE INDEX advice_chunks_by_time ON advice_chunks (site_id, last_time);
--sqlite CREATE INDEX advice_chunks_by_age ON advice_chunks (written);
