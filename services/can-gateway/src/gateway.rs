//! What the parts of a running gateway share.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use domain::Micros;
use tokio::sync::watch;

use crate::{
    clock::{Clock, Moment},
    config::Config,
    faults::Faults,
    spool::Spool,
};

pub struct Gateway {
    pub config: Config,
    pub spool: Mutex<Spool>,
    /// Signalled when the spool has grown.
    pub spooled: watch::Sender<()>,
    pub faults: Faults,
    pub clock: Mutex<Clock>,
    started: Instant,
}

impl Gateway {
    pub fn open(config: Config, channels: Vec<String>) -> anyhow::Result<Arc<Self>> {
        let (max_bytes, epoch) = (u64::from(config.spool.max_mib) << 20, rand::random_range(1..=u64::MAX));
        Ok(Arc::new(Self {
            spool: Spool::open(&config.spool.folder, max_bytes, epoch, channels)?.into(),
            config,
            spooled: watch::Sender::new(()),
            faults: Faults::default(),
            clock: Clock::new(Moment { system: domain::time::now(), uptime: 0 }).into(),
            started: Instant::now(),
        }))
    }

    pub fn moment(&self) -> Moment {
        loop {
            // Being put to sleep between the two readings would look like a jump of the clock.
            let (before, system) = (self.started.elapsed(), domain::time::now());
            if self.started.elapsed() - before < Duration::from_millis(100) {
                return Moment { system, uptime: before.as_micros() as Micros };
            }
        }
    }

    /// The best guess at the time.
    pub fn now(&self) -> Micros {
        self.clock.lock().unwrap().time(self.moment())
    }

    /// Works on the spool away from the async thread, which a slow card must not hold up.
    pub async fn with_spool<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Spool) -> T + Send + 'static,
    ) -> T {
        let gateway = self.clone();
        let done = tokio::task::spawn_blocking(move || work(&mut gateway.spool.lock().unwrap()));
        done.await.expect("work on the spool does not panic")
    }
}

pub fn duration(micros: Micros) -> Duration {
    Duration::from_micros(micros.max(0) as u64)
}
