-- Sites that a stage has failed on, and goes on without. Their row in stage_states stays as it was.
CREATE TABLE set_aside (
    stage TEXT NOT NULL,
    shard BIGINT NOT NULL,
    site_id TEXT NOT NULL,
    since BIGINT NOT NULL,
    cause TEXT NOT NULL,
    -- The site's state lacks its entries from this position on, but for the first few there.
    next_position BIGINT NOT NULL,
    entries_done BIGINT NOT NULL,
    -- Outputs up to this position were published before the failure, and must not be made twice.
    published BIGINT NOT NULL,
    -- An admin has allowed the stage to give up what it cannot use.
    may_discard BOOLEAN NOT NULL,
    PRIMARY KEY (stage, shard, site_id)
);

-- What the database was when a service last looked. A backup carries these rows into a database that differs.
CREATE TABLE database_identity (name TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE restores (
    -- Its entry in the audit log. Those before it come from the backup.
    entry_id BIGINT PRIMARY KEY,
    noticed BIGINT NOT NULL,
    -- The time of the newest entry that the backup holds.
    last_change BIGINT NOT NULL,
    -- When the optimizer had ended every closed loop, and when the historian raised the alarm.
    loops_ended BIGINT,
    alarmed BIGINT
);

-- Tokens whose holder's name could pass for somebody else's. Their acts carry the token's ID too.
CREATE TABLE ambiguous_tokens (family TEXT PRIMARY KEY);
CREATE INDEX tokens_by_holder ON tokens (lower(holder));
INSERT INTO ambiguous_tokens (family) SELECT DISTINCT family FROM tokens AS later
WHERE lower(holder) IN ('vocfleet', 'continual learning') OR lower(holder) LIKE '%(token %' OR EXISTS (
    SELECT 1 FROM tokens WHERE lower(holder) = lower(later.holder) AND created < later.created
    AND (role <> later.role OR group_ids <> later.group_ids OR site_ids <> later.site_ids)
);
