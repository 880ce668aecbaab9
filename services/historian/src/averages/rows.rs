//! Averages as rows.

use domain::{Measure, Micros, site::Period};
use emissions::{Average, Band, Span, Status};
use store::{Db, Value, params};

use crate::chain::Chained;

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
}

/// One revision of an average.
#[derive(Clone, Debug)]
pub struct Revision {
    pub average: Average,
    pub number: u32,
    pub measure: Measure,
    /// The calibration that made the last of its readings.
    pub model_id: String,
    /// Only days have one.
    pub availability: Option<f64>,
    /// What the next revision adds to.
    pub tally: Vec<u8>,
}

impl Revision {
    pub fn into_row(self, point_id: &str) -> StoredAverage {
        let Average { span, status, mean, values, uncertain, at_least, limit, emitted_kg, band } = self.average;
        // SQLite stores NaN as NULL, and the row would no longer match its hash.
        let storable = |value: Option<f64>| value.filter(|value| !value.is_nan());
        StoredAverage {
            point_id: point_id.to_owned(),
            start_time: span.start,
            end_time: span.end,
            revision: self.number,
            reason: if self.number > 1 { "late readings" } else { "" }.to_owned(),
            status: status.as_str().to_owned(),
            unit: self.measure.unit.symbol().to_owned(),
            solvent: self.measure.solvent.name.to_owned(),
            model_id: self.model_id,
            mean: storable(mean),
            value_count: values,
            uncertain_count: uncertain,
            at_least,
            limit_value: storable(limit),
            emitted_kg: storable(emitted_kg),
            availability: storable(self.availability),
            band_count: band.map_or(0, |band| band.values),
            band_mean: storable(band.map(|band| band.mean)),
            band_low: storable(band.map(|band| band.low)),
            band_high: storable(band.map(|band| band.high)),
            band_least: storable(band.map(|band| band.least)),
            band_most: storable(band.map(|band| band.most)),
            tally: self.tally,
        }
    }

    fn from_row(row: StoredAverage) -> Self {
        let average = Average {
            span: Span { start: row.start_time, end: row.end_time },
            status: Status::named(&row.status).unwrap_or(Status::NoData),
            mean: row.mean,
            values: row.value_count,
            uncertain: row.uncertain_count,
            at_least: row.at_least,
            limit: row.limit_value,
            emitted_kg: row.emitted_kg,
            band: row.band(),
        };
        Self {
            average,
            number: row.revision,
            measure: Measure {
                unit: row.unit.parse().unwrap_or_default(),
                solvent: row.solvent.parse().unwrap_or_default(),
            },
            model_id: row.model_id,
            availability: row.availability,
            tally: row.tally,
        }
    }

    pub fn in_measure(&self, measure: Measure) -> Average {
        self.average.clone().scaled(self.measure.factor_to(measure))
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
    pub only_above_limit: bool,
    pub most: i64,
}

impl<'a> Selection<'a> {
    pub fn new(site_id: &'a str, point_id: &'a str, period: Period, span: Span) -> Self {
        Self { site_id, point_id, period, span, all_revisions: false, only_above_limit: false, most: i64::MAX }
    }

    pub async fn fetch(self, db: &Db) -> store::Result<Vec<Revision>> {
        Ok(db.fetch(&self.sql(), self.parameters()).await?.into_iter().map(Revision::from_row).collect())
    }

    pub async fn fetch_in(self, tx: &mut store::Transaction) -> store::Result<Vec<Revision>> {
        Ok(tx.fetch(&self.sql(), self.parameters()).await?.into_iter().map(Revision::from_row).collect())
    }

    pub async fn averages(self, db: &Db, measure: Measure) -> store::Result<Vec<Average>> {
        Ok(self.fetch(db).await?.iter().map(|revision| revision.in_measure(measure)).collect())
    }

    fn sql(self) -> String {
        let (view, table) = (if self.all_revisions { "" } else { "current_" }, Chained::Averages(self.period).table());
        let above = if self.only_above_limit { "AND mean > limit_value" } else { "" };
        format!(
            "SELECT {{columns}} FROM {view}{table}
             WHERE site_id = $1 AND point_id = $2 AND start_time >= $3 AND start_time < $4 {above}
             ORDER BY start_time, revision LIMIT $5"
        )
    }

    fn parameters(self) -> Vec<Value> {
        params![self.site_id, self.point_id, self.span.start, self.span.end, self.most]
    }
}

/// The start of a point's first stored hour.
pub async fn monitored_since(db: &Db, site_id: &str, point_id: &str) -> store::Result<Option<Micros>> {
    let sql = "SELECT MIN(start_time) FROM hour_averages WHERE site_id = $1 AND point_id = $2";
    db.fetch_one(sql, params![site_id, point_id]).await
}
