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

pub async fn read(context: &Context, plant: &Plant, asked: &GetSavingsRequest) -> Result<GetSavingsResponse, Status> {
    let start = optional_time("start_time", asked.start_time)?.unwrap_or(0);
    let end = optional_time("end_time", asked.end_time)?.unwrap_or(Micros::MAX);
    let by_day = format!(
        "SELECT hour / {DAY}, SUM(hours), SUM(baseline), SUM(saved), SUM(low), SUM(high) FROM plant_savings
         WHERE site_id = $1 AND plant_id = $2 AND hour >= $3 AND hour < $4 GROUP BY 1 ORDER BY 1"
    );
    let mut days = Vec::new();
    for row in context.db.fetch(&by_day, params![&asked.site_id, &plant.id, start, end]).await? {
        let (day, hours, baseline) = (api::timestamp(row.get::<i64>(0)? * DAY), row.get(1)?, row.get(2)?);
        days.push(Saving { day, hours, baseline, estimate: row.get(3)?, low: row.get(4)?, high: row.get(5)? });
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
