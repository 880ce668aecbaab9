//! The first layer: one level from an array's sensors, which a minority cannot sway however wrong it is.

use serde::{Deserialize, Serialize};

use super::{
    pace::{Pace, TRENDS, Trends},
    record::{Comparison, OUTLIER, Record, swing_rate},
    sensor::{Observing, Repeats, Role, Sensor, Trim, Watch},
};
use crate::{
    Condition, Doubt,
    layout::MAX_SENSORS,
    stats::{biweight, median},
};

/// Sensors differ in speed, so they may differ by this share of a sudden move.
const LAG_TOLERANCE: f64 = 0.25;
/// The typical sensor may lie this many tolerances from the level before the array disagrees.
const DISAGREEMENT: f64 = 4.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Array {
    /// `None` for one that gave nothing to learn from.
    pub sensors: Vec<Option<Sensor>>,
    pub repeats: Repeats,
    /// The median level in training.
    pub usual_level: f64,
    /// The lowest and the highest, once they are known.
    pub seen: Option<[f64; 2]>,
    /// The median noise. No sensor counts for more than one with this much.
    pub usual_noise: f64,
    pub bias_limit: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    pub watches: Vec<Watch>,
    /// Set when a new sensor responds far more than its old neighbours, until a span check.
    pub has_lost_gain: bool,
    /// Set when new sensors had only each other to align to, until a span check.
    pub is_unverified: bool,
    trends: Trends,
    recent_level: Option<f64>,
    scatter: f64,
}

impl State {
    /// Forgets the level's past, which a correction has made meaningless.
    pub fn restart_level(&mut self) {
        (self.trends, self.recent_level, self.scatter) = (Trends::default(), None, 0.0);
    }
}

/// What an array made of one scan.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    pub doubt: Option<Doubt>,
    /// The share of its sensors that the level rests on.
    pub share: f64,
    /// Whether nothing vouches for its level.
    pub is_unproven: bool,
    /// How far its level is above the highest of training, in widths of that range.
    pub excess: f64,
}

fn median_of(values: impl Iterator<Item = f64>) -> f64 {
    let mut room = [0.0; MAX_SENSORS];
    let count = room.iter_mut().zip(values).map(|(slot, value)| *slot = value).count();
    median(&mut room[..count])
}

/// A sensor's part in one scan.
#[derive(Clone, Copy)]
struct Vote {
    role: Role,
    level: f64,
    tolerance: f64,
    weight: f64,
}

impl Array {
    /// The level, its trends, and each sensor's contrast with it.
    pub fn inputs(&self) -> usize {
        1 + TRENDS + self.sensors.len()
    }

    pub fn start(&self) -> State {
        let watches = vec![Watch::default(); self.sensors.len()];
        let trends = Trends::default();
        State { watches, has_lost_gain: false, is_unverified: false, trends, recent_level: None, scatter: 0.0 }
    }

    pub fn step(&self, state: &mut State, observing: &Observing, signals: &[f64], inputs: &mut [f64]) -> Outcome {
        let mut votes = [Vote { role: Role::Absent, level: f64::NAN, tolerance: 1.0, weight: 0.0 }; MAX_SENSORS];
        let votes = &mut votes[..self.sensors.len()];
        for (((sensor, watch), vote), &signal) in
            self.sensors.iter().zip(&mut state.watches).zip(&mut *votes).zip(signals)
        {
            if let Some(sensor) = sensor {
                (vote.role, vote.level) = watch.observe(sensor, observing, signal);
            }
        }
        // The level comes from the most trusted kind of sensor that there is.
        let best = votes.iter().map(|vote| vote.role).min().unwrap_or(Role::Absent);
        let bias_limit = self.bias_limit(state, votes);
        let (level, scatter) = self.agree(state, votes, best, bias_limit, observing.latitude);
        let pace = observing.pace;
        state.trends.write(pace, level, inputs);
        if best != Role::Absent {
            state.scatter += pace.trend_rates[1] * (scatter.min(3.0 * DISAGREEMENT) - state.scatter);
            self.judge(
                state,
                votes,
                pace,
                Comparison { error: 0.0, tolerance: 1.0, scatter: (1.5 * scatter).max(1.0), swing: 0.0, bias_limit },
                level,
            );
        }
        for (((sensor, watch), vote), input) in
            self.sensors.iter().zip(&mut state.watches).zip(&*votes).zip(&mut inputs[1 + TRENDS..])
        {
            match sensor {
                Some(sensor) => {
                    watch.report(vote.role, pace);
                    follow_contrast(sensor, watch, vote, pace, level);
                }
                None => watch.health.update(Condition::NotCalibrated, pace.time),
            }
            *input = watch.contrast;
        }
        self.outcome(state, votes, best, level, scatter)
    }

    /// Sound sensors spread apart with age and in new weather, so a sensor must also stand out from its neighbours.
    fn bias_limit(&self, state: &State, votes: &[Vote]) -> f64 {
        let trusted = state.watches.iter().zip(votes).filter(|(_, vote)| vote.role == Role::Trusted);
        self.bias_limit.max(5.0 * median_of(trusted.map(|(watch, _)| watch.record.bias.abs())))
    }

    /// A mean that starts at the median and gives outliers no weight, and the median distance from it in tolerances.
    fn agree(&self, state: &State, votes: &mut [Vote], best: Role, bias_limit: f64, latitude: f64) -> (f64, f64) {
        let middle = median_of(votes.iter().filter(|vote| vote.role == best).map(|vote| vote.level));
        if best == Role::Absent {
            return (f64::NAN, 0.0);
        }
        let (height, movement) = (middle - self.usual_level, LAG_TOLERANCE * state.trends.movement(middle));
        for ((sensor, watch), vote) in self.sensors.iter().zip(&state.watches).zip(&mut *votes) {
            let Some(sensor) = sensor else { continue };
            let noise = sensor.noise * latitude * watch.trim.gain.max(1.0);
            vote.tolerance = (noise.powi(2) + (sensor.gain_error * height).powi(2) + movement.powi(2)).sqrt();
        }
        let distance = |vote: &Vote| (vote.level - middle).abs() / vote.tolerance;
        let scatter = median_of(votes.iter().filter(|vote| vote.role == best).map(distance));
        let reach = 1.2 * OUTLIER * (1.5 * scatter).max(1.0);
        let (mut sum, mut total) = (0.0, 0.0);
        for ((sensor, watch), vote) in self.sensors.iter().zip(&state.watches).zip(votes) {
            let Some(sensor) = sensor.as_ref().filter(|_| vote.role == best) else { continue };
            vote.weight = biweight(distance(vote) / reach) * watch.record.trust(bias_limit);
            let weight = vote.weight / sensor.noise.max(self.usual_noise).powi(2);
            (sum, total) = (sum + weight * vote.level, total + weight);
        }
        (if total > 0.0 { sum / total } else { middle }, scatter)
    }

    /// Holds each sensor against the level, where there are enough others to outvote it.
    fn judge(&self, state: &mut State, votes: &mut [Vote], pace: &Pace, common: Comparison, level: f64) {
        let count = |role| votes.iter().filter(|vote| vote.role == role).count();
        let (trusted, is_leaderless) = (count(Role::Trusted), votes.iter().all(|vote| vote.role >= Role::Aligning));
        state.is_unverified |= is_leaderless && count(Role::Aligning) > 0;
        let recent_level = state.recent_level.get_or_insert(level);
        let swing = level - *recent_level;
        *recent_level += swing_rate(pace) * swing;

        for (index, vote) in votes.iter_mut().enumerate() {
            let (watch, error) = (&mut state.watches[index], vote.level - level);
            let is_far = error.abs() > 3.0 * vote.tolerance * common.scatter;
            let comparison = Comparison { error, tolerance: vote.tolerance, swing, ..common };
            match vote.role {
                Role::Still | Role::Suspect if trusted > 0 && is_far && watch.is_still(&self.repeats) => {
                    (watch.is_stuck, vote.role) = (true, Role::Stuck);
                }
                // A saturated sensor reads less than its neighbours, never more.
                Role::Pinned if trusted > 0 && is_far && error > 0.0 => {
                    (watch.is_stuck, vote.role) = (true, Role::Stuck)
                }
                // It had lost only its frames, or is warm already.
                Role::Warming if trusted > 0 && !is_far => {
                    watch.end_warm_up();
                    vote.role = Role::Still;
                }
                Role::Trusted if trusted >= 3 => watch.record.update(pace, comparison),
                Role::Suspect if trusted >= 1 => watch.record.update(pace, comparison),
                Role::Aligning if trusted > 0 || is_leaderless => self.align(state, index, level, vote.level),
                _ => {}
            }
        }
    }

    /// Gathers a new sensor's levels beside the array's until they fix a line, and then trims it onto that line.
    fn align(&self, state: &mut State, index: usize, level: f64, own_level: f64) {
        const SCANS: f64 = 120.0;
        let (Some(sensor), Some(pairs)) = (&self.sensors[index], &mut state.watches[index].aligning) else { return };
        pairs.add(level, own_level);
        let (pairs, slope) = (*pairs, pairs.slope());
        let is_settled = pairs.spread_x() > (5.0 * self.usual_noise).min(0.5) && pairs.correlation() > 0.8;
        if pairs.count < SCANS || !is_settled {
            return;
        }
        // It is held against the usual new sensor, and what checks have already made up for is no news.
        let gains = || self.sensors.iter().flatten().map(|sensor| sensor.gain.abs());
        let usual_gain = median_of(gains());
        let aligned = state.watches.iter().filter(|watch| watch.aligning.is_none());
        let made_up = median_of(aligned.map(|watch| watch.trim.gain)).max(1.0);
        let strongest = (1.15 * gains().fold(0.0, f64::max) / usual_gain).max(1.35);
        if slope * sensor.gain.abs() / usual_gain / made_up > strongest && !state.is_unverified {
            state.has_lost_gain = true;
        } else {
            let watch = &mut state.watches[index];
            watch.trim =
                Trim { gain: watch.trim.gain / slope, offset: (watch.trim.offset - pairs.intercept()) / slope };
            (watch.aligning, watch.record) = (None, Record::default());
        }
    }

    fn outcome(&self, state: &State, votes: &[Vote], best: Role, level: f64, scatter: f64) -> Outcome {
        let count = |role| votes.iter().filter(|vote| vote.role == role).count();
        let (usable, pinned) = (self.sensors.iter().flatten().count(), count(Role::Pinned));
        let working = if best <= Role::Still { count(Role::Trusted) + count(Role::Still) } else { count(best) };
        let disagrees = best == Role::Suspect || state.scatter > DISAGREEMENT || scatter > 2.0 * DISAGREEMENT;
        // Rules that were learnt in nearly clean air may hardly answer to gas, so their value cannot be what shows it.
        let height = self.seen.map_or(0.0, |[low, high]| (level - low) / (high - low));
        let doubt = Doubt::first([
            (height > 2.0, Doubt::AboveRange),
            (height < -3.0, Doubt::BelowRange),
            (best == Role::Absent, Doubt::NoSensors),
            (best == Role::Stuck, Doubt::Frozen),
            (pinned > 0 && pinned >= working, Doubt::Saturated),
            (state.has_lost_gain, Doubt::LostGain),
            (best == Role::Warming, Doubt::WarmingUp),
            (2 * working < usable || (working < 2 && usable >= 2), Doubt::TooFewSensors),
            (disagrees, Doubt::SensorsDisagree),
            (state.is_unverified, Doubt::Unverified),
        ]);
        Outcome {
            doubt,
            share: working.max(1) as f64 / usable.max(1) as f64,
            excess: (height - 1.0).max(0.0),
            is_unproven: disagrees || state.has_lost_gain || state.is_unverified,
        }
    }
}

/// Sound sensors differ in what else they respond to, which the rules can use. A doubtful one's contrast fades to zero.
fn follow_contrast(sensor: &Sensor, watch: &mut Watch, vote: &Vote, pace: &Pace, level: f64) {
    let reach = 3.0 * sensor.noise;
    let (target, rate) = match vote.role {
        Role::Trusted if vote.weight > 0.0 => ((vote.level - level).clamp(-reach, reach), pace.trend_rates[1]),
        Role::Trusted | Role::Still | Role::Absent => (0.0, pace.trend_rates[3]),
        _ => (0.0, pace.trend_rates[1]),
    };
    watch.contrast += rate * (target - watch.contrast);
}
