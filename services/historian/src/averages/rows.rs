//! Averages as rows.

use domain::{Measure, Micros, site::Period};
use emissions::{Average, Band, Revision, Span, Status};
use store::{Db, Value, params};

use crate::chain::Chained;

/// The status of a period that a restatement has left without readings.
const WITHDRAWN: &str = "withdrawn";

store::row!(
    /// The hash chain covers these columns in this order, so a new column needs a struct of its own.
    pub struct StoredAverage {
        pub point_id: String,
        pub start_time: Micros,
        pub end_time: Micros,
        pub revision: u32,
        pub reason: String,
        pub status: String,
        pub unit: String,
        pub solvent: String,
        pub model_id: String,
        pub mean: Option<f64>,
        pub value_count: u32,
        pub uncertain_count: u32,
        pub at_least: bool,
        pub limit_value: Option<f64>,
        pub emitted_kg: Option<f64>,
        pub availability: Option<f64>,
        pub band_count: u32,
        pub band_mean: Option<f64>,
        pub band_low: Option<f64>,
        pub band_high: Option<f64>,
        pub band_least: Option<f64>,
        pub band_most: Option<f64>,
        pub tally: Vec<u8>,
    }
);

impl StoredAverage {
    fn band(&self) -> Option<Band> {
        Some(Band {
            values: Some(self.band_count).filter(|values| *values > 0)?,
            mean: self.band_mean?,
            low: self.band_low?,
            high: self.band_high?,
            least: self.band_least?,
            most: self.band_most?,
        })
    }

    pub fn new(point_id: &str, revision: Revision) -> Self {
        let Average { span, status, mean, values, uncertain, at_least, limit, emitted_kg, band } = revision.average;
        // SQLite stores NaN as NULL, and the row would no longer match its hash.
        let storable = |value: Option<f64>| value.filter(|value| !value.is_nan());
        Self {
            point_id: point_id.to_owned(),
            start_time: span.start,
            end_time: span.end,
            revision: revision.number,
            reason: revision.reason,
            status: if revision.is_withdrawn { WITHDRAWN } else { status.as_str() }.to_owned(),
            unit: revision.measure.unit.symbol().to_owned(),
            solvent: revision.measure.solvent.name.to_owned(),
            model_id: revision.model_id,
            mean: storable(mean),
            value_count: values,
            uncertain_count: uncertain,
            at_least,
            limit_value: storable(limit),
            emitted_kg: storable(emitted_kg),
            availability: storable(revision.availability),
            band_count: band.map_or(0, |band| band.values),
            band_mean: storable(band.map(|band| band.mean)),
            band_low: storable(band.map(|band| band.low)),
            band_high: storable(band.map(|band| band.high)),
            band_least: storable(band.map(|band| band.least)),
            band_most: storable(band.map(|band| band.most)),
            tally: revision.tally,
        }
    }

    pub(super) fn into_revision(self) -> Revision {
        let average = Average {
            span: Span { start: self.start_time, end: self.end_time },
            status: Status::named(&self.status).unwrap_or(Status::NoData),
            mean: self.mean,
            values: self.value_count,
            uncertain: self.uncertain_count,
            at_least: self.at_least,
            limit: self.limit_value,
            emitted_kg: self.emitted_kg,
            band: self.band(),
        };
        Revision {
            average,
            number: self.revision,
            reason: self.reason,
            is_withdrawn: self.status == WITHDRAWN,
            measure: Measure {
                unit: self.unit.parse().unwrap_or_default(),
                solvent: self.solvent.parse().unwrap_or_default(),
            },
            model_id: self.model_id,
            availability: self.availability,
            tally: self.tally,
        }
    }
}

/// A point's averages that begin within a span, oldest first.
#[derive(Clone, Copy)]
pub struct Selection<'a> {
    pub site_id: &'a str,
    pub point_id: &'a str,
    pub period: Period,
    pub span: Span,
    pub all_revisions: bool,
    /// Also the last revisions that only say that a period has no readings any more.
    pub with_withdrawn: bool,
    pub only_above_limit: bool,
    pub most: i64,
}

impl<'a> Selection<'a> {
    pub fn new(site_id: &'a str, point_id: &'a str, period: Period, span: Span) -> Self {
        Self {
            site_id,
            point_id,
            period,
            span,
            all_revisions: false,
            with_withdrawn: false,
            only_above_limit: false,
            most: i64::MAX,
        }
    }

    pub async fn fetch(self, db: &Db) -> store::Result<Vec<Revision>> {
        Ok(db.fetch(&self.sql(), self.parameters()).await?.into_iter().map(StoredAverage::into_revision).collect())
    }

    pub async fn fetch_in(self, tx: &mut store::Transaction) -> store::Result<Vec<Revision>> {
        Ok(tx.fetch(&self.sql(), self.parameters()).await?.into_iter().map(StoredAverage::into_revision).collect())
    }

    pub async fn averages(self, db: &Db, measure: Measure) -> store::Result<Vec<Average>> {
        Ok(self.fetch(db).await?.iter().map(|revision| revision.in_measure(measure)).collect())
    }

    fn sql(self) -> String {
        let table = Chained::Averages(self.period).table();
        // Not the view of current rows: before a table has statistics, PostgreSQL may compare all rows with all for it.
        let mut current = String::new();
        if !self.all_revisions {
            current = format!(
                "AND revision = (SELECT b.revision FROM {table} AS b WHERE b.site_id = a.site_id
                 AND b.point_id = a.point_id AND b.start_time = a.start_time ORDER BY b.revision DESC LIMIT 1)"
            );
        }
        let above = if self.only_above_limit { "AND mean > limit_value" } else { "" };
        let keeps_withdrawn = self.all_revisions || self.with_withdrawn;
        let standing = if keeps_withdrawn { String::new() } else { format!("AND status <> '{WITHDRAWN}'") };
        format!(
            "SELECT {{columns}} FROM {table} AS a
             WHERE site_id = $1 AND point_id = $2 AND start_time >= $3 AND start_time < $4 {above} {standing} {current}
             ORDER BY start_time, revision LIMIT $5"
        )
    }

    fn parameters(self) -> Vec<Value> {
        params![self.site_id, self.point_id, self.span.start, self.span.end, self.most]
    }
}

/// The start of a point's first stored hour.
pub async fn monitored_since(db: &Db, site_id: &str, point_id: &str) -> store::Result<Option<Micros>> {
    first_stored(db, site_id, point_id, Period::Hour, Micros::MIN).await
}

/// The start of a point's first stored minute, hour or day from `from` on.
pub async fn first_stored(
    db: &Db,
    site_id: &str,
    point_id: &str,
    period: Period,
    from: Micros,
) -> store::Result<Option<Micros>> {
    let rest = Selection::new(site_id, point_id, period, Span { start: from, end: Micros::MAX });
    Ok(Selection { most: 1, ..rest }.fetch(db).await?.pop().map(|first| first.average.span.start))
}
