//! Brings a reference and the sensors' rows to the same times.
//!
//! A value of the slower of the two stands for the period that starts at its time, as analysers' averages do.

use std::ops::Range;

use domain::{Micros, time::timestamp};

use crate::{Columns, Error, Series};

/// The share of a period's values that an average needs.
const COMPLETENESS: f64 = 0.75;

/// The usual step between ascending times.
fn period(times: &[Micros]) -> Micros {
    let mut steps: Vec<Micros> = times.windows(2).map(|pair| pair[1] - pair[0]).filter(|&step| step > 0).collect();
    let middle = steps.len().saturating_sub(1) / 2;
    if steps.is_empty() { 0 } else { *steps.select_nth_unstable(middle).1 }
}

fn is_slower(period: Micros, other: Micros) -> bool {
    other > 0 && 2 * period >= 3 * other
}

fn rows_within(times: &[Micros], span: Range<Micros>) -> Range<usize> {
    times.partition_point(|&time| time < span.start)..times.partition_point(|&time| time < span.end)
}

/// The mean of `values`, one every `step`, over the `length` after each of `starts`.
fn averages(times: &[Micros], values: &[f64], step: Micros, starts: &[Micros], length: Micros) -> Vec<f64> {
    let needed = (COMPLETENESS * (length / step) as f64).max(1.0);
    let average = |&start: &Micros| {
        let present = values[rows_within(times, start..start + length)].iter().filter(|value| !value.is_nan());
        let (sum, count) = present.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
        if count >= needed { sum / count } else { f64::NAN }
    };
    starts.iter().map(average).collect()
}

impl Series {
    /// The series at ascending `times`: averaged if it is faster, held if it is slower, and else the nearest value.
    pub fn onto(&self, times: &[Micros]) -> Vec<f64> {
        let (own, other) = (period(&self.time), period(times));
        if is_slower(other, own) {
            return averages(&self.time, &self.values, own, times, other);
        }
        let value = |&time: &Micros| {
            let span =
                if is_slower(own, other) { time - own + 1..time + 1 } else { time - own / 2..time + own / 2 + 1 };
            let nearest = rows_within(&self.time, span).min_by_key(|&row| (self.time[row] - time).abs());
            nearest.map_or(f64::NAN, |row| self.values[row])
        };
        times.iter().map(value).collect()
    }
}

/// `data` with `reference` as a last column, at the slower of their rates.
pub fn join(data: &Columns, reference: &Series) -> Result<Columns, Error> {
    let (step, length) = (period(&data.time), period(&reference.time));
    let mut joined = data.clone();
    if is_slower(length, step) {
        let rows = rows_within(&reference.time, data.time[0] - length + 1..data.time[data.len() - 1] + 1);
        joined.time = reference.time[rows.clone()].to_vec();
        joined.values.iter_mut().for_each(|column| *column = averages(&data.time, column, step, &joined.time, length));
        joined.values.push(reference.values[rows].to_vec());
    } else {
        joined.values.push(reference.onto(&data.time));
    }
    if joined.values.last().is_some_and(|reference| reference.iter().all(|value| value.is_nan())) {
        let span = |times: &[Micros]| match times {
            [] => "nothing".to_owned(),
            [first, ..] => format!("{} to {}", timestamp(*first), timestamp(times[times.len() - 1])),
        };
        let cause = format!(
            "it has no value while the sensors ran: it covers {}, and they cover {}; check --timezone and --date-order",
            span(&reference.time),
            span(&data.time)
        );
        return Err(Error::new("the reference", cause));
    }
    Ok(joined)
}
