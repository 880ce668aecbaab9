use domain::{
    Micros, OperatingState,
    time::{HOUR, MINUTE},
};

use crate::{Average, Counted, HourTally, Sample, Span, Terms};

/// A limit of 50 ppm, and 10,000 Nm³/h of air with toluene.
pub const TERMS: Terms =
    Terms { limit: Some(50.0), kg_per_unit_hour: Some(92.14 / 22.414 / 100.0), least_availability: 75.0 };

pub fn at(time: &str) -> Micros {
    time.parse::<jiff::Timestamp>().unwrap().as_microsecond()
}

pub fn running(time: Micros, value: f64) -> Sample {
    Sample { time, value: Some(value), state: OperatingState::Running, ..Sample::default() }
}

/// A reading for each letter: a digit runs at ten times that value, `^` at 90 or more and `x` with a bad reading;
/// `?` is 10 in an unknown state; `-` is idle, `s` start-up, `m` maintenance and `c` a check while the plant runs,
/// all at 90; `.` is silence.
pub fn samples(start: Micros, step: Micros, letters: &str) -> impl Iterator<Item = Sample> {
    letters.chars().filter(|letter| *letter != ' ').zip(0..).filter_map(move |(letter, index)| {
        let high = running(start + index * step, 90.0);
        Some(match letter {
            '.' => return None,
            '^' => Sample { uncertain: true, at_least: true, ..high },
            'x' => Sample { value: None, ..high },
            '?' => Sample { state: OperatingState::Unknown, value: Some(10.0), ..high },
            '-' => Sample { state: OperatingState::Idle, ..high },
            's' => Sample { state: OperatingState::StartUp, ..high },
            'm' => Sample { state: OperatingState::Maintenance, ..high },
            'c' => Sample { state: OperatingState::Maintenance, is_check: true, ..high },
            digit => running(high.time, 10.0 * f64::from(digit.to_digit(10).unwrap())),
        })
    })
}

/// An hour from twelve of [`samples`]' letters.
pub fn hour_of(letters: &str) -> Average {
    let (span, mut tally) = (Span { start: 0, end: HOUR }, HourTally::default());
    samples(0, 5 * MINUTE, letters).for_each(|sample| tally.add(span, &sample));
    tally.average(span, &TERMS)
}
