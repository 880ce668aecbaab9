//! Tells apart the two passes of the hour that repeats when summer time ends, in a series that may run either way.

use domain::{Micros, time::DAY};

/// A series counts as sorted while no more than one step in so many goes against the rest.
const STEPS_PER_STRAY_STEP: u64 = 5;

/// Follows the times of one series in the file's order, and holds back its rows of a repeated hour until the end.
pub struct RowOrder<T> {
    previous: Option<Micros>,
    steps_forward: u64,
    steps_back: u64,
    /// Each stretch of consecutive rows within a repeated hour.
    stretches: Vec<Vec<Held<T>>>,
    is_in_stretch: bool,
}

struct Held<T> {
    first: Micros,
    second: Micros,
    row: T,
}

impl<T> Default for RowOrder<T> {
    fn default() -> Self {
        Self { previous: None, steps_forward: 0, steps_back: 0, stretches: Vec::new(), is_in_stretch: false }
    }
}

impl<T> RowOrder<T> {
    /// Takes note of a row whose time is certain.
    pub fn pass(&mut self, time: Micros) {
        match self.previous.replace(time) {
            Some(previous) if time > previous => self.steps_forward += 1,
            Some(previous) if time < previous => self.steps_back += 1,
            _ => {}
        }
        self.is_in_stretch = false;
    }

    /// Holds a row whose time is either `first` or `second`.
    pub fn hold(&mut self, first: Micros, second: Micros, row: T) {
        let is_same_night = self.previous.is_some_and(|previous| (first - previous).abs() < DAY);
        if !(self.is_in_stretch && is_same_night) {
            self.pass(first);
            self.stretches.push(Vec::new());
        }
        self.is_in_stretch = true;
        self.stretches.last_mut().expect("a stretch has begun").push(Held { first, second, row });
    }

    /// The held rows in the file's order, each with its time if the order of the rows tells it.
    pub fn settle(self) -> Vec<(Option<Micros>, T)> {
        let stray_steps = self.steps_forward.min(self.steps_back);
        let is_sorted = stray_steps * STEPS_PER_STRAY_STEP <= self.steps_forward + self.steps_back;
        let mut settled = Vec::new();
        for stretch in self.stretches {
            let mut firsts: Vec<_> = stretch.iter().map(|held| held.first).collect();
            let is_newest_first = match self.steps_forward + self.steps_back {
                0 => firsts[0] > firsts[firsts.len() - 1],
                _ => self.steps_back > self.steps_forward,
            };
            if is_newest_first {
                firsts.reverse();
            }
            let first_pass = rows_of_first_pass(&firsts).filter(|_| is_sorted);
            for (index, Held { first, second, row }) in stretch.into_iter().enumerate() {
                let place = if is_newest_first { firsts.len() - 1 - index } else { index };
                settled.push((first_pass.map(|count| if place < count { first } else { second }), row));
            }
        }
        settled
    }
}

/// How many of a stretch's rows, oldest first, come before the clock is set back. `None` if their times do not show it.
fn rows_of_first_pass(times: &[Micros]) -> Option<usize> {
    let steps_back: Vec<_> = (1..times.len()).filter(|&row| times[row] < times[row - 1]).collect();
    let has_repeats = times.windows(2).any(|pair| pair[0] == pair[1]);
    match steps_back[..] {
        [row] => Some(row),
        [] if !has_repeats => Some(times.len()),
        // Hourly rows.
        [] if times.len() == 2 => Some(1),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The times given to the rows from minute 120 to 179, which come twice.
    fn settled(local_minutes: &[Micros]) -> Vec<Option<Micros>> {
        let mut order = RowOrder::default();
        for &minute in local_minutes {
            match minute {
                ..120 => order.pass(minute),
                120..180 => order.hold(minute, minute + 60, ()),
                _ => order.pass(minute + 60),
            }
        }
        order.settle().into_iter().map(|(time, ())| time).collect()
    }

    #[test]
    fn the_passes_are_told_apart_in_either_direction() {
        assert_eq!(settled(&[90, 120, 150, 120, 150, 180]), [120, 150, 180, 210].map(Some));
        assert_eq!(settled(&[180, 150, 120, 150, 120, 90]), [210, 180, 150, 120].map(Some));
        assert_eq!(settled(&[150, 120, 150, 120]), [210, 180, 150, 120].map(Some));
        assert_eq!(settled(&[180, 120, 120, 60]), [180, 120].map(Some));
        assert_eq!(settled(&[90, 120, 150, 180]), [120, 150].map(Some));
    }

    #[test]
    fn rows_whose_order_says_nothing_get_no_time() {
        assert_eq!(settled(&[90, 120, 120, 150, 150, 180]), [None; 4]);
        assert_eq!(settled(&[180, 120, 30, 150, 210, 60, 120, 0, 150, 90]), [None; 4]);
    }
}
