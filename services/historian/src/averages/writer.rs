//! Stores what the averagers have handed over, as first or further revisions.

use std::collections::BTreeSet;

use anyhow::ensure;
use domain::{
    Micros,
    site::Period,
    time::{DAY, HOUR, MINUTE, now},
};
use emissions::{Basis, Day, Grid, Reviser, Revision, Span, Stored, TALLY_VERSION};
use runtime::AppliedSite;
use serde::{Deserialize, Serialize};
use store::{Db, Transaction, params};

use super::{
    point::PointState,
    rows::{Selection, StoredAverage, monitored_since},
};
use crate::chain::{Chained, Extension};

/// Spans that are no more than so many periods apart are read with one query.
const PERIODS_READ_THROUGH: Micros = 60;

/// How far a point's stored averages reach.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Extent {
    /// For each period, the end of the latest stored. What begins later needs no look-up.
    stored_until: [Micros; 3],
    pub first_hour: Option<Micros>,
}

impl Extent {
    /// As the stored rows tell it.
    pub async fn of_stored(db: &Db, site_id: &str, point_id: &str) -> store::Result<Self> {
        let mut extent = Self { first_hour: monitored_since(db, site_id, point_id).await?, ..Self::default() };
        for period in Period::ALL {
            let table = Chained::Averages(period).table();
            let sql = format!(
                "SELECT end_time FROM {table} WHERE site_id = $1 AND point_id = $2 ORDER BY start_time DESC LIMIT 1"
            );
            extent.stored_until[period as usize] =
                db.fetch_optional(&sql, params![site_id, point_id]).await?.unwrap_or(0);
        }
        Ok(extent)
    }

    pub fn until(&self, period: Period) -> Micros {
        self.stored_until[period as usize]
    }
}

/// One point's share of a checkpoint.
pub struct Job<'a> {
    site: &'a AppliedSite,
    point_id: &'a str,
    grid: &'a Grid,
    extent: &'a mut Extent,
    reviser: Reviser<'a>,
    open_day: Span,
    /// All hours of the days that are to be worked out.
    hours: Stored,
    days: BTreeSet<Span>,
}

pub async fn write(tx: &mut Transaction, mut jobs: Vec<Job<'_>>) -> anyhow::Result<()> {
    // Days are worked out from the hours, so they come last.
    for period in Period::ALL {
        let mut rows = Vec::new();
        for job in &mut jobs {
            let revisions = match period {
                Period::Minute => job.revise_minutes(tx).await?,
                Period::Hour => job.revise_hours(tx).await?,
                Period::Day => job.revise_days(tx).await?,
            };
            for revision in revisions {
                let until = &mut job.extent.stored_until[period as usize];
                *until = revision.average.span.end.max(*until);
                rows.push((job.site.id.as_str(), StoredAverage::new(job.point_id, revision)));
            }
        }
        let mut sites: Vec<_> = rows.iter().map(|(site_id, _)| *site_id).collect();
        sites.dedup();
        let mut chains = Extension::begin(tx, Chained::Averages(period), &sites, now()).await?;
        for (site_id, row) in rows {
            chains.push(site_id, row);
        }
        chains.finish(tx).await?;
    }
    // A damaged row must not stop its site. `verify` names it.
    for job in jobs.iter().filter(|job| job.reviser.damaged > 0) {
        tracing::error!(site_id = job.site.id, point_id = job.point_id, "a stored average is damaged");
    }
    Ok(())
}

impl<'a> Job<'a> {
    /// `None` if the point has nothing to store.
    pub fn take(site: &'a AppliedSite, point_id: &'a str, point: &'a mut PointState) -> Option<Self> {
        point.averager.settle(&mut point.additions);
        if point.additions.is_empty() {
            return None;
        }
        let restated = point.last_restated.as_ref().map(|restated| (restated.span, restated.reason.as_str()));
        Some(Self {
            site,
            point_id,
            grid: &point.grid,
            extent: &mut point.extent,
            reviser: Reviser::new(std::mem::take(&mut point.additions), &point.grid, restated),
            open_day: point.averager.day(),
            hours: Stored::new(),
            days: BTreeSet::new(),
        })
    }

    async fn revise_minutes(&mut self, tx: &mut Transaction) -> anyhow::Result<Vec<Revision>> {
        let mut stored = self.stored(tx, Period::Minute, self.reviser.touched(Period::Minute)).await?;
        Ok(self.reviser.revise(Period::Minute, &mut stored))
    }

    async fn revise_hours(&mut self, tx: &mut Transaction) -> anyhow::Result<Vec<Revision>> {
        let waiting_day = Some(self.open_day).filter(|day| day.start >= self.extent.until(Period::Day));
        self.hours = self.stored(tx, Period::Hour, self.reviser.hours_needed(waiting_day)).await?;
        let revisions = self.reviser.revise(Period::Hour, &mut self.hours);
        self.days = self.reviser.days(revisions.iter().map(|hour| hour.average.span.start));
        Ok(revisions)
    }

    async fn revise_days(&mut self, tx: &mut Transaction) -> anyhow::Result<Vec<Revision>> {
        self.follow_first_hour(tx).await?;
        let stored = self.stored(tx, Period::Day, self.days.iter().copied().collect()).await?;
        let today = &Basis::of_point(self.site, self.point_id);
        let mut revisions = Vec::new();
        for &span in &self.days {
            let first_hour = self.extent.first_hour.unwrap_or(span.start);
            let day = Day { span, first_hour, is_open: span == self.open_day, today };
            revisions.extend(self.reviser.revise_day(day, &self.hours, stored.get(&span.start)));
        }
        Ok(revisions)
    }

    /// Availability counts from the point's first hour. When that moves, the days that held and hold it change.
    async fn follow_first_hour(&mut self, tx: &mut Transaction) -> anyhow::Result<()> {
        let before = self.extent.first_hour;
        let is_withdrawn = before.and_then(|start| self.hours.get(&start)).is_some_and(|hour| hour.is_withdrawn);
        let first = if is_withdrawn {
            let all = Selection::new(&self.site.id, self.point_id, Period::Hour, Span::ALL_TIME);
            Selection { most: 1, ..all }.fetch_in(tx).await?.pop().map(|hour| hour.average.span.start)
        } else {
            let first_held = self.hours.iter().find(|(_, hour)| !hour.is_withdrawn).map(|(start, _)| *start);
            before.into_iter().chain(first_held).min()
        };
        self.extent.first_hour = first;
        if before.is_some() && before != first {
            let days: BTreeSet<_> =
                before.iter().chain(&first).map(|time| self.grid.span(Period::Day, *time)).collect();
            self.hours.append(&mut self.stored(tx, Period::Hour, days.iter().copied().collect()).await?);
            self.days.extend(days);
        }
        Ok(())
    }

    /// The last revisions of the periods that begin in `spans`, which are oldest first.
    async fn stored(&self, tx: &mut Transaction, period: Period, spans: Vec<Span>) -> anyhow::Result<Stored> {
        let read_through = PERIODS_READ_THROUGH * [MINUTE, HOUR, DAY][period as usize];
        let mut runs: Vec<Span> = Vec::new();
        for span in spans.into_iter().take_while(|span| span.start < self.extent.until(period)) {
            match runs.last_mut() {
                Some(run) if span.start - run.end <= read_through => *run = run.join(span),
                _ => runs.push(span),
            }
        }
        let mut stored = Stored::new();
        for run in runs {
            let standing = Selection::new(&self.site.id, self.point_id, period, run);
            for row in (Selection { with_withdrawn: true, ..standing }).fetch_in(tx).await? {
                let is_known = row.tally.first().is_none_or(|version| *version <= TALLY_VERSION);
                ensure!(is_known, "a tally is from a later release");
                stored.insert(row.average.span.start, row);
            }
        }
        Ok(stored)
    }
}
