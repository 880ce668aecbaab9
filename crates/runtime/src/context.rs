use std::{ops::Deref, sync::Arc, time::Duration};

use bus::Bus;
use domain::time::now;
use opentelemetry::KeyValue;
use store::{Db, params};
use tokio::{runtime::Handle, sync::Mutex, time::sleep};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    Caller, Models, Peers, SiteLimits, Sites,
    audit::Mark,
    cache::Cache,
    health::{self, Health},
    restore, telemetry,
};

const CHECK_FOR_RESTORE_EVERY: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deployment {
    /// This process is the only one on its database.
    Whole,
    /// Each service is a process, of which there may be several.
    Distributed,
}

/// What a service works with. Clones share everything.
#[derive(Clone)]
pub struct Context(Arc<Shared>);

pub struct Shared {
    pub db: Db,
    pub bus: Bus,
    pub sites: Sites,
    pub models: Models,
    pub peers: Peers,
    pub health: Health,
    pub deployment: Deployment,
    /// Tells this process from other replicas.
    pub member: String,
    /// Cancelled when the process is to stop.
    pub shutdown: CancellationToken,
    /// The number of shards that sites hash onto. A database keeps the number that it began with.
    pub shards: u32,
    tasks: TaskTracker,
    pub(crate) change_limits: SiteLimits,
    pub(crate) tokens: Cache<Caller>,
    /// The last entry of the audit log that this process has seen.
    pub(crate) seen: Mutex<Option<Mark>>,
}

impl Deref for Context {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Context {
    pub async fn open(db: Db, bus: Bus, deployment: Deployment, shards: u32) -> store::Result<Self> {
        let mut tx = db.begin().await?;
        let fix = "INSERT INTO counters (name, value) VALUES ('shards', $1)
                   ON CONFLICT (name) DO UPDATE SET value = counters.value RETURNING value";
        let shards = tx.fetch_one::<i64>(fix, params![shards]).await? as u32;
        let start = "INSERT INTO journal_heads (shard, position, link) VALUES ($1, 0, 0) ON CONFLICT DO NOTHING";
        for shard in 0..shards {
            tx.execute(start, params![shard]).await?;
        }
        tx.commit().await?;

        let context = Self(Arc::new(Shared {
            sites: Sites::new(db.clone()),
            models: Models::new(db.clone()),
            peers: Peers::default(),
            health: Health::default(),
            seen: Mutex::new(restore::read_witness(&db)),
            db,
            bus,
            deployment,
            member: hex::encode(rand::random::<[u8; 8]>()),
            shutdown: CancellationToken::new(),
            shards,
            tasks: TaskTracker::new(),
            change_limits: SiteLimits::default(),
            tokens: Cache::default(),
        }));
        context.catch_up().await?;
        restore::check_identity(&context.db, false).await?;
        context.every("checking for a restore", CHECK_FOR_RESTORE_EVERY, |context| async move {
            Ok(context.check_for_restore().await?)
        });
        context.every("reading the audit log", Duration::from_millis(500), |context| async move {
            Ok(context.catch_up().await?)
        });
        context.every("checking the database", health::REPORT_EVERY, |context| async move {
            let works = context.db.check_writable().await.is_ok();
            context.health.report("the database", works);
            telemetry::gauge("vocfleet.database.up", "1 if the database takes writes").record(works.into(), &[]);
            Ok(())
        });
        Ok(context)
    }

    /// Runs a task that the process waits for when it stops. The task must watch `shutdown`.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(task);
    }

    /// As [`Self::spawn`], for a task that computes a lot. Where calls share the process with every stage, it gets a
    /// thread of its own, so that neither a call nor a task with an open transaction waits for it.
    pub fn spawn_busy(&self, task: impl Future<Output = ()> + Send + 'static) {
        if self.deployment == Deployment::Whole {
            let runtime = Handle::current();
            self.tasks.spawn_blocking(move || runtime.block_on(task));
        } else {
            self.spawn(task);
        }
    }

    /// Runs a job in this process now and after each `period`. A run of failures is logged once, and tried again
    /// within ten seconds.
    pub fn every<F>(&self, name: &'static str, period: Duration, job: impl Fn(Context) -> F + Send + 'static)
    where
        F: Future<Output = anyhow::Result<()>> + Send,
    {
        let context = self.clone();
        self.spawn(async move {
            let shutdown = context.shutdown.clone();
            let repeat = async move {
                let gauge = telemetry::gauge("vocfleet.task.failing", "1 if a periodic task's last run failed");
                let mut failing = false;
                loop {
                    let result = job(context.clone()).await;
                    if let (Err(error), false) = (&result, failing) {
                        tracing::warn!(error = format!("{error:#}"), "{name} failed, and will be tried again");
                    }
                    failing = result.is_err();
                    gauge.record(failing.into(), &[KeyValue::new("task", name)]);
                    sleep(if failing { period.min(Duration::from_secs(10)) } else { period }).await;
                }
            };
            shutdown.run_until_cancelled(repeat).await;
        });
    }

    /// Whether this replica is the one to do the job `name` in this `period`. The claim is not fenced, so a job
    /// that outlasts its period may run twice at once.
    pub async fn has_turn(&self, name: &str, period: Duration) -> store::Result<bool> {
        if self.deployment == Deployment::Whole {
            return Ok(true);
        }
        let claim = "INSERT INTO counters (name, value) VALUES ($1, $2)
                     ON CONFLICT (name) DO UPDATE SET value = excluded.value WHERE counters.value <= $3";
        let (now, period) = (now(), period.as_micros() as i64);
        Ok(self.db.execute(claim, params![format!("turn: {name}"), now + period * 9 / 10, now]).await? == 1)
    }

    /// Stops every task, gives them time to checkpoint, and closes the database.
    pub async fn stop(&self) {
        self.shutdown.cancel();
        self.tasks.close();
        let orderly = async {
            self.tasks.wait().await;
            // For the witness of restores, which is to know of the very last change.
            let _ = self.catch_up().await;
            self.db.close().await;
        };
        if tokio::time::timeout(Duration::from_secs(20), orderly).await.is_err() {
            tracing::warn!("stopped before every task had finished; they resume from their checkpoints");
        }
    }
}
