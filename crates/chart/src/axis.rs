//! An axis: its ends, and round values or calendar times to label.

use domain::{
    Micros,
    time::{DAY, HOUR, MINUTE, SECOND, timestamp},
};
use jiff::{Span, civil::DateTime, tz::TimeZone};

use crate::format;

/// The width and height of the space that marks are drawn in.
pub const SIZE: f64 = 1000.0;
const MOST_TICKS: usize = 8;

pub struct Axis {
    pub low: f64,
    pub high: f64,
    pub ticks: Vec<(f64, String)>,
}

/// The lowest and highest finite value, apart even if there is one or none.
pub fn extent(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let finite = values.filter(|value| value.abs() < 1e300);
    match finite.fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value))) {
        (low, high) if low > high || (low, high) == (0.0, 0.0) => (0.0, 1.0),
        (low, high) if high - low <= 1e-12 * high.abs() => (low - 0.05 * low.abs(), high + 0.05 * high.abs()),
        apart => apart,
    }
}

impl Axis {
    /// With `widen`, the ends move out to the next round values.
    pub fn linear((mut low, mut high): (f64, f64), widen: bool) -> Self {
        let rough = (high - low) / 5.5;
        let power = 10_f64.powf(rough.log10().floor());
        let step = [1.0, 2.0, 5.0].into_iter().find(|factor| factor * power >= rough).unwrap_or(10.0) * power;
        if widen {
            (low, high) = ((low / step + 1e-9).floor() * step, (high / step - 1e-9).ceil() * step);
        }
        let first = (low / step - 1e-9).ceil();
        let values = (0..MOST_TICKS).map(|index| (first + index as f64) * step);
        let label = |value: f64| match step {
            1e-6..1e9 => format::fixed(value, (-step.log10() - 1e-9).ceil().max(0.0) as usize),
            _ => format::number(value),
        };
        let ticks = values.filter(|&value| value <= high + 1e-9 * step).map(|value| (value, label(value))).collect();
        Self { low, high, ticks }
    }

    pub fn time((low, high): (f64, f64), zone: &TimeZone) -> Self {
        Self { low, high, ticks: calendar_ticks(low as Micros, high as Micros, zone).unwrap_or_default() }
    }

    /// From 0 at the low end to [`SIZE`] at the high end. Far outside, it stops.
    pub fn place(&self, value: f64) -> f64 {
        (SIZE * (value - self.low) / (self.high - self.low)).clamp(-100.0 * SIZE, 100.0 * SIZE)
    }

    pub fn place_from_top(&self, value: f64) -> f64 {
        SIZE - self.place(value)
    }
}

pub fn percent(place: f64) -> String {
    format!("{:.2}%", 100.0 * place / SIZE)
}

fn calendar_ticks(from: Micros, to: Micros, zone: &TimeZone) -> Option<Vec<(f64, String)>> {
    const MONTH: Micros = 30 * DAY;
    let steps = [(SECOND, &[1, 5, 15, 30][..]), (MINUTE, &[1, 2, 5, 10, 15, 30]), (HOUR, &[1, 2, 3, 6, 12])];
    let steps = steps.into_iter().chain([(DAY, &[1, 2, 4, 7, 14][..]), (MONTH, &[1, 2, 3, 6, 12, 24, 60, 240])]);
    let mut steps = steps.flat_map(|(unit, counts)| counts.iter().map(move |&count| (unit, count)));
    let (unit, count) = steps.find(|(unit, count)| to.saturating_sub(from) / (unit * count) < MOST_TICKS as i64)?;
    let start = zone.to_datetime(timestamp(from));
    let (first, step) = match unit {
        MONTH => (start.first_of_year().start_of_day(), Span::new().months(count)),
        DAY => (start.start_of_day(), Span::new().days(count)),
        _ => (
            start.with().minute(0).second(0).subsec_nanosecond(0).build().ok()?,
            Span::new().microseconds(unit * count),
        ),
    };
    let first = if unit == HOUR { first.start_of_day() } else { first };
    let label = |time: &DateTime| {
        let pattern = match unit {
            MONTH if time.month() == 1 => "%Y",
            MONTH => "%b",
            _ if time.time() == jiff::civil::Time::midnight() || unit == DAY => "%-d %b",
            SECOND => "%H:%M:%S",
            _ => "%H:%M",
        };
        time.strftime(pattern).to_string()
    };
    let times = first.series(step).filter_map(|time| Some((zone.to_timestamp(time).ok()?.as_microsecond(), time)));
    let times = times.skip_while(|(at, _)| *at < from);
    Some(times.take_while(|(at, _)| *at <= to).map(|(at, time)| (at as f64, label(&time))).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: Axis) -> Vec<String> {
        axis.ticks.into_iter().map(|(_, label)| label).collect()
    }

    #[test]
    fn ticks_are_round() {
        assert_eq!(labels(Axis::linear((0.03, 0.97), true)), ["0.0", "0.2", "0.4", "0.6", "0.8", "1.0"]);
        assert_eq!(labels(Axis::linear((-900.0, 2400.0), false)), ["0", "1,000", "2,000"]);
    }

    #[test]
    fn time_is_labelled_on_the_local_clock() {
        let seoul = TimeZone::get("Asia/Seoul").unwrap();
        assert_eq!(labels(Axis::time((0.0, DAY as f64), &seoul)), ["12:00", "18:00", "2 Jan", "06:00"]);
    }
}
