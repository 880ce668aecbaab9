//! The rows that the stage writes with each checkpoint.

use std::collections::BTreeMap;

use api::{Message, v1::PlantInputs};
use domain::{Micros, site::Plant, time::MINUTE};
use serde::{Deserialize, Serialize};
use setpoint::{
    Verdict,
    supervisor::{Effect, Issued, Mode, saving_unit},
};
use store::Transaction;

use crate::wire;

/// Advice that repeats the verdict before it becomes a row this often.
const ADVICE_EVERY: Micros = 15 * MINUTE;

/// What one plant has to write.
#[derive(Default, Serialize, Deserialize)]
pub struct Unsaved {
    pub effects: Vec<Effect>,
    advice: Vec<Noted>,
    last_noted: Option<(Micros, Verdict)>,
}

#[derive(Serialize, Deserialize)]
struct Noted {
    time: Micros,
    verdict: Verdict,
    reason: String,
    setpoints: String,
    saving: f64,
    closed_loop: bool,
}

impl Unsaved {
    pub fn note(&mut self, plant: &Plant, time: Micros, issued: &Issued, mode: Mode) {
        let setpoint::Advice { verdict, saving, ref reason, ref setpoints, .. } = issued.advice;
        if issued.commands || self.last_noted.is_none_or(|last| last.1 != verdict || time - last.0 >= ADVICE_EVERY) {
            let setpoints = serde_json::json!(wire::named(plant, setpoints)).to_string();
            let closed_loop = matches!(mode, Mode::ClosedLoop(_));
            self.advice.push(Noted { time, verdict, reason: reason.clone(), setpoints, saving, closed_loop });
            self.last_noted = Some((time, verdict));
        }
    }
}

store::row!(
    struct RecordRow {
        site_id: String,
        plant_id: String,
        time: Micros,
        record: Vec<u8>,
    }
);

store::row!(
    struct AdviceRow {
        site_id: String,
        plant_id: String,
        time: Micros,
        verdict: String,
        reason: String,
        setpoints: String,
        expected_saving: f64,
        closed_loop: bool,
    }
);

store::row!(
    struct SavingRow {
        site_id: String,
        plant_id: String,
        hour: Micros,
        hours: f64,
        baseline: f64,
        saved: f64,
        low: f64,
        high: f64,
        unit: String,
    }
);

store::row!(
    struct RetrainingRequest {
        site_id: String,
        plant_id: String,
        reason: String,
    }
);

#[derive(Default)]
pub struct Rows {
    records: Vec<RecordRow>,
    advice: Vec<AdviceRow>,
    savings: Vec<SavingRow>,
    requests: Vec<RetrainingRequest>,
}

impl Rows {
    pub fn take(&mut self, site_id: &str, plant: &Plant, unsaved: &mut Unsaved) {
        for noted in unsaved.advice.drain(..) {
            self.advice.push(AdviceRow {
                site_id: site_id.to_owned(),
                plant_id: plant.id.clone(),
                time: noted.time,
                verdict: noted.verdict.as_str().to_owned(),
                reason: noted.reason,
                setpoints: noted.setpoints,
                expected_saving: noted.saving,
                closed_loop: noted.closed_loop,
            });
        }
        // One statement may update a row only once.
        let mut by_hour: BTreeMap<Micros, [f64; 4]> = BTreeMap::new();
        for effect in unsaved.effects.drain(..) {
            let site_id = site_id.to_owned();
            let plant_id = plant.id.clone();
            match effect {
                Effect::Record { time, values } => {
                    let record = PlantInputs { values: wire::named(plant, &values) }.encode_to_vec();
                    self.records.push(RecordRow { site_id, plant_id, time, record });
                }
                Effect::Saving(part) => {
                    let sums = by_hour.entry(part.hour).or_default().iter_mut();
                    sums.zip([part.hours, part.baseline, part.saved, part.doubt]).for_each(|(sum, part)| *sum += part);
                }
                Effect::Retrain(reason) => self.requests.push(RetrainingRequest { site_id, plant_id, reason }),
                Effect::Alarm { .. } => {}
            }
        }
        for (hour, [hours, baseline, saved, doubt]) in by_hour {
            self.savings.push(SavingRow {
                site_id: site_id.to_owned(),
                plant_id: plant.id.clone(),
                hour,
                hours,
                baseline,
                saved,
                low: saved - doubt,
                high: saved + doubt,
                unit: saving_unit(plant),
            });
        }
    }

    pub async fn write(self, tx: &mut Transaction) -> store::Result<()> {
        let add = "ON CONFLICT (site_id, plant_id, hour) DO UPDATE SET
                   hours = known.hours + excluded.hours, baseline = known.baseline + excluded.baseline,
                   saved = known.saved + excluded.saved, low = known.low + excluded.low, high = known.high + excluded.high";
        tx.insert_with("plant_savings AS known", self.savings, add).await?;
        tx.insert_new("plant_records", self.records).await?;
        tx.insert_new("plant_advice", self.advice).await?;
        tx.insert_new("retraining_requests", self.requests).await?;
        Ok(())
    }
}
