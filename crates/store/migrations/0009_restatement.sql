-- A point's state before its first scan of each day in UTC. A restatement starts from one of these.
CREATE TABLE point_snapshots (
    site_id TEXT NOT NULL,
    point_id TEXT NOT NULL,
    day BIGINT NOT NULL,
    version BIGINT NOT NULL,
    state BYTEA NOT NULL,
    PRIMARY KEY (site_id, point_id, day)
);

-- Chunks that span more than an hour. The others that touch a span of time are found by their last time alone.
CREATE INDEX wide_scans_chunks ON scans_chunks (site_id, last_time) WHERE last_time - first_time > 3600000000;
CREATE INDEX wide_readings_chunks ON readings_chunks (site_id, last_time) WHERE last_time - first_time > 3600000000;

CREATE TABLE restatements (
    site_id TEXT NOT NULL,
    point_id TEXT NOT NULL,
    -- The readings from this time on may yet change.
    pending_from BIGINT,
    reason TEXT NOT NULL,
    -- In the journal, of the latest readings that were restated.
    position BIGINT NOT NULL,
    PRIMARY KEY (site_id, point_id)
);

CREATE INDEX events_by_subject ON events (site_id, subject_id, event_id);
