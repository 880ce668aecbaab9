-- What the last revision of a month's report was made from: one row for each site in it. `owner` is as `site_id` in
-- `reports`. The report holds until an hour average within the times gets a sequence number above `sequence`, or
-- an event after `event_id` is about its month.
CREATE TABLE report_bases (
    owner TEXT NOT NULL,
    month TEXT NOT NULL,
    site_id TEXT NOT NULL,
    revision BIGINT NOT NULL,
    start_time BIGINT NOT NULL,
    end_time BIGINT NOT NULL,
    sequence BIGINT NOT NULL,
    event_id BIGINT NOT NULL,
    outdated BOOLEAN NOT NULL,
    PRIMARY KEY (owner, month, site_id)
);
