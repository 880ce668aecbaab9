//! What an import has done.

use std::{collections::BTreeSet, fmt};

use api::v1::{ImportScansRequest, ImportScansResponse};
use domain::time::timestamp;
use jiff::Timestamp;
use serde::Serialize;

#[derive(Default, Serialize)]
pub struct Summary {
    pub dry_run: bool,
    sites: BTreeSet<String>,
    first_time: Option<Timestamp>,
    last_time: Option<Timestamp>,
    added: u64,
    replaced: u64,
    unchanged: u64,
    /// Of those, the ones from before `restated_since`.
    without_readings: u64,
    #[serde(skip)]
    restated_since: Option<Timestamp>,
}

impl Summary {
    pub fn new(dry_run: bool) -> Self {
        Self { dry_run, ..Self::default() }
    }

    pub fn add(&mut self, request: &ImportScansRequest, counts: ImportScansResponse) {
        let times = &request.unix_micros;
        self.sites.insert(request.site_id.clone());
        self.first_time = times.first().copied().map(timestamp).into_iter().chain(self.first_time).min();
        self.last_time = times.last().copied().map(timestamp).max(self.last_time);
        self.added += counts.added;
        self.replaced += counts.replaced;
        self.unchanged += counts.unchanged;
        self.without_readings += counts.without_readings;
        let since = counts.restated_since_time.map(|time| timestamp(api::micros(Some(time))));
        self.restated_since = self.restated_since.max(since);
    }

    pub fn retention_note(&self) -> Option<String> {
        let since = self.restated_since.filter(|_| self.without_readings > 0)?;
        Some(format!(
            "{} of the scans give no readings. Retention has removed scans of their sites, so results from before \
             {since:.0} can no longer be worked out again. They are kept as scans",
            self.without_readings
        ))
    }

    /// What to tell the user before the cause of a failure.
    pub fn cut_short(&self) -> String {
        format!(
            "the import stopped after {} scans were added and {} replaced. Importing the file again is safe, and \
             stores only what is missing. The cause",
            self.added, self.replaced
        )
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.dry_run {
            write!(f, "dry run, nothing was stored: ")?;
        }
        write!(f, "{} scans added, {} replaced, {} unchanged", self.added, self.replaced, self.unchanged)?;
        match self.sites.first() {
            Some(site) if self.sites.len() == 1 => write!(f, " at site {site}")?,
            _ => write!(f, " at {} sites", self.sites.len())?,
        }
        if let Some((first, last)) = self.first_time.zip(self.last_time) {
            write!(f, ", from {first} to {last}")?;
        }
        Ok(())
    }
}
