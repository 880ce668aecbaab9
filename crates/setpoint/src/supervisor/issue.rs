//! When advice is made, and whether it is to be applied.

use domain::{Micros, site::Plant};
use serde::{Deserialize, Serialize};
use surrogate::Method;

use super::{Alarm, Mode, Path, Supervisor};
use crate::{Advice, Planner, Verdict};

/// An ambient has changed when it is this share of its usual deviation from what the last advice assumed.
const CHANGED: f64 = 0.25;
/// Fresh advice stands for an accepted one when each setpoint is within this share of its range.
const ABOUT_THE_SAME: f64 = 0.05;

/// What there is to advise on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prompt {
    /// One of a steady stream of scans, which need not each have an answer.
    Scan,
    /// A state that a client pushed, and expects an answer to.
    Push,
    /// A change of mode, model or description, which overrules all earlier advice.
    Event,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Issued {
    pub advice: Advice,
    /// Setpoints, then ambients. NaN where unknown.
    pub assumed: Vec<f64>,
    pub state_time: Option<Micros>,
    pub expires: Micros,
    pub apply_through: Option<Path>,
    /// This advice or the one that it replaces tells somebody to write setpoints.
    pub commands: bool,
}

/// The latest advice.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Last {
    time: Micros,
    pub verdict: Verdict,
    assumed: Vec<f64>,
    /// It came from the planner.
    planned: bool,
    mode: Mode,
    /// It is a move that has yet to be reported.
    outstanding: bool,
}

impl Last {
    /// Marks a move as reported, and gives the state that it started from.
    pub(super) fn answer(&mut self) -> Option<Vec<f64>> {
        std::mem::take(&mut self.outstanding).then(|| self.assumed.clone())
    }

    fn still_fits(&self, planner: &Planner, inputs: &[f64]) -> bool {
        let pairs = self.assumed.iter().zip(inputs).zip(&planner.model.card().scales);
        let mut ambients = pairs.skip(planner.plant.setpoints.len());
        !planner.plant.moved(&self.assumed, inputs)
            && ambients.all(|((then, now), scale)| (then - now).abs() <= CHANGED * scale.deviation)
    }
}

impl Supervisor {
    /// Advice on the latest sample, if any is due. `planner` is an error where the plant has no usable model.
    pub fn advise(
        &mut self,
        plant: &Plant,
        planner: Result<&Planner, &str>,
        now: Micros,
        prompt: Prompt,
    ) -> Option<Issued> {
        self.follow_description(plant);
        if planner.is_ok_and(|planner| planner.model.card().method == Method::Paper) {
            self.fall_back("the model in force was trained by the paper's method");
        }
        let mut inputs = self.seen.current(plant);
        inputs.truncate(plant.inputs());
        let planner = self.obstacle(plant, &inputs, now).map_or(planner.map_err(str::to_owned), Err);
        if prompt != Prompt::Event && !self.is_due(plant, planner.as_deref().ok(), &inputs, now, prompt) {
            return None;
        }

        let (current, accepted) = (&inputs[..plant.setpoints.len()], self.accepted.take());
        let (advice, apply_through) = match &planner {
            Ok(planner) => self.plan(planner, &inputs, accepted),
            Err(obstacle) => (Advice::stay(Verdict::Hold, current, obstacle.clone()), None),
        };
        if self.mode == Mode::Off {
            self.alarm(Alarm::Infeasible, None);
            self.alarm(Alarm::Unsupported, None);
        }
        let outstanding = apply_through.is_some() && advice.setpoints != current;
        let (verdict, assumed, planned, mode) = (advice.verdict, inputs.clone(), planner.is_ok(), self.mode);
        let before = self.last.replace(Last { time: now, verdict, assumed, planned, mode, outstanding });
        let counts_from = self.seen.latest.filter(|_| planned).map_or(now, |latest| latest.1);
        Some(Issued {
            advice,
            assumed: inputs,
            state_time: self.seen.latest.map(|latest| latest.0),
            expires: counts_from + plant.stale_after(),
            apply_through,
            commands: outstanding || before.is_some_and(|before| before.outstanding),
        })
    }

    /// Why the latest sample cannot be planned from.
    fn obstacle(&self, plant: &Plant, inputs: &[f64], now: Micros) -> Option<String> {
        let missing = plant.names().zip(inputs).find(|(_, value)| value.is_nan());
        Some(match (self.seen.latest, missing) {
            _ if self.mode == Mode::Off => "The optimizer is switched off for this plant.".to_owned(),
            (None, _) => "No plant state has come yet.".to_owned(),
            (Some((_, time)), _) if now - time >= plant.stale_after() => "The plant's state is stale.".to_owned(),
            _ if self.seen.bad => "The plant's state is not of good quality.".to_owned(),
            (_, Some((name, _))) => format!("{name} has no fresh value."),
            (_, None) => return None,
        })
    }

    fn is_due(&self, plant: &Plant, planner: Option<&Planner>, inputs: &[f64], now: Micros, prompt: Prompt) -> bool {
        let Some(last) = &self.last else { return self.mode != Mode::Off };
        // Well before it expires, so that a gateway's heartbeat never misses a beat.
        let old = now - last.time >= plant.stale_after() / 4;
        let overtaken = last.mode != self.mode || last.planned != planner.is_some();
        match planner {
            None => self.mode != Mode::Off && (old || overtaken || prompt == Prompt::Push),
            // A move is left time to be claimed before other advice replaces it.
            Some(planner) => {
                let expected = plant.accelerated || (prompt == Prompt::Push && !last.outstanding);
                old || overtaken || expected || !last.still_fits(planner, inputs)
            }
        }
    }

    fn plan(
        &mut self,
        planner: &Planner,
        inputs: &[f64],
        accepted: Option<(Path, Vec<f64>)>,
    ) -> (Advice, Option<Path>) {
        let plant = &planner.plant;
        let current = &inputs[..plant.setpoints.len()];
        let mut advice = planner.advise_shifted(Method::Auto, inputs, &self.seen.watch.offsets(plant));
        let reason_for = |verdict| (advice.verdict == verdict).then_some(advice.reason.as_str());
        self.alarm(Alarm::Infeasible, reason_for(Verdict::Infeasible));
        self.alarm(Alarm::Unsupported, reason_for(Verdict::AskOperator));

        let Mode::ClosedLoop(path) = self.mode else {
            let Some((path, wanted)) = accepted else { return (advice, None) };
            let mut setpoints = plant.setpoints.iter().zip(&wanted).zip(&advice.setpoints);
            let same =
                setpoints.all(|((setpoint, wanted), now)| (wanted - now).abs() <= ABOUT_THE_SAME * setpoint.span());
            let remark =
                if same { "Accepted by an operator. " } else { "The accepted advice no longer fits the plant. " };
            advice.reason.insert_str(0, remark);
            return (advice, same.then_some(path));
        };

        // Without the limited outcomes, nobody would see a move go wrong.
        let measured = self.seen.current(plant).split_off(plant.inputs());
        let blind = planner.limits.iter().find(|limit| measured[limit.outcome].is_nan());
        let wait = match blind {
            Some(limit) => {
                Some(format!("{} has no fresh value to check a move by.", plant.outcomes[limit.outcome].name))
            }
            None => self.seen.settling.unchecked.then(|| "The plant is settling after a move.".to_owned()),
        };
        match wait {
            Some(reason) if advice.setpoints != current => {
                advice =
                    Advice { outcomes: planner.model.predict(inputs), ..Advice::stay(Verdict::Hold, current, reason) };
            }
            Some(_) => {}
            None => self.in_charge = true,
        }
        (advice, blind.is_none().then_some(path))
    }
}
