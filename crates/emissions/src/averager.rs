//! Sorts a point's readings into minutes, hours and days.

use std::collections::{BTreeMap, BTreeSet};

use domain::{
    Micros,
    site::Period,
    time::{MINUTE, SECOND},
};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::{HourTally, Sample, Span, Status, Tally};

/// A period that no later reading has ended is given up this long after its end, if readings have stopped.
const GRACE: Micros = 2 * MINUTE;
const STOPPED: Micros = 5 * SECOND;

/// What is to be added to the stored tallies. A period that is stored already gets a new revision.
#[derive(Debug, Default)]
pub struct Additions {
    pub minutes: BTreeMap<Span, Tally>,
    pub hours: BTreeMap<Span, HourTally>,
    /// Days to work out, or work out again, from their stored hours.
    pub days: BTreeSet<Span>,
}

impl Additions {
    pub fn merge(&mut self, other: Self) {
        other.minutes.iter().for_each(|(span, tally)| self.minutes.entry(*span).or_default().merge(tally));
        other.hours.iter().for_each(|(span, tally)| self.hours.entry(*span).or_default().merge(tally));
        self.days.extend(other.days);
    }

    /// How many periods there are to store.
    pub fn len(&self) -> usize {
        self.minutes.len() + self.hours.len() + self.days.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

/// The whole tallies of the periods that have just ended, for judging against limits.
#[derive(Debug, Default)]
pub struct Ended {
    pub minute: Option<(Span, Tally)>,
    pub hour: Option<(Span, HourTally)>,
    pub day: Option<Span>,
}

trait Merge: Clone + Default + PartialEq {
    fn merge(&mut self, other: &Self);
}

impl Merge for Tally {
    fn merge(&mut self, other: &Self) {
        Tally::merge(self, other);
    }
}

impl Merge for HourTally {
    fn merge(&mut self, other: &Self) {
        HourTally::merge(self, other);
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Open<T> {
    span: Span,
    fresh: T,
    /// What was handed over while the period was still the latest.
    handed_over: Option<Box<T>>,
}

impl<T: Merge> Open<T> {
    fn whole(&self) -> T {
        let mut whole = self.fresh.clone();
        self.handed_over.iter().for_each(|earlier| whole.merge(earlier));
        whole
    }

    /// Returns the whole tally, if any of it was fresh.
    fn hand_over(&mut self, additions: &mut BTreeMap<Span, T>) -> Option<(Span, T)> {
        (self.fresh != T::default()).then(|| {
            let whole = self.whole();
            additions.entry(self.span).or_default().merge(&std::mem::take(&mut self.fresh));
            self.handed_over = Some(Box::new(whole.clone()));
            (self.span, whole)
        })
    }

    fn replace(&mut self, span: Span, additions: &mut BTreeMap<Span, T>) -> Option<(Span, T)> {
        self.hand_over(additions);
        let ended = std::mem::replace(self, Self { span, ..Self::default() });
        ended.handed_over.map(|whole| (ended.span, *whole))
    }
}

/// The latest minute, hour and day of one point.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Averager {
    minute: Open<Tally>,
    hour: Open<HourTally>,
    day: Span,
    day_changed: bool,
    last_fed: Micros,
}

impl Averager {
    /// Counts a reading that arrives at `now`. One that begins a later minute ends the periods before it.
    pub fn add(&mut self, sample: &Sample, zone: &TimeZone, now: Micros, additions: &mut Additions) -> Option<Ended> {
        self.last_fed = now;
        let mut ended = None;
        if !self.minute.span.contains(sample.time) {
            // A clock that ran ahead and came back must not make all that follows late.
            let ran_ahead = self.minute.span.start > now.saturating_add(GRACE);
            let forward = sample.time >= self.minute.span.end;
            if !forward && !ran_ahead {
                self.add_late(sample, zone, additions);
                return None;
            }
            ended = Some(self.move_to(sample.time, zone, additions)).filter(|_| forward);
        }
        self.minute.fresh.add(sample);
        self.hour.fresh.add(self.hour.span, sample);
        self.day_changed = true;
        ended
    }

    /// Hands over the periods that are well past although no later reading has come. Only a valid hour counts as
    /// ended: the rest of any other is probably waiting in the gateway.
    pub fn give_up_waiting(&mut self, now: Micros, additions: &mut Additions) -> Ended {
        let over = |span: Span| now - self.last_fed >= STOPPED && now >= span.end + GRACE;
        let mut ended = Ended::default();
        if over(self.minute.span) {
            self.minute.hand_over(&mut additions.minutes);
        }
        if over(self.hour.span) {
            ended.hour =
                self.hour.hand_over(&mut additions.hours).filter(|(span, hour)| hour.status(*span) == Status::Valid);
        }
        if over(self.day) && std::mem::take(&mut self.day_changed) {
            additions.days.insert(self.day);
        }
        ended
    }

    /// The point's unit has become `factor` times smaller.
    pub fn scale(&mut self, factor: f64) {
        self.minute.fresh.scale(factor);
        self.hour.fresh.scale(factor);
        if let Some(minute) = &mut self.minute.handed_over {
            minute.scale(factor);
        }
        if let Some(hour) = &mut self.hour.handed_over {
            hour.scale(factor);
        }
    }

    /// The hour so far.
    pub(crate) fn hour(&self) -> (Span, HourTally) {
        (self.hour.span, self.hour.whole())
    }

    pub(crate) fn day(&self) -> Span {
        self.day
    }

    fn move_to(&mut self, time: Micros, zone: &TimeZone, additions: &mut Additions) -> Ended {
        let minute = self.minute.replace(Span::of(Period::Minute, time, zone), &mut additions.minutes);
        let mut ended = Ended { minute, ..Ended::default() };
        if !self.hour.span.contains(time) {
            ended.hour = self.hour.replace(Span::of(Period::Hour, time, zone), &mut additions.hours);
            if !self.day.contains(time) {
                let day = std::mem::replace(&mut self.day, Span::of(Period::Day, time, zone));
                additions.days.extend(self.day_changed.then_some(day));
                ended.day = Some(day);
            }
        }
        ended
    }

    fn add_late(&mut self, sample: &Sample, zone: &TimeZone, additions: &mut Additions) {
        additions.minutes.entry(Span::of(Period::Minute, sample.time, zone)).or_default().add(sample);
        if self.hour.span.contains(sample.time) {
            self.hour.fresh.add(self.hour.span, sample);
        } else {
            let hour = Span::of(Period::Hour, sample.time, zone);
            additions.hours.entry(hour).or_default().add(hour, sample);
        }
        if self.day.contains(sample.time) {
            self.day_changed = true;
        } else {
            additions.days.insert(Span::of(Period::Day, sample.time, zone));
        }
    }
}

#[cfg(test)]
mod tests {
    use domain::time::{DAY, HOUR};
    use rand::{RngExt, SeedableRng, seq::SliceRandom};

    use super::*;
    use crate::{
        Average, Hours,
        testing::{TERMS, at, running},
    };

    /// All that is handed over when `samples` arrive at `now`, with a checkpoint and a pause after every `batch`.
    fn added(samples: &[Sample], zone: &TimeZone, batch: usize) -> Additions {
        let (mut averager, mut additions) = (Averager::default(), Additions::default());
        let now = at("2027-01-01T00:00Z");
        for samples in samples.chunks(batch) {
            samples.iter().for_each(|sample| _ = averager.add(sample, zone, now, &mut additions));
            averager = postcard::from_bytes(&postcard::to_stdvec(&averager).unwrap()).unwrap();
            averager.give_up_waiting(now + MINUTE, &mut additions);
        }
        additions
    }

    #[test]
    fn both_summer_time_changes_give_whole_valid_days() {
        let berlin = TimeZone::get("Europe/Berlin").unwrap();
        // Each hour's value is its number in the day, from 1, so the day's mean is (hours + 1) / 2.
        for (midnight, length, mean) in [("2026-03-28T23:00Z", 23, 12.0), ("2026-10-24T22:00Z", 25, 13.0)] {
            let value = |minute: i64| (minute / 60 + 1) as f64;
            let samples: Vec<_> = (0..length * 60).map(|m| running(at(midnight) + m * MINUTE, value(m))).collect();
            let additions = added(&samples, &berlin, usize::MAX);
            let day = Span { start: at(midnight), end: at(midnight) + length * HOUR };
            assert_eq!(additions.days, BTreeSet::from([day]));
            let stored: Vec<_> = additions.hours.iter().map(|(span, t)| Average::of_hour(*span, t, &TERMS)).collect();
            let hours = Hours::count(&stored, day, &berlin);
            assert_eq!((hours.with(Status::Valid), hours.availability()), (length as u32, Some(100.0)));
            assert_eq!(Average::of_hours(day, &stored, &hours, &TERMS).mean, Some(mean));
        }
    }

    #[test]
    fn neither_order_nor_pauses_change_a_bit() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let start = at("2026-10-24T20:00Z");
        let mut samples: Vec<_> = (0..3000).map(|i| running(start + i * 37 * SECOND, random.random())).collect();
        let zone = TimeZone::get("Europe/Berlin").unwrap();
        let in_order = added(&samples, &zone, usize::MAX);
        for batch in [1, 7, 500] {
            let again = added(&samples, &zone, batch);
            assert!(again.minutes == in_order.minutes && again.hours == in_order.hours && again.days == in_order.days);
            samples.shuffle(&mut random);
        }
    }

    #[test]
    fn an_hour_cut_by_an_outage_is_stored_then_completed_and_judged_whole() {
        let (mut averager, mut first, mut late) = (Averager::default(), Additions::default(), Additions::default());
        let ten = at("2026-05-04T10:00Z");
        averager.add(&running(ten, 10.0), &TimeZone::UTC, ten, &mut first);
        averager.give_up_waiting(ten + HOUR, &mut first);
        assert_eq!((first.minutes.len(), first.hours.len()), (1, 0));
        averager.give_up_waiting(ten + 2 * HOUR, &mut first);
        assert_eq!((first.hours.len(), first.days.len()), (1, 0));

        averager.add(&running(ten + 30 * MINUTE, 30.0), &TimeZone::UTC, ten + 3 * HOUR, &mut late);
        let ended = averager.add(&running(ten + HOUR, 0.0), &TimeZone::UTC, ten + 3 * HOUR, &mut late).unwrap();
        assert_eq!(late.hours.values().next().unwrap().whole.counted.mean(), Some(30.0));
        assert_eq!(ended.hour.unwrap().1.whole.counted.mean(), Some(20.0));
    }

    #[test]
    fn a_clock_that_ran_ahead_does_not_make_the_present_late() {
        let (mut averager, mut additions, now) = (Averager::default(), Additions::default(), at("2026-05-04T10:00Z"));
        for time in [now + 400 * DAY, now] {
            averager.add(&running(time, 1.0), &TimeZone::UTC, now, &mut additions);
        }
        let ended = averager.add(&running(now + MINUTE, 1.0), &TimeZone::UTC, now + MINUTE, &mut additions);
        assert_eq!(ended.unwrap().minute.unwrap().0.start, now);
    }
}
