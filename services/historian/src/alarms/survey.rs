//! Notices a centre that has stopped hearing.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use domain::{
    Micros,
    time::{MINUTE, SECOND, now},
};
use emissions::{
    alarm::{CENTRAL_OUTAGE, Change},
    silence::{Heard, Hearing},
};
use runtime::Context;
use store::params;

use super::Recorder;

/// The replicas that hear too little say so this often. The outage ends when none has for three times as long.
const PERIOD: Micros = 2 * SECOND;

/// The sites of this replica's shards, which are a fair sample of the fleet.
#[derive(Default)]
pub struct Survey {
    /// By site, with when they were last brought up to date.
    sources: HashMap<String, (Micros, Vec<Heard>)>,
    hearing: Hearing,
    taken: Micros,
}

impl Survey {
    pub fn start(context: &Context, recorder: Recorder) -> Arc<Mutex<Self>> {
        let survey = Arc::<Mutex<Self>>::default();
        let own = survey.clone();
        context.every("surveying the uplinks", Duration::from_micros(PERIOD as u64), move |context| {
            let outage = own.lock().unwrap().take(now());
            async move { Ok(report(&context, recorder, outage).await?) }
        });
        survey
    }

    pub fn update(&mut self, site_id: &str, sources: Vec<Heard>, now: Micros) {
        self.sources.insert(site_id.to_owned(), (now, sources));
    }

    /// As of the last survey, which would have called an outage if there were one.
    pub fn finds_silent(&self, site_id: &str, heard: &Heard) -> bool {
        self.sources.contains_key(site_id) && self.hearing.is_silent(heard, self.taken)
    }

    /// Whether there is an outage.
    fn take(&mut self, now: Micros) -> bool {
        self.sources.retain(|_, (updated, _)| now - *updated < MINUTE);
        // After a start, or a minute without the database, no site could have been heard.
        if self.sources.is_empty() || now - self.taken > MINUTE {
            self.hearing.since = now;
        }
        let sources: Vec<_> = self.sources.values().flat_map(|(_, heard)| heard).copied().collect();
        self.hearing.survey(&sources, now);
        self.taken = now;
        self.hearing.outage.is_some()
    }
}

async fn report(context: &Context, recorder: Recorder, outage: bool) -> store::Result<()> {
    let now = now();
    if outage {
        let renew = "INSERT INTO counters (name, value) VALUES ('outage', $1)
                     ON CONFLICT (name) DO UPDATE SET value = excluded.value";
        context.db.execute(renew, params![now]).await?;
    }
    let open =
        "SELECT value FROM alarms, counters WHERE site_id = '' AND kind = $1 AND cleared IS NULL AND name = 'outage'";
    let renewed: Option<Micros> = context.db.fetch_optional(open, params![CENTRAL_OUTAGE]).await?;
    let mut change = Change { kind: CENTRAL_OUTAGE.to_owned(), raised: now, time: now, ..Change::default() };
    match (outage, renewed) {
        (true, None) => change.message = "most gateways fell silent together: check the hub and its network".to_owned(),
        (false, Some(renewed)) if now - renewed > 3 * PERIOD => change.cleared = Some(now),
        _ => return Ok(()),
    }
    recorder.record_alone(&context.db, "", "", &change).await
}
