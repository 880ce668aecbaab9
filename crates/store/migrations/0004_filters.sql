-- Each bed's latest status. `status` is the FilterStatus; the other columns repeat it for dashboards and for sorting.
CREATE TABLE filter_status (
    site_id TEXT NOT NULL,
    bed_id TEXT NOT NULL,
    time BIGINT NOT NULL,
    must_replace BOOLEAN NOT NULL,
    order_carbon BOOLEAN NOT NULL,
    due_time BIGINT,
    remaining_hours DOUBLE PRECISION,
    remaining_low DOUBLE PRECISION,
    remaining_high DOUBLE PRECISION,
    efficiency DOUBLE PRECISION,
    quality TEXT NOT NULL,
    reason TEXT NOT NULL,
    status BYTEA NOT NULL,
    PRIMARY KEY (site_id, bed_id)
);

-- Each bed's hours, from which a campaign is assessed again after an event. The last three columns are what was said
-- at the time.
CREATE TABLE filter_hours (
    site_id TEXT NOT NULL,
    bed_id TEXT NOT NULL,
    time BIGINT NOT NULL,
    running DOUBLE PRECISION,
    outlet_mean DOUBLE PRECISION,
    outlet_level DOUBLE PRECISION,
    inlet_mean DOUBLE PRECISION,
    inlet_level DOUBLE PRECISION,
    passed DOUBLE PRECISION,
    background DOUBLE PRECISION,
    must_replace BOOLEAN NOT NULL,
    remaining_hours DOUBLE PRECISION,
    efficiency DOUBLE PRECISION,
    PRIMARY KEY (site_id, bed_id, time)
);

-- The part of a bed's state that changes only by the hour, kept apart so that checkpoints stay small.
CREATE TABLE filter_states (
    site_id TEXT NOT NULL,
    bed_id TEXT NOT NULL,
    version BIGINT NOT NULL,
    state BYTEA NOT NULL,
    PRIMARY KEY (site_id, bed_id)
);
--postgres ALTER TABLE filter_states SET (toast_tuple_target = 8160);

-- What beds with campaigns of their own teach the new beds of their group.
CREATE TABLE filter_peers (
    group_id TEXT NOT NULL,
    site_id TEXT NOT NULL,
    bed_id TEXT NOT NULL,
    learnt BIGINT NOT NULL,
    version BIGINT NOT NULL,
    peer BYTEA NOT NULL,
    PRIMARY KEY (site_id, bed_id)
);
CREATE INDEX filter_peers_by_group ON filter_peers (group_id, learnt);
