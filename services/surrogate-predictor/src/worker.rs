//! Runs one job at a time, on threads that no prediction ever waits for.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context as _, ensure};
use domain::time::now;
use rayon::{ThreadPool, ThreadPoolBuilder};
use runtime::Context;
use tokio::{sync::oneshot, time::timeout};

use crate::{
    jobs::{self, Ended, Taken},
    training::Training,
};

const LOOK_EVERY: Duration = Duration::from_millis(500);

pub fn start(context: &Context) -> anyhow::Result<()> {
    // One core is left for answering calls.
    let spare = std::thread::available_parallelism().map_or(1, |cores| cores.get() - 1);
    let threads = runtime::setting::<usize>("VOCFLEET_TRAINING_THREADS")?.unwrap_or(spare).max(1);
    let pool =
        ThreadPoolBuilder::new().num_threads(threads).thread_name(|index| format!("training-{index}")).build()?;
    let own = context.clone();
    context.spawn(async move {
        let mut failing = false;
        while !own.shutdown.is_cancelled() {
            let result = work(&own, &pool).await;
            if let (Err(error), false) = (&result, failing) {
                tracing::warn!(
                    error = format!("{error:#}"),
                    "looking for training jobs failed, and will be tried again"
                );
            }
            failing = result.is_err();
            if !matches!(result, Ok(true)) {
                own.shutdown.run_until_cancelled(tokio::time::sleep(LOOK_EVERY)).await;
            }
        }
    });

    let kept = runtime::plant_records_kept_for()?;
    context.every("expiring training jobs", Duration::from_secs(86_400), move |context| async move {
        Ok(jobs::expire(&context.db, now() - kept).await?)
    });
    Ok(())
}

/// Does the next job, and says whether there was one.
async fn work(context: &Context, pool: &ThreadPool) -> anyhow::Result<bool> {
    jobs::queue_requested(&context.db).await?;
    let Some(job) = jobs::take(&context.db).await? else { return Ok(false) };
    match run(context, pool, &job).await {
        Ok(Some(ended)) => job.end(&context.db, ended).await?,
        Ok(None) => job.give_back(&context.db).await?,
        // The job stays as it is, and is taken again once the database is back.
        Err(error) if runtime::is_transient(&error) => return Err(error),
        Err(error) => {
            let cause =
                error.downcast_ref::<tonic::Status>().map_or(format!("{error:#}"), |status| status.message().into());
            job.end(&context.db, Ended { failed: true, message: format!("It failed: {cause}."), ..Ended::default() })
                .await?;
        }
    }
    Ok(true)
}

/// Nothing if the job was cancelled or taken over, or this process is stopping.
async fn run(context: &Context, pool: &ThreadPool, job: &Taken) -> anyhow::Result<Option<Ended>> {
    ensure!(job.attempt <= jobs::MOST_ATTEMPTS, "{} processes ended while they ran it", jobs::MOST_ATTEMPTS);
    let training = Arc::new(Training::prepare(context, &job.request).await?);
    let thousandths = Arc::new(AtomicU32::new(0));
    let (sender, mut result) = oneshot::channel();
    pool.spawn({
        let (training, thousandths) = (training.clone(), thousandths.clone());
        move || {
            // Training ends early once nobody waits for its result.
            let watch = |done: f64| {
                thousandths.store((1000.0 * done) as u32, Relaxed);
                !sender.is_closed()
            };
            if let Ok(trained) = catch_unwind(AssertUnwindSafe(|| training.run(&watch))) {
                let _ = sender.send(trained);
            }
        }
    });
    let trained = loop {
        if let Ok(trained) = timeout(LOOK_EVERY, &mut result).await {
            break trained.context("training panicked")??;
        }
        let progress = f64::from(thousandths.load(Relaxed).min(999)) / 1000.0;
        if context.shutdown.is_cancelled() || !job.beat(&context.db, progress).await? {
            return Ok(None);
        }
    };
    if !job.beat(&context.db, 1.0).await? {
        return Ok(None);
    }
    training.keep(context, &job.started_by, trained).await.map(Some)
}
