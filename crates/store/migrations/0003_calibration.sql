-- A visit keeps its own copy of the scans: it is learnt from for years, long after the archive has let them go.
CREATE TABLE calibration_visits (
    event_id BIGINT PRIMARY KEY,
    site_id TEXT NOT NULL,
    point_id TEXT NOT NULL,
    first_time BIGINT NOT NULL,
    last_time BIGINT NOT NULL,
    format_version BIGINT NOT NULL,
    recording BYTEA NOT NULL
);
CREATE INDEX calibration_visits_by_point ON calibration_visits (site_id, point_id, event_id);
