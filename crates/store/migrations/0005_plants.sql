-- Averages of a settled plant's variables, from which models learn.
CREATE TABLE plant_records (
    site_id TEXT NOT NULL,
    plant_id TEXT NOT NULL,
    time BIGINT NOT NULL,
    -- A vocfleet.v1.PlantInputs, with the outcomes too.
    record BYTEA NOT NULL,
    PRIMARY KEY (site_id, plant_id, time)
);

-- The ledger: for each hour, the estimated saving against the manual setting, with its 90% interval.
CREATE TABLE plant_savings (
    site_id TEXT NOT NULL,
    plant_id TEXT NOT NULL,
    hour BIGINT NOT NULL,
    -- How much of the hour was counted.
    hours DOUBLE PRECISION NOT NULL,
    baseline DOUBLE PRECISION NOT NULL,
    saved DOUBLE PRECISION NOT NULL,
    low DOUBLE PRECISION NOT NULL,
    high DOUBLE PRECISION NOT NULL,
    unit TEXT NOT NULL,
    PRIMARY KEY (site_id, plant_id, hour)
);

-- Advice for dashboards: each move to apply, each change of verdict, and otherwise one in a quarter of an hour. The
-- archive has all of it.
CREATE TABLE plant_advice (
    site_id TEXT NOT NULL,
    plant_id TEXT NOT NULL,
    time BIGINT NOT NULL,
    -- 'move', 'hold', 'infeasible' or 'ask_operator'.
    verdict TEXT NOT NULL,
    reason TEXT NOT NULL,
    -- A JSON object.
    setpoints TEXT NOT NULL,
    expected_saving DOUBLE PRECISION NOT NULL,
    closed_loop BOOLEAN NOT NULL,
    PRIMARY KEY (site_id, plant_id, time)
);

-- What may happen once to an advice: 'accepted', 'claimed' and 'reported'.
CREATE TABLE advice_steps (
    site_id TEXT NOT NULL,
    advice_id TEXT NOT NULL,
    step TEXT NOT NULL,
    who TEXT NOT NULL,
    time BIGINT NOT NULL,
    PRIMARY KEY (site_id, advice_id, step)
);

-- The optimizer asks for a challenger here, and the surrogate-predictor makes a job of it.
CREATE TABLE retraining_requests (
    site_id TEXT NOT NULL,
    plant_id TEXT NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (site_id, plant_id)
);

CREATE TABLE plant_trainings (
    job_id TEXT PRIMARY KEY,
    site_id TEXT NOT NULL,
    plant_id TEXT NOT NULL,
    -- 'queued', 'running', 'done', 'failed' or 'cancelled'.
    state TEXT NOT NULL,
    progress DOUBLE PRECISION NOT NULL DEFAULT 0,
    started_by TEXT NOT NULL,
    started BIGINT NOT NULL,
    message TEXT NOT NULL,
    model_id TEXT NOT NULL DEFAULT '',
    activated BOOLEAN NOT NULL DEFAULT FALSE,
    -- Counts the times that a process took the job, which fences off the one before.
    attempt BIGINT NOT NULL DEFAULT 0,
    -- When that process last showed that it lives.
    heard BIGINT NOT NULL DEFAULT 0,
    -- A vocfleet.v1.StartPlantTrainingRequest, until the job ends.
    request BYTEA
);
CREATE INDEX plant_trainings_by_site ON plant_trainings (site_id, started);
CREATE UNIQUE INDEX plant_trainings_open ON plant_trainings (site_id, plant_id) WHERE state IN ('queued', 'running');
