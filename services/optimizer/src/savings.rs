//! Reads the ledger.

use api::{
    request::optional_time,
    v1::{GetSavingsRequest, GetSavingsResponse, Saving},
};
use domain::{Micros, site::Plant, time::DAY};
use runtime::Context;
use setpoint::supervisor::saving_unit;
use store::params;
use tonic::Status;

store::row!(
    struct DaySums {
        day_number: i64,
        hours: f64,
        baseline: f64,
        saved: f64,
        low: f64,
        high: f64,
    }
);

pub async fn read(context: &Context, plant: &Plant, asked: &GetSavingsRequest) -> Result<GetSavingsResponse, Status> {
    let start = optional_time("start_time", asked.start_time)?.unwrap_or(0);
    let end = optional_time("end_time", asked.end_time)?.unwrap_or(Micros::MAX);
    let by_day = format!(
        "SELECT hour / {DAY} AS day_number, SUM(hours) AS hours, SUM(baseline) AS baseline, SUM(saved) AS saved,
         SUM(low) AS low, SUM(high) AS high FROM plant_savings
         WHERE site_id = $1 AND plant_id = $2 AND hour >= $3 AND hour < $4 GROUP BY 1 ORDER BY 1"
    );
    let mut days = Vec::new();
    for row in context.db.fetch(&by_day, params![&asked.site_id, &plant.id, start, end]).await? {
        let DaySums { day_number, hours, baseline, saved, low, high } = row;
        days.push(Saving { day: api::timestamp(day_number * DAY), hours, baseline, estimate: saved, low, high });
    }
    let sum = |part: fn(&Saving) -> f64| days.iter().map(part).fold(0.0, |sum, value| sum + value);
    let total = Saving {
        day: None,
        hours: sum(|day| day.hours),
        baseline: sum(|day| day.baseline),
        estimate: sum(|day| day.estimate),
        low: sum(|day| day.low),
        high: sum(|day| day.high),
    };
    Ok(GetSavingsResponse { total: Some(total), days, unit: saving_unit(plant) })
}
