//! Time as the smoothing sees it, so that a model keeps its meaning at any scan rate.

use domain::Micros;
use serde::{Deserialize, Serialize};

/// The time constants over which trends are taken, in scan periods of the training data.
pub const TREND_SCANS: [f64; 5] = [1.0, 4.0, 16.0, 64.0, 256.0];
pub const TRENDS: usize = TREND_SCANS.len();

/// One scan's place in time.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub time: Micros,
    pub elapsed: Micros,
    /// The step before this one, which tells a silence from a slow scan rate.
    pub usual: Micros,
    /// Whether the clock went back, which leaves the past without meaning.
    pub restarted: bool,
    pub trend_rates: [f64; TRENDS],
}

impl Pace {
    /// The weight of this scan in an average that remembers `scans` scans, and at least `duration`.
    pub fn rate(&self, scans: f64, duration: Micros) -> f64 {
        (self.elapsed as f64 / duration as f64).min(1.0 / scans)
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Clock {
    /// The last scan's time, and the step that led to it.
    last: Option<(Micros, Micros)>,
}

impl Clock {
    pub fn tick(&mut self, time: Micros, period: Micros) -> Pace {
        let (last, usual) = self.last.unwrap_or((time, period));
        let elapsed = if time > last { time.saturating_sub(last) } else { usual };
        self.last = Some((time, elapsed));
        let scans = elapsed as f64 / period as f64;
        // With this rate a steady ramp has the same trend however often it is sampled.
        let trend_rates = TREND_SCANS.map(|constant| scans / (scans + constant));
        Pace { time, elapsed, usual, restarted: time < last, trend_rates }
    }
}

/// How far a signal stands above its own averages. With these the rules can undo a lag or smooth out noise.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Trends {
    averages: Option<[f64; TRENDS]>,
}

impl Trends {
    /// Writes the value and then its trends. A missing value starts them afresh.
    pub fn write(&mut self, pace: &Pace, value: f64, out: &mut [f64]) {
        if value.is_nan() {
            self.averages = None;
            return out[..=TRENDS].fill(f64::NAN);
        }
        let before = self.averages.filter(|_| !pace.restarted).unwrap_or([value; TRENDS]);
        let averages = std::array::from_fn(|scale| before[scale] + pace.trend_rates[scale] * (value - before[scale]));
        self.averages = Some(averages);
        out[0] = value;
        out[1..].iter_mut().zip(averages).for_each(|(trend, average)| *trend = value - average);
    }

    /// How fast the signal is moving, were `value` to come next.
    pub fn movement(&self, value: f64) -> f64 {
        self.averages.map_or(0.0, |averages| value - averages[0])
    }
}
