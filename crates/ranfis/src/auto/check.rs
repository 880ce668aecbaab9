//! Zero and span checks, and new modules: the corrections that a model takes in service.
//!
//! Sensors that are poisoned together still agree, so only a known gas can show it. The rules say what level that gas
//! should give, and each sensor is trimmed onto it. That happens before the rules, so their curve still holds.

use std::fmt;

use domain::{Micros, time::HOUR};
use serde::{Deserialize, Serialize};

use super::{
    Model, State,
    record::Record,
    sensor::{Trim, Watch},
};
use crate::{
    Conditions, Error,
    stats::{Pairs, median},
};

/// A zero this soon after a span belongs to the same visit, and leaves the span's reading where it is.
const SAME_VISIT: Micros = 6 * HOUR;
/// A sensor that would need more than this factor either way did not get the gas, or is past saving.
const LARGEST_TRIM: f64 = 5.0;
const NO_RESPONSE: &str = "did not respond as it should to this gas: check the gas, its flow and the times";

/// What the sensors read while a known gas flowed.
#[derive(Clone, Debug)]
pub struct Check {
    pub time: Micros,
    /// Zero for a zero check.
    pub concentration: f64,
    /// Each channel's steady value, in the layout's order.
    pub values: Vec<f64>,
}

impl Check {
    /// From the scans, `width` values each, that were taken while the gas flowed until `time`. The first half of them
    /// is left for the sensors to settle.
    pub fn of_scans(time: Micros, concentration: f64, width: usize, scans: &[f64]) -> Result<Self, Error> {
        if scans.is_empty() {
            return Err(Error::Check("there are no scans from the time of the check".to_owned()));
        }
        let settled = &scans[scans.len() / width / 2 * width..];
        let steady = |channel| median_present(&settled[channel..].iter().copied().step_by(width).collect::<Vec<_>>());
        Ok(Self { time, concentration, values: (0..width).map(steady).collect() })
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct CheckOutcome {
    /// What the model read of the gas, before and after the correction.
    pub before: f64,
    pub after: f64,
    /// The weakest array's response as a share of its response in training. Only a span check shows it.
    pub gain: Option<f64>,
}

impl fmt::Display for CheckOutcome {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "read {}, and now reads {}", chart::number(self.before), chart::number(self.after))?;
        self.gain.map_or(Ok(()), |gain| write!(out, "; the sensors have {:.0}% of their gain", 100.0 * gain))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Span {
    time: Micros,
    /// The level that each array was set to.
    levels: Vec<f64>,
}

impl Model {
    pub fn replace(&self, state: &mut State, sensor: usize) {
        if let Some(watch) = state.front.arrays.iter_mut().flat_map(|array| &mut array.watches).nth(sensor) {
            *watch = Watch::default();
            watch.aligning = Some(Pairs::default());
        }
    }

    /// What one array alone reads at a steady level.
    fn steady_value(&self, array: usize, ambient: &[f64], level: f64) -> f64 {
        let mut inputs = ambient.to_vec();
        inputs.resize(self.front.inputs(), 0.0);
        inputs[self.front.inputs_of(array).start] = level;
        self.alone[array].anfis.predict(&inputs, &mut Vec::new())
    }

    /// The level at which it reads `concentration`: the crossing nearest to the usual level.
    fn steady_level(&self, array: usize, ambient: &[f64], concentration: f64) -> Option<f64> {
        let is_below = |level| self.steady_value(array, ambient, level) < concentration;
        let start = self.front.arrays[array].usual_level;
        let direction = if is_below(start) { 0.1 } else { -0.1 };
        let mut far =
            (1..2000).map(|step| start + direction * f64::from(step)).find(|&far| is_below(far) != is_below(start))?;
        let mut near = far - direction;
        for _ in 0..50 {
            let middle = (near + far) / 2.0;
            *(if is_below(middle) == is_below(start) { &mut near } else { &mut far }) = middle;
        }
        Some(near)
    }

    /// Each sensor's level under the present trims. NaN for one that has none.
    fn levels(&self, state: &State, array: usize, ambient: &[f64], check: &Check) -> Vec<f64> {
        let sensors = self.front.arrays[array].sensors.iter().zip(&state.front.arrays[array].watches);
        let levels = sensors.zip(&check.values[self.front.channels_of(array)]).map(|((sensor, watch), &signal)| {
            sensor.as_ref().map_or(f64::NAN, |sensor| watch.trim.apply(sensor.level(signal, ambient)))
        });
        levels.collect()
    }

    fn reading(&self, conditions: &Conditions, state: &State, ambient: &[f64], check: &Check) -> f64 {
        let (mut sum, mut total) = (0.0, 0.0);
        for (array, head) in self.alone.iter().enumerate() {
            let level = median_present(&self.levels(state, array, ambient, check));
            let weight = head.interval.held_out(conditions, check.concentration, 0.0).powi(-2);
            (sum, total) = (sum + weight * self.steady_value(array, ambient, level), total + weight);
        }
        sum / total
    }

    pub fn check(&self, conditions: &Conditions, state: &mut State, check: &Check) -> Result<CheckOutcome, Error> {
        let [low, high] = conditions.range;
        let gas = check.concentration;
        // Beyond these the rules' own error would be taken for drift.
        if gas == 0.0 && low > 0.2 * high {
            return Err(Error::Check(format!(
                "the model saw nothing below {low:.3}, so it cannot tell what zero reads"
            )));
        }
        if gas != 0.0 && !(0.2 * high..=1.5 * high).contains(&gas) {
            let (least, most) = (0.2 * high, 1.5 * high);
            return Err(Error::Check(format!(
                "a span gas for this model must be from {least:.3} to {most:.3}, not {gas}"
            )));
        }
        let mut ambient = vec![0.0; self.front.ambients.inputs()];
        self.front
            .ambients
            .write_steady(&check.values[check.values.len() - self.front.ambients.count()..], &mut ambient);

        let mut corrected = state.clone();
        let arrays = 0..self.alone.len();
        let levels = arrays.map(|array| self.trim(conditions, &mut corrected, array, &ambient, check));
        let levels = levels.collect::<Result<Vec<_>, _>>()?;
        let gain_of = |array: &super::array::State| {
            1.0 / median_present(&array.watches.iter().map(|watch| watch.trim.gain).collect::<Vec<_>>())
        };
        let gain = (gas != 0.0).then(|| corrected.front.arrays.iter().map(gain_of).fold(f64::INFINITY, f64::min));
        if gas != 0.0 {
            corrected.last_span = Some(Span { time: check.time, levels });
            corrected.confirm(check.time);
        }
        corrected.discord = 0.0;
        let [before, after] = [&*state, &corrected].map(|state| self.reading(conditions, state, &ambient, check));
        *state = corrected;
        Ok(CheckOutcome { before, after, gain })
    }

    /// Trims one array's sensors, and returns the level that they now give for the gas.
    fn trim(
        &self,
        conditions: &Conditions,
        state: &mut State,
        array: usize,
        ambient: &[f64],
        check: &Check,
    ) -> Result<f64, Error> {
        let refuse = |problem: &str| Error::Check(format!("array {} of the model {problem}", array + 1));
        let level_of = |gas| self.steady_level(array, ambient, gas).ok_or_else(|| refuse("never reads this gas"));
        let (levels, gas) = (self.levels(state, array, ambient, check), check.concentration);
        let observed = median_present(&levels);
        if observed.is_nan() {
            return Err(refuse("had no signal during the check"));
        }
        // A difference within the model's own error is no evidence of drift.
        let allowance = self.alone[array].interval.held_out(conditions, gas, 0.0);
        let error = (self.steady_value(array, ambient, observed) - gas).abs();
        if gas == 0.0 && error > conditions.range[1] / 2.0 {
            return Err(refuse(NO_RESPONSE));
        }
        let target = if error <= allowance { observed } else { level_of(gas)? };
        let pivot = match &state.last_span {
            _ if gas != 0.0 => Some(level_of(0.0)?),
            Some(span) if check.time.abs_diff(span.time) < SAME_VISIT as u64 => Some(span.levels[array]),
            _ => None,
        };

        let (array, mut trimmed) = (&mut state.front.arrays[array], 0);
        for (watch, &level) in array.watches.iter_mut().zip(&levels).filter(|(watch, _)| !watch.is_stuck) {
            let factor = pivot.map_or(1.0, |pivot| (target - pivot) / (level - pivot));
            let gain = factor * watch.trim.gain;
            if level.is_finite() && (1.0 / LARGEST_TRIM..=LARGEST_TRIM).contains(&gain) {
                watch.trim = Trim { gain, offset: factor * (watch.trim.offset - level) + target };
                watch.aligning = if gas == 0.0 { watch.aligning.map(|_| Pairs::default()) } else { None };
                watch.record = if gas == 0.0 { watch.record } else { Record::default() };
                trimmed += 1;
            }
        }
        if 2 * trimmed <= levels.iter().filter(|level| level.is_finite()).count() {
            return Err(refuse(NO_RESPONSE));
        }
        array.restart_level();

        Ok(target)
    }
}

fn median_present(values: &[f64]) -> f64 {
    median(&mut values.iter().copied().filter(|value| value.is_finite()).collect::<Vec<_>>())
}
