//! Reads what the means over half hours, rolling periods and years are worked out from.

use domain::{
    Measure, Micros, Site,
    site::{DerivedPeriod, Period},
};
use emissions::{
    Average, Span,
    derived::{self, MOST_HOURS_IN_A_DAY},
};
use store::{Db, FromRow, Transaction, Value, params};

use super::rows::{Selection, StoredAverage};

/// The averages stage reads within its own transaction.
pub enum Reader<'a> {
    Db(&'a Db),
    Transaction(&'a mut Transaction),
}

impl Reader<'_> {
    async fn fetch<T: FromRow>(&mut self, sql: &str, parameters: Vec<Value>) -> store::Result<Vec<T>> {
        match self {
            Self::Db(db) => db.fetch(sql, parameters).await,
            Self::Transaction(tx) => tx.fetch(sql, parameters).await,
        }
    }
}

/// One point's stored averages, in one measure.
pub struct Deriving<'a> {
    pub reader: Reader<'a>,
    pub site: &'a Site,
    pub point_id: &'a str,
    pub measure: Measure,
    pub out_of_service: &'a [Span],
}

pub struct Derived {
    /// Oldest first, and without limits.
    pub means: Vec<Average>,
    /// No hour before this bears on them.
    pub rests_on: Micros,
}

impl Deriving<'_> {
    /// The means of the periods that lie within `span`. A year that `span` touches is taken from its own start, and
    /// as far as `span` reaches.
    pub async fn means(&mut self, period: DerivedPeriod, span: Span) -> store::Result<Derived> {
        let site = self.site;
        let zone = &site.timezone;
        let mut found = match period {
            DerivedPeriod::HalfHour => {
                let from_the_hour = Span { start: Span::of(Period::Hour, span.start, zone).start, ..span };
                let minutes = self.stored(Period::Minute, from_the_hour).await?;
                let hours = self.stored(Period::Hour, from_the_hour).await?;
                Derived { means: derived::half_hours(&minutes, &hours, zone), rests_on: from_the_hour.start }
            }
            DerivedPeriod::RollingHours(length) => {
                let (hours, rests_on) = self.valid_hours(span, usize::from(length) - 1).await?;
                Derived { means: derived::rolling_hours(&hours, length.into(), span.start), rests_on }
            }
            DerivedPeriod::RollingDays(length) => {
                let (hours, rests_on) = self.valid_hours(span, (usize::from(length) - 1) * MOST_HOURS_IN_A_DAY).await?;
                let rests_on = derived::start_of_days_before(&hours, usize::from(length) - 1, span.start, zone)
                    .unwrap_or(rests_on);
                Derived { means: derived::rolling_days(&hours, length.into(), span.start, zone), rests_on }
            }
            DerivedPeriod::Year => return self.years(span).await,
        };
        found.means.retain(|mean| span.start <= mean.span.start && mean.span.end <= span.end);
        Ok(found)
    }

    async fn years(&mut self, span: Span) -> store::Result<Derived> {
        let site = self.site;
        let rests_on = derived::year_of(span.start, &site.timezone).start;
        let mut means = Vec::new();
        let mut start = rests_on;
        while start < span.end {
            let so_far = Span { start, end: derived::year_of(start, &site.timezone).end.min(span.end) };
            let hours = self.stored(Period::Hour, so_far).await?;
            if !hours.is_empty() {
                means.push(derived::year(so_far, &hours, self.out_of_service, &site.timezone, &site.permit));
            }
            start = so_far.end;
        }
        Ok(Derived { means, rests_on })
    }

    pub async fn stored(&mut self, period: Period, span: Span) -> store::Result<Vec<Average>> {
        let selection = Selection::new(&self.site.id, self.point_id, period, span);
        let rows = match &mut self.reader {
            Reader::Db(db) => selection.fetch(db).await?,
            Reader::Transaction(tx) => selection.fetch_in(tx).await?,
        };
        Ok(rows.iter().map(|row| row.in_measure(self.measure)).collect())
    }

    /// Those of `span` and up to `earlier` before it, with the time from which a further hour would be among them.
    async fn valid_hours(&mut self, span: Span, earlier: usize) -> store::Result<(Vec<Average>, Micros)> {
        let sql = "SELECT {columns} FROM current_hour_averages
                   WHERE site_id = $1 AND point_id = $2 AND start_time < $3 AND status = 'valid'
                   ORDER BY start_time DESC LIMIT $4";
        let parameters = params![&self.site.id, self.point_id, span.start, earlier as i64];
        let rows: Vec<StoredAverage> = self.reader.fetch(sql, parameters).await?;
        let rests_on = rows.get(earlier - 1).map_or(Micros::MIN, |oldest| oldest.start_time);
        let mut hours: Vec<_> =
            rows.into_iter().rev().map(|row| row.into_revision().in_measure(self.measure)).collect();
        let within = self.stored(Period::Hour, span).await?;
        hours.extend(within.into_iter().filter(|hour| hour.status == emissions::Status::Valid));
        Ok((hours, rests_on))
    }
}
