//! Stores what the averagers have handed over, as first or further revisions.

use std::collections::{BTreeMap, VecDeque};

use anyhow::{Context, ensure};
use domain::{
    Measure, Micros,
    site::{Period, Point},
    time::now,
};
use emissions::{Additions, Average, HourTally, Hours, Span, Tally, Terms};
use jiff::tz::TimeZone;
use runtime::AppliedSite;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use store::{Db, Transaction, params};

use super::rows::{Revision, Selection, monitored_since};
use crate::chain::{Chained, Extension};

/// The first byte of the `tally` column.
const TALLY_VERSION: u8 = 1;

/// The description and the calibration of a point when its periods ended.
struct Basis {
    revision: i64,
    model_id: String,
    terms: [Terms; 3],
    measure: Measure,
    zone: TimeZone,
}

/// What a point has yet to store, and how far its stored averages reach.
#[derive(Default, Serialize, Deserialize)]
pub struct Backlog {
    /// For each period, the end of the latest stored. What begins later needs no look-up.
    stored_until: [Micros; 3],
    first_hour: Option<Micros>,
    /// That of the latest reading.
    pub model_id: String,
    #[serde(skip)]
    unwritten: VecDeque<(Basis, Additions)>,
}

impl Backlog {
    /// As the stored rows tell it.
    pub async fn of_stored(db: &Db, site_id: &str, point_id: &str) -> store::Result<Self> {
        let mut backlog = Self { first_hour: monitored_since(db, site_id, point_id).await?, ..Self::default() };
        for period in Period::ALL {
            let table = Chained::Averages(period).table();
            let sql = format!(
                "SELECT end_time FROM {table} WHERE site_id = $1 AND point_id = $2 ORDER BY start_time DESC LIMIT 1"
            );
            backlog.stored_until[period as usize] =
                db.fetch_optional(&sql, params![site_id, point_id]).await?.unwrap_or(0);
        }
        Ok(backlog)
    }

    pub fn additions(&mut self, site: &AppliedSite, point: &Point) -> &mut Additions {
        if self
            .unwritten
            .back()
            .is_none_or(|(last, _)| last.revision != site.revision || last.model_id != self.model_id)
        {
            let basis = Basis {
                revision: site.revision,
                model_id: self.model_id.clone(),
                terms: Period::ALL.map(|period| Terms::of(site, point, period)),
                measure: point.measure(),
                zone: site.timezone.clone(),
            };
            self.unwritten.push_back((basis, Additions::default()));
        }
        &mut self.unwritten.back_mut().expect("there is one now").1
    }
}

/// Each of `backlogs` comes with its site's and its point's ID.
pub async fn write(tx: &mut Transaction, mut backlogs: Vec<(&str, &str, &mut Backlog)>) -> anyhow::Result<()> {
    while !backlogs.is_empty() {
        let mut jobs = Vec::new();
        for (site_id, point_id, backlog) in &mut backlogs {
            if let Some((basis, additions)) = backlog.unwritten.pop_front() {
                jobs.push(Job { site_id, point_id, backlog, basis, additions });
            }
        }
        // Days are worked out from the stored hours, so they come last.
        for period in Period::ALL {
            let mut revisions = Vec::new();
            for job in &mut jobs {
                let (site_id, point_id) = (job.site_id, job.point_id);
                revisions.extend(job.revise(tx, period).await?.into_iter().map(|new| (site_id, point_id, new)));
            }
            let sites: Vec<_> = revisions.iter().map(|revision| revision.0).collect();
            let mut rows = Extension::begin(tx, Chained::Averages(period), &sites, now()).await?;
            revisions.into_iter().for_each(|(site_id, point_id, new)| rows.push(site_id, new.into_row(point_id)));
            rows.finish(tx).await?;
        }
        backlogs.retain(|(_, _, backlog)| !backlog.unwritten.is_empty());
    }
    Ok(())
}

struct Job<'a> {
    site_id: &'a str,
    point_id: &'a str,
    backlog: &'a mut Backlog,
    basis: Basis,
    additions: Additions,
}

impl Job<'_> {
    async fn revise(&mut self, tx: &mut Transaction, period: Period) -> anyhow::Result<Vec<Revision>> {
        let spans: Vec<Span> = match period {
            Period::Minute => self.additions.minutes.keys().copied().collect(),
            Period::Hour => self.additions.hours.keys().copied().collect(),
            Period::Day => self.additions.days.iter().copied().collect(),
        };
        let mut stored = self.stored(tx, period, &spans).await?;
        let mut revisions = Vec::new();
        for span in spans {
            let last = stored.remove(&span.start);
            let (last, mut availability) = (last.as_ref(), None);
            // A period stays in the measure of its first revision, as its terms do.
            let measure = last.map_or(self.basis.measure, |last| last.measure);
            let factor = (measure != self.basis.measure).then(|| self.basis.measure.factor_to(measure));
            let (average, tally) = match period {
                Period::Minute => {
                    let (terms, mut tally) = self.resume::<Tally>(period, last)?;
                    let mut added = self.additions.minutes.remove(&span).unwrap_or_default();
                    if let Some(factor) = factor {
                        added.scale(factor);
                    }
                    tally.merge(&added);
                    (Average::of_minute(span, &tally, &terms), encode(terms, tally)?)
                }
                Period::Hour => {
                    let (terms, mut tally) = self.resume::<HourTally>(period, last)?;
                    let mut added = self.additions.hours.remove(&span).unwrap_or_default();
                    if let Some(factor) = factor {
                        added.scale(factor);
                    }
                    tally.merge(&added);
                    self.backlog.first_hour = Some(self.backlog.first_hour.unwrap_or(span.start).min(span.start));
                    (Average::of_hour(span, &tally, &terms), encode(terms, tally)?)
                }
                Period::Day => {
                    let (terms, ()) = self.resume(period, last)?;
                    let rows = Selection::new(self.site_id, self.point_id, Period::Hour, span).fetch_in(tx).await?;
                    let rows: Vec<_> = rows.iter().map(|hour| hour.in_measure(measure)).collect();
                    let monitored = span.after(self.backlog.first_hour.unwrap_or(span.start));
                    let hours = Hours::count(&rows, monitored, &self.basis.zone);
                    availability = hours.availability();
                    (Average::of_hours(span, &rows, &hours, &terms), encode(terms, ())?)
                }
            };
            let number = last.map_or(0, |last| last.number);
            if last
                .is_none_or(|last| (&last.average, last.availability, &last.tally) != (&average, availability, &tally))
            {
                let model_id = last.map_or(&self.basis.model_id, |last| &last.model_id).clone();
                revisions.push(Revision { average, number: number + 1, measure, model_id, availability, tally });
            }
            let until = &mut self.backlog.stored_until[period as usize];
            *until = span.end.max(*until);
        }
        Ok(revisions)
    }

    /// The last revisions of those of `spans` that are stored, by their start.
    async fn stored(
        &self,
        tx: &mut Transaction,
        period: Period,
        spans: &[Span],
    ) -> store::Result<BTreeMap<Micros, Revision>> {
        let late = &spans[..spans.partition_point(|span| span.start < self.backlog.stored_until[period as usize])];
        let mut stored = BTreeMap::new();
        for run in late.chunk_by(|span, next| next.start - span.end <= 60 * span.duration()) {
            let span = Span { start: run[0].start, end: run[run.len() - 1].end };
            let rows = Selection::new(self.site_id, self.point_id, period, span).fetch_in(tx).await?;
            stored.extend(rows.into_iter().map(|row| (row.average.span.start, row)));
        }
        Ok(stored)
    }

    /// The terms and tally to go on from.
    fn resume<T: Default + DeserializeOwned>(
        &self,
        period: Period,
        last: Option<&Revision>,
    ) -> anyhow::Result<(Terms, T)> {
        let fresh = || (self.basis.terms[period as usize], T::default());
        let Some(last) = last else { return Ok(fresh()) };
        ensure!(last.tally.first().is_none_or(|version| *version <= TALLY_VERSION), "a tally is from a later release");
        // A damaged row must not stop the other sites of its shard. `verify` names it.
        let decoded = last.tally.get(1..).and_then(|tally| postcard::from_bytes(tally).ok());
        Ok(decoded.unwrap_or_else(|| {
            tracing::error!(site_id = self.site_id, point_id = self.point_id, "a stored average is damaged");
            fresh()
        }))
    }
}

fn encode(terms: Terms, tally: impl Serialize) -> anyhow::Result<Vec<u8>> {
    postcard::to_stdvec(&(TALLY_VERSION, terms, tally)).context("encoding a tally")
}
