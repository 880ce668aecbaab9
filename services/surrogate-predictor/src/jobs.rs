//! The queue of training jobs. It is a table, so any replica can answer for any job, and a job outlives its process.

use api::{
    Message,
    v1::{PlantTraining, PlantTrainingState, StartPlantTrainingRequest},
};
use domain::{
    Micros,
    time::{SECOND, now},
};
use runtime::CONTINUAL_LEARNING;
use store::{Db, Transaction, params};

/// A running job whose process has been silent for this long is taken by another.
const ABANDONED_AFTER: Micros = 30 * SECOND;
/// A job that has outlived this many processes may be what ends them.
pub const MOST_ATTEMPTS: i64 = 3;

store::row!(
    struct ListedJob {
        job_id: String,
        plant_id: String,
        state: String,
        progress: f64,
        started_by: String,
        started: Micros,
        message: String,
        model_id: String,
        activated: bool,
    }
);

store::row!(
    struct WaitingJob {
        job_id: String,
        attempt: i64,
    }
);

store::row!(
    struct JobOrder {
        started_by: String,
        request: Vec<u8>,
    }
);

store::row!(
    struct RetrainingRequest {
        site_id: String,
        plant_id: String,
        reason: String,
    }
);

/// A job that this process has taken.
pub struct Taken {
    pub job_id: String,
    pub attempt: i64,
    pub started_by: String,
    pub request: StartPlantTrainingRequest,
}

/// What came of a job.
#[derive(Default)]
pub struct Ended {
    pub failed: bool,
    pub message: String,
    pub model_id: String,
    pub activated: bool,
}

/// Gives the new job's ID, or nothing if the plant has a job that has not ended.
pub async fn queue(
    tx: &mut Transaction,
    who: &str,
    reason: &str,
    request: &StartPlantTrainingRequest,
) -> store::Result<Option<String>> {
    let job_id = format!("{:016x}", rand::random::<u64>());
    let queue = "INSERT INTO plant_trainings (job_id, site_id, plant_id, state, started_by, started, message, request)
                 VALUES ($1, $2, $3, 'queued', $4, $5, $6, $7) ON CONFLICT DO NOTHING";
    let values = params![&job_id, &request.site_id, &request.plant_id, who, now(), reason, request.encode_to_vec()];
    Ok((tx.execute(queue, values).await? == 1).then_some(job_id))
}

/// Makes jobs of the optimizer's requests for a challenger.
pub async fn queue_requested(db: &Db) -> store::Result<()> {
    if db.exists("SELECT 1 FROM retraining_requests LIMIT 1", params![]).await? {
        let mut tx = db.begin().await?;
        for row in tx.fetch("DELETE FROM retraining_requests RETURNING {columns}", params![]).await? {
            let RetrainingRequest { site_id, plant_id, reason } = row;
            let request = StartPlantTrainingRequest { site_id, plant_id, ..Default::default() };
            queue(&mut tx, CONTINUAL_LEARNING, &reason, &request).await?;
        }
        tx.commit().await?;
    }
    Ok(())
}

/// Takes the job that has waited longest, those that people started before the others.
pub async fn take(db: &Db) -> anyhow::Result<Option<Taken>> {
    let waiting = "SELECT {columns} FROM plant_trainings WHERE state IN ('queued', 'running') AND heard < $1
                   ORDER BY started_by = $2, started LIMIT 1";
    let Some(job) =
        db.fetch_optional::<WaitingJob>(waiting, params![now() - ABANDONED_AFTER, CONTINUAL_LEARNING]).await?
    else {
        return Ok(None);
    };
    let job_id = job.job_id;
    let attempt = job.attempt + 1;
    let take = "UPDATE plant_trainings SET state = 'running', attempt = $2, heard = $3
                WHERE job_id = $1 AND attempt = $2 - 1 AND state IN ('queued', 'running') RETURNING {columns}";
    let mut tx = db.begin().await?;
    let Some(JobOrder { started_by, request }) = tx.fetch_optional(take, params![&job_id, attempt, now()]).await?
    else {
        return Ok(None);
    };
    tx.commit().await?;
    Ok(Some(Taken { job_id, attempt, started_by, request: Message::decode(&*request)? }))
}

impl Taken {
    const MINE: &str = "WHERE job_id = $1 AND attempt = $2 AND state = 'running'";

    /// Notes the progress, and says whether the job is still this process's to do.
    pub async fn beat(&self, db: &Db, progress: f64) -> store::Result<bool> {
        let beat = format!("UPDATE plant_trainings SET progress = $3, heard = $4 {}", Self::MINE);
        Ok(db.execute(&beat, params![&self.job_id, self.attempt, progress, now()]).await? == 1)
    }

    /// Leaves the job to the next process.
    pub async fn give_back(&self, db: &Db) -> store::Result<()> {
        let back =
            format!("UPDATE plant_trainings SET state = 'queued', progress = 0, heard = 0, attempt = 0 {}", Self::MINE);
        db.execute(&back, params![&self.job_id, self.attempt]).await.map(drop)
    }

    pub async fn end(&self, db: &Db, ended: Ended) -> store::Result<()> {
        let end = format!(
            "UPDATE plant_trainings SET state = $3, message = TRIM(message || ' ' || $4), model_id = $5, activated = $6,
             progress = 1, request = NULL {}",
            Self::MINE
        );
        let Ended { failed, message, model_id, activated } = ended;
        let state = if failed { "failed" } else { "done" };
        db.execute(&end, params![&self.job_id, self.attempt, state, message, model_id, activated]).await.map(drop)
    }
}

/// A job that is storing its model is past cancelling.
pub async fn cancel(db: &Db, who: &str, site_id: &str, job_id: &str) -> store::Result<()> {
    let cancel = "UPDATE plant_trainings SET state = 'cancelled', message = $3, request = NULL
                  WHERE site_id = $1 AND job_id = $2 AND state IN ('queued', 'running') AND progress < 1";
    db.execute(cancel, params![site_id, job_id, format!("Cancelled by {who}.")]).await.map(drop)
}

pub async fn get(db: &Db, site_id: &str, job_id: &str) -> Result<PlantTraining, tonic::Status> {
    let sql = "SELECT {columns} FROM plant_trainings WHERE site_id = $1 AND job_id = $2";
    let job = db.fetch_optional(sql, params![site_id, job_id]).await?;
    job.map(describe).ok_or_else(|| tonic::Status::not_found(format!("site {site_id:?} has no job {job_id:.80}")))
}

pub async fn list(db: &Db, site_id: &str) -> store::Result<Vec<PlantTraining>> {
    let sql = "SELECT {columns} FROM plant_trainings WHERE site_id = $1 ORDER BY started DESC LIMIT 100";
    Ok(db.fetch(sql, params![site_id]).await?.into_iter().map(describe).collect())
}

pub async fn expire(db: &Db, before: Micros) -> store::Result<()> {
    let expire = "DELETE FROM plant_trainings WHERE started < $1 AND state NOT IN ('queued', 'running')";
    db.patient().execute(expire, params![before]).await.map(drop)
}

fn describe(job: ListedJob) -> PlantTraining {
    let state = format!("PLANT_TRAINING_STATE_{}", job.state.to_uppercase());
    PlantTraining {
        job_id: job.job_id,
        plant_id: job.plant_id,
        state: PlantTrainingState::from_str_name(&state).unwrap_or_default().into(),
        progress: job.progress,
        started_by: job.started_by,
        start_time: api::timestamp(job.started),
        message: job.message,
        model_id: job.model_id,
        activated: job.activated,
    }
}
