//! Averages as rows.

use domain::{
    Micros, Solvent, Unit,
    site::{Period, Point},
};
use emissions::{Average, Band, Span, Status};
use store::{Db, Row, Value, params};

use crate::chain::{Chained, Columns};

pub const COLUMNS: Columns = Columns(
    "site_id:t sequence:i written:i point_id:t start_time:i end_time:i revision:i reason:t status:t unit:t solvent:t
     model_id:t mean:r value_count:i uncertain_count:i at_least:f limit_value:r emitted_kg:r availability:r
     band_count:i band_mean:r band_low:r band_high:r band_least:r band_most:r tally:b",
);

/// One revision of an average.
#[derive(Clone, Debug)]
pub struct Revision {
    pub average: Average,
    pub number: u32,
    pub unit: Unit,
    pub solvent: Solvent,
    /// The calibration that made the last of its readings.
    pub model_id: String,
    /// Only days have one.
    pub availability: Option<f64>,
    /// What the next revision adds to.
    pub tally: Vec<u8>,
}

impl Revision {
    /// The columns from `point_id` to `tally`.
    pub fn into_values(self, point_id: &str) -> Vec<Value> {
        let Average { span, status, mean, values, uncertain, at_least, limit, emitted_kg, band } = self.average;
        let reason = if self.number > 1 { "late readings" } else { "" };
        let mut row = params![point_id, span.start, span.end, self.number, reason, status.as_str()];
        row.extend(params![
            self.unit.symbol(),
            self.solvent.name,
            self.model_id,
            mean,
            values,
            uncertain,
            at_least,
            limit
        ]);
        row.extend(params![emitted_kg, self.availability, band.map_or(0, |band| band.values)]);
        let band = band.map_or([None; 5], |band| [band.mean, band.low, band.high, band.least, band.most].map(Some));
        row.extend(band.map(Value::from));
        row.push(self.tally.into());
        row
    }

    fn from_row(row: &Row) -> store::Result<Self> {
        let count = |column| row.get::<i64>(column).map(|count| count as u32);
        let band = |values| {
            let (mean, low, high) = (row.get(14)?, row.get(15)?, row.get(16)?);
            store::Result::Ok(Band { values, mean, low, high, least: row.get(17)?, most: row.get(18)? })
        };
        let average = Average {
            span: Span { start: row.get(0)?, end: row.get(1)? },
            status: Status::named(&row.get::<String>(3)?).unwrap_or(Status::NoData),
            mean: row.get(6)?,
            values: count(7)?,
            uncertain: count(8)?,
            at_least: row.get(9)?,
            limit: row.get(10)?,
            emitted_kg: row.get(11)?,
            band: Some(count(13)?).filter(|values| *values > 0).map(band).transpose()?,
        };
        let unit = row.get::<String>(4)?.parse().unwrap_or_default();
        let solvent = row.get::<String>(5)?.parse().unwrap_or_default();
        let (availability, tally, model_id) = (row.get(12)?, row.get(19)?, row.get(20)?);
        Ok(Self { average, number: count(2)?, unit, solvent, model_id, availability, tally })
    }

    pub fn in_unit(&self, unit: Unit) -> Average {
        self.average.clone().scaled(self.unit.convert(1.0, unit, &self.solvent))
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
        db.fetch(&self.sql(), self.parameters()).await?.iter().map(Revision::from_row).collect()
    }

    pub async fn fetch_in(self, tx: &mut store::Transaction) -> store::Result<Vec<Revision>> {
        tx.fetch(&self.sql(), self.parameters()).await?.iter().map(Revision::from_row).collect()
    }

    /// In the point's present unit.
    pub async fn averages(self, db: &Db, point: &Point) -> store::Result<Vec<Average>> {
        Ok(self.fetch(db).await?.iter().map(|revision| revision.in_unit(point.unit)).collect())
    }

    fn sql(self) -> String {
        let (view, table) = (if self.all_revisions { "" } else { "current_" }, Chained::Averages(self.period).table());
        let above = if self.only_above_limit { "AND mean > limit_value" } else { "" };
        format!(
            "SELECT start_time, end_time, revision, status, unit, solvent, mean, value_count, uncertain_count, at_least,
             limit_value, emitted_kg, availability, band_count, band_mean, band_low, band_high, band_least, band_most,
             tally, model_id FROM {view}{table} WHERE site_id = $1 AND point_id = $2 AND start_time >= $3 AND start_time < $4 {above}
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
    db.fetch(sql, params![site_id, point_id]).await?[0].get(0)
}
