//! The rows that the stage writes with each checkpoint.

use std::collections::BTreeMap;

use api::{Message, v1::PlantInputs};
use domain::{Micros, site::Plant, time::MINUTE};
use serde::{Deserialize, Serialize};
use setpoint::{
    Verdict,
    supervisor::{Effect, Issued, Mode, saving_unit},
};
use store::{Transaction, Value, params};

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

#[derive(Default)]
pub struct Rows {
    records: Vec<Vec<Value>>,
    advice: Vec<Vec<Value>>,
    savings: Vec<Vec<Value>>,
    requests: Vec<Vec<Value>>,
}

impl Rows {
    pub fn take(&mut self, site_id: &str, plant: &Plant, unsaved: &mut Unsaved) {
        for Noted { time, verdict, reason, setpoints, saving, closed_loop } in unsaved.advice.drain(..) {
            self.advice.push(params![
                site_id,
                &plant.id,
                time,
                verdict.as_str(),
                reason,
                setpoints,
                saving,
                closed_loop
            ]);
        }
        // One statement may update a row only once.
        let mut by_hour: BTreeMap<Micros, [f64; 4]> = BTreeMap::new();
        for effect in unsaved.effects.drain(..) {
            match effect {
                Effect::Record { time, values } => {
                    let record = PlantInputs { values: wire::named(plant, &values) };
                    self.records.push(params![site_id, &plant.id, time, record.encode_to_vec()]);
                }
                Effect::Saving(part) => {
                    let sums = by_hour.entry(part.hour).or_default().iter_mut();
                    sums.zip([part.hours, part.baseline, part.saved, part.doubt]).for_each(|(sum, part)| *sum += part);
                }
                Effect::Retrain(reason) => self.requests.push(params![site_id, &plant.id, reason]),
                Effect::Alarm { .. } => {}
            }
        }
        self.savings.extend(by_hour.into_iter().map(|(hour, [hours, baseline, saved, doubt])| {
            params![site_id, &plant.id, hour, hours, baseline, saved, saved - doubt, saved + doubt, saving_unit(plant)]
        }));
    }

    pub async fn write(self, tx: &mut Transaction) -> store::Result<()> {
        let add = "INSERT INTO plant_savings AS known VALUES {rows} ON CONFLICT (site_id, plant_id, hour) DO UPDATE SET
                   hours = known.hours + excluded.hours, baseline = known.baseline + excluded.baseline,
                   saved = known.saved + excluded.saved, low = known.low + excluded.low, high = known.high + excluded.high";
        tx.insert(add, self.savings).await?;
        tx.insert("INSERT INTO plant_records VALUES {rows} ON CONFLICT DO NOTHING", self.records).await?;
        tx.insert("INSERT INTO plant_advice VALUES {rows} ON CONFLICT DO NOTHING", self.advice).await?;
        tx.insert("INSERT INTO retraining_requests VALUES {rows} ON CONFLICT DO NOTHING", self.requests).await
    }
}
