-- Rows are never changed: late readings add a revision, and the current_ views show the last one.
-- `model_id` made the last reading. `tally` is what a revision adds to. Only days have an availability.

CREATE TABLE minute_averages (
    site_id TEXT NOT NULL,
    sequence BIGINT NOT NULL,
    written BIGINT NOT NULL,
    point_id TEXT NOT NULL,
    start_time BIGINT NOT NULL,
    end_time BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    reason TEXT NOT NULL,
    status TEXT NOT NULL,
    unit TEXT NOT NULL,
    solvent TEXT NOT NULL,
    model_id TEXT NOT NULL,
    mean DOUBLE PRECISION,
    value_count BIGINT NOT NULL,
    uncertain_count BIGINT NOT NULL,
    at_least BOOLEAN NOT NULL,
    limit_value DOUBLE PRECISION,
    emitted_kg DOUBLE PRECISION,
    availability DOUBLE PRECISION,
    band_count BIGINT NOT NULL,
    band_mean DOUBLE PRECISION,
    band_low DOUBLE PRECISION,
    band_high DOUBLE PRECISION,
    band_least DOUBLE PRECISION,
    band_most DOUBLE PRECISION,
    tally BYTEA NOT NULL,
    chain BYTEA NOT NULL,
    PRIMARY KEY (site_id, sequence, written)
)
--postgres PARTITION BY RANGE (written)
;
CREATE INDEX minute_averages_by_time ON minute_averages (site_id, point_id, start_time, revision);
--sqlite CREATE INDEX minute_averages_by_age ON minute_averages (written);
CREATE VIEW current_minute_averages AS SELECT * FROM minute_averages AS a WHERE NOT EXISTS (
    SELECT 1 FROM minute_averages AS b
    WHERE b.site_id = a.site_id AND b.point_id = a.point_id AND b.start_time = a.start_time AND b.revision > a.revision
);

CREATE TABLE hour_averages (
    site_id TEXT NOT NULL,
    sequence BIGINT NOT NULL,
    written BIGINT NOT NULL,
    point_id TEXT NOT NULL,
    start_time BIGINT NOT NULL,
    end_time BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    reason TEXT NOT NULL,
    status TEXT NOT NULL,
    unit TEXT NOT NULL,
    solvent TEXT NOT NULL,
    model_id TEXT NOT NULL,
    mean DOUBLE PRECISION,
    value_count BIGINT NOT NULL,
    uncertain_count BIGINT NOT NULL,
    at_least BOOLEAN NOT NULL,
    limit_value DOUBLE PRECISION,
    emitted_kg DOUBLE PRECISION,
    availability DOUBLE PRECISION,
    band_count BIGINT NOT NULL,
    band_mean DOUBLE PRECISION,
    band_low DOUBLE PRECISION,
    band_high DOUBLE PRECISION,
    band_least DOUBLE PRECISION,
    band_most DOUBLE PRECISION,
    tally BYTEA NOT NULL,
    chain BYTEA NOT NULL,
    PRIMARY KEY (site_id, sequence, written)
)
--postgres PARTITION BY RANGE (written)
;
CREATE INDEX hour_averages_by_time ON hour_averages (site_id, point_id, start_time, revision);
--sqlite CREATE INDEX hour_averages_by_age ON hour_averages (written);
CREATE VIEW current_hour_averages AS SELECT * FROM hour_averages AS a WHERE NOT EXISTS (
    SELECT 1 FROM hour_averages AS b
    WHERE b.site_id = a.site_id AND b.point_id = a.point_id AND b.start_time = a.start_time AND b.revision > a.revision
);

CREATE TABLE day_averages (
    site_id TEXT NOT NULL,
    sequence BIGINT NOT NULL,
    written BIGINT NOT NULL,
    point_id TEXT NOT NULL,
    start_time BIGINT NOT NULL,
    end_time BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    reason TEXT NOT NULL,
    status TEXT NOT NULL,
    unit TEXT NOT NULL,
    solvent TEXT NOT NULL,
    model_id TEXT NOT NULL,
    mean DOUBLE PRECISION,
    value_count BIGINT NOT NULL,
    uncertain_count BIGINT NOT NULL,
    at_least BOOLEAN NOT NULL,
    limit_value DOUBLE PRECISION,
    emitted_kg DOUBLE PRECISION,
    availability DOUBLE PRECISION,
    band_count BIGINT NOT NULL,
    band_mean DOUBLE PRECISION,
    band_low DOUBLE PRECISION,
    band_high DOUBLE PRECISION,
    band_least DOUBLE PRECISION,
    band_most DOUBLE PRECISION,
    tally BYTEA NOT NULL,
    chain BYTEA NOT NULL,
    PRIMARY KEY (site_id, sequence, written)
)
--postgres PARTITION BY RANGE (written)
;
CREATE INDEX day_averages_by_time ON day_averages (site_id, point_id, start_time, revision);
--sqlite CREATE INDEX day_averages_by_age ON day_averages (written);
CREATE VIEW current_day_averages AS SELECT * FROM day_averages AS a WHERE NOT EXISTS (
    SELECT 1 FROM day_averages AS b
    WHERE b.site_id = a.site_id AND b.point_id = a.point_id AND b.start_time = a.start_time AND b.revision > a.revision
);

CREATE INDEX minute_averages_above_limit ON minute_averages (site_id, point_id, start_time) WHERE mean > limit_value;

-- The end of each site's chain in each chained table. Writers lock this row, which orders them.
CREATE TABLE chain_heads (
    chained TEXT NOT NULL,
    site_id TEXT NOT NULL,
    sequence BIGINT NOT NULL,
    chain BYTEA NOT NULL,
    PRIMARY KEY (chained, site_id)
);

-- A site's main chain: digests of its events, descriptions, alarms and reports, seals over its other chains, and the
-- anchors that retention leaves. Here and in `reports`, a group stands in site_id as "group:ID".
CREATE TABLE ledger (
    site_id TEXT NOT NULL,
    sequence BIGINT NOT NULL,
    written BIGINT NOT NULL,
    kind TEXT NOT NULL,
    record_id BIGINT NOT NULL,
    content TEXT NOT NULL,
    chain BYTEA NOT NULL,
    PRIMARY KEY (site_id, sequence)
);

-- A central outage has an empty site_id.
CREATE TABLE alarms (
    site_id TEXT NOT NULL,
    alarm_id BIGINT NOT NULL,
    written BIGINT NOT NULL,
    subject_id TEXT NOT NULL,
    kind TEXT NOT NULL,
    critical BOOLEAN NOT NULL,
    message TEXT NOT NULL,
    raised BIGINT NOT NULL,
    cleared BIGINT,
    past BOOLEAN NOT NULL,
    acknowledged_by TEXT NOT NULL,
    acknowledged BIGINT,
    note TEXT NOT NULL,
    PRIMARY KEY (site_id, alarm_id)
);
CREATE UNIQUE INDEX open_alarms ON alarms (site_id, kind, subject_id) WHERE cleared IS NULL;
CREATE INDEX alarms_by_time ON alarms (raised);

-- With neither site nor group, the whole fleet.
CREATE TABLE recipients (
    recipient_id TEXT PRIMARY KEY,
    site_id TEXT NOT NULL,
    group_id TEXT NOT NULL,
    address TEXT NOT NULL,
    critical_only BOOLEAN NOT NULL,
    next_attempt BIGINT NOT NULL,
    failures BIGINT NOT NULL,
    last_error TEXT NOT NULL,
    UNIQUE (site_id, group_id, address)
);

-- Alarms that a recipient has yet to be told of.
CREATE TABLE notices (
    recipient_id TEXT NOT NULL,
    site_id TEXT NOT NULL,
    alarm_id BIGINT NOT NULL,
    -- Counts the alarm's changes, so that one made during a delivery is not lost.
    version BIGINT NOT NULL,
    past BOOLEAN NOT NULL,
    created BIGINT NOT NULL,
    due BIGINT NOT NULL,
    PRIMARY KEY (recipient_id, site_id, alarm_id)
);
CREATE INDEX notices_by_site ON notices (site_id);

CREATE TABLE reports (
    site_id TEXT NOT NULL,
    report_id BIGINT NOT NULL,
    written BIGINT NOT NULL,
    month TEXT NOT NULL,
    revision BIGINT NOT NULL,
    issued_by TEXT NOT NULL,
    changes BIGINT NOT NULL,
    -- Each compressed with zstd.
    figures BYTEA NOT NULL,
    html BYTEA NOT NULL,
    csv BYTEA NOT NULL,
    PRIMARY KEY (site_id, report_id),
    UNIQUE (site_id, month, revision)
);
