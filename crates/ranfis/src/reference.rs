//! Lays an analyser's own log beside the scans, whatever its period and its clock.

use std::fmt;

use domain::{
    Micros,
    time::{DAY, HOUR, timestamp},
};
use jiff::SignedDuration;

use crate::{
    Error, Recording,
    auto::rough_consensus,
    recording::{Target, usual_step},
    stats::Pairs,
};

/// Far enough for a clock that is set to any other zone.
pub const LARGEST_OFFSET: Micros = 14 * HOUR + HOUR / 2;
const COARSE_WINDOWS: Micros = 600;
const MAX_WINDOWS: usize = 20_000;
/// Another offset must fit better by this many standard errors.
const EVIDENCE: f64 = 4.0;

/// How a reference was laid beside the scans.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alignment {
    /// Added to the reference's times. It takes in the clock's error and the lag of the sampling line.
    pub offset: Micros,
    /// The reference's usual step.
    pub period: Micros,
}

impl fmt::Display for Alignment {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [period, offset] = [self.period, self.offset.abs()].map(SignedDuration::from_micros);
        write!(out, "the reference has a value every {period:#}")?;
        match self.offset {
            0 => write!(out, ", and its times were taken as they are"),
            ..0 => write!(out, ", and its times were moved {offset:#} earlier"),
            _ => write!(out, ", and its times were moved {offset:#} later"),
        }
    }
}

/// A series whose mean over any stretch of time is quick to find.
struct Series {
    times: Vec<Micros>,
    running_sums: Vec<f64>,
}

impl Series {
    fn new(samples: impl Iterator<Item = (Micros, f64)>) -> Self {
        let mut series = Self { times: Vec::new(), running_sums: vec![0.0] };
        for (time, value) in samples.filter(|sample| sample.1.is_finite()) {
            series.running_sums.push(series.running_sums[series.times.len()] + value);
            series.times.push(time);
        }
        series
    }

    /// The change in the mean from each window to the next. Changes show timing, where levels would match any day's.
    fn changes(&self, windows: &[Micros], width: Micros, shift: Micros) -> impl Iterator<Item = f64> {
        windows.iter().map(move |start| {
            let [a, b, c] =
                [0, width, 2 * width].map(|by| self.times.partition_point(|&time| time < start + shift + by));
            let mean = |from: usize, to: usize| (self.running_sums[to] - self.running_sums[from]) / (to - from) as f64;
            mean(b, c) - mean(a, b)
        })
    }
}

/// Searches from coarse to fine, and at each scale keeps the offset that it has unless another is clearly better.
fn find_offset(reference: &Series, period: Micros, arrays: &[Series], scan_period: Micros) -> Micros {
    let covered = reference.times.len() as Micros * period;
    let whole_scans = |duration: Micros| (duration / scan_period).max(1) * scan_period;
    let finest = whole_scans(period / 60);
    let mut step = whole_scans((covered / COARSE_WINDOWS / 2).max(period / 4).max(LARGEST_OFFSET / 4000));
    let (mut offset, mut reach) = (0, LARGEST_OFFSET);
    loop {
        let width = (2 * step).max(scan_period).div_euclid(period).max(1) * period;
        let stride = ((width / period) as usize).max(reference.times.len() / MAX_WINDOWS);
        let windows: Vec<_> = reference.times.iter().copied().step_by(stride).collect();
        let wanted: Vec<_> = reference.changes(&windows, width, 0).collect();
        // Fisher's transform of the correlation, in standard errors.
        let fit = |offset: Micros| {
            let score = |array: &Series| {
                let pairs: Pairs = array.changes(&windows, width, offset).zip(wanted.iter().copied()).collect();
                pairs.correlation().abs().min(0.999_999).atanh() * (pairs.count - 10.0).max(0.0).sqrt()
            };
            arrays.iter().map(score).fold(0.0, f64::max)
        };
        let candidates = (-(reach / step)..=reach / step).map(|steps| offset + steps * step);
        let best = candidates.map(|candidate| (fit(candidate), candidate)).max_by(|a, b| a.0.total_cmp(&b.0));
        // Once the clock is known to be off, the present offset has no claim over its neighbours.
        let needed = if offset == 0 { EVIDENCE } else { 0.0 };
        offset = best.filter(|best| best.0 > fit(offset) + needed).map_or(offset, |best| best.1);
        if step <= finest {
            return offset;
        }
        (reach, step) = (2 * step, whole_scans(step / 4).max(finest));
    }
}

impl Recording {
    /// Takes the reference from an analyser's own log, at the given offset or at the one that fits best.
    ///
    /// A slower reference is read as averages that begin at their times; a faster one is averaged around each scan.
    pub fn align(&mut self, reference: &[(Micros, f64)], offset: Option<Micros>) -> Result<Alignment, Error> {
        let mut samples: Vec<_> = reference.iter().copied().filter(|sample| sample.1.is_finite()).collect();
        samples.sort_by_key(|sample| sample.0);
        let (Some(first), Some(last)) = (samples.first(), samples.last()) else {
            return Err(Error::NoReference);
        };
        if offset.is_some_and(|offset| offset.unsigned_abs() > 36_525 * DAY as u64) {
            return Err(Error::Setting("the reference's offset must be less than a century".to_owned()));
        }
        let series = Series::new(samples.iter().copied());
        let (period, scan_period) = (usual_step(series.times.iter().copied()), self.period());
        let offset = offset.unwrap_or_else(|| {
            let array = |span| Series::new(self.times.iter().copied().zip(rough_consensus(self, span)));
            find_offset(&series, period, &self.layout().spans().map(array).collect::<Vec<_>>(), scan_period)
        });

        let is_slower = 2 * period > 3 * scan_period;
        let row_at = |time: Micros| self.times.partition_point(|&scan| scan < time);
        let mut targets: Vec<(Target, f64)> = Vec::new();
        for &(time, value) in &samples {
            let start = time + offset - scan_period / 2;
            let rows = row_at(start)..row_at(start + if is_slower { period } else { scan_period });
            let is_covered = !rows.is_empty() && 4 * rows.len() as Micros >= 3 * (period / scan_period);
            match targets.last_mut() {
                _ if !is_covered => {}
                Some((target, count)) if rows.end <= target.rows.end => {
                    *count += 1.0;
                    target.value += (value - target.value) / *count;
                }
                previous => {
                    let start = previous.map_or(rows.start, |(target, _)| rows.start.max(target.rows.end));
                    targets.push((Target { rows: start..rows.end, value }, 1.0));
                }
            }
        }
        if targets.is_empty() {
            let span = |from: Micros, to: Micros| format!("{} to {}", timestamp(from), timestamp(to));
            let scans = self.times.first().zip(self.times.last());
            let sensors = scans.map_or("no time".to_owned(), |(&from, &to)| span(from, to));
            return Err(Error::NoOverlap { reference: span(first.0, last.0), sensors });
        }
        self.targets = targets.into_iter().map(|(target, _)| target).collect();
        Ok(Alignment { offset, period })
    }
}
