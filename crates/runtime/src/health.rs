//! Whether this process does its job, as the work itself reports it.

use std::{
    collections::BTreeMap,
    sync::Mutex,
    time::{Duration, Instant},
};

/// Work that is watched reports at least this often, also while there is nothing to do.
pub const REPORT_EVERY: Duration = Duration::from_secs(2);
/// Without a report for this long, the work is taken to hang.
const OVERDUE_AFTER: Duration = Duration::from_secs(7);
/// Far beyond any deadline: only a restart can help.
const DEAD_AFTER: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Health(Mutex<BTreeMap<&'static str, Report>>);

struct Report {
    time: Instant,
    works: bool,
}

impl Health {
    /// From its first report on, `work` is watched.
    pub fn report(&self, work: &'static str, works: bool) {
        self.0.lock().unwrap().insert(work, Report { time: Instant::now(), works });
    }

    /// Why calls should go to another replica.
    pub(crate) fn why_not_ready(&self) -> Option<String> {
        let reports = self.0.lock().unwrap();
        let failing = reports.iter().find(|(_, report)| !report.works);
        failing.map(|(work, _)| format!("{work} fails")).or_else(|| silent_for(&reports, OVERDUE_AFTER))
    }

    /// Why the process should be started anew.
    pub(crate) fn why_not_alive(&self) -> Option<String> {
        silent_for(&self.0.lock().unwrap(), DEAD_AFTER)
    }
}

fn silent_for(reports: &BTreeMap<&'static str, Report>, span: Duration) -> Option<String> {
    reports.iter().find(|(_, report)| report.time.elapsed() > span).map(|(work, _)| format!("{work} hangs"))
}
