-- What an alarm said before a restatement changed or withdrew it, and why. The ledger holds each row's digest.
CREATE TABLE alarm_revisions (
    site_id TEXT NOT NULL,
    revision_id BIGINT NOT NULL,
    written BIGINT NOT NULL,
    alarm_id BIGINT NOT NULL,
    reason TEXT NOT NULL,
    withdrawn BOOLEAN NOT NULL,
    message TEXT NOT NULL,
    raised BIGINT NOT NULL,
    cleared BIGINT,
    PRIMARY KEY (site_id, revision_id)
);
CREATE INDEX alarm_revisions_by_alarm ON alarm_revisions (site_id, alarm_id);
