//! Sorts a point's readings, live and restated, into minutes, hours and days.

use std::mem;

use domain::{
    Micros,
    site::Period,
    time::{MINUTE, SECOND},
};
use serde::{Deserialize, Serialize};

use crate::{
    Additions, Counted, Grid, Input, Span, Status, Step,
    lane::{Lane, Open},
    limits::JudgedHour,
};

/// A period that no later reading has ended is given up this long after its end, if readings have stopped.
const GRACE: Micros = 2 * MINUTE;
const STOPPED: Micros = 5 * SECOND;

/// The latest minute, hour and day of one point, and the place that a restatement of its past has reached.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Averager {
    pub(crate) live: Lane,
    pub(crate) day: Span,
    pub(crate) day_changed: bool,
    pub(crate) last_fed: Micros,
    past: Option<Box<Lane>>,
    has_early_readings: bool,
    /// After a restatement of the latest readings: the ends of the minutes and hours that had been handed over.
    #[serde(skip)]
    rewound: Option<(Micros, Micros)>,
}

/// What is still open, and so is judged live and not from stored averages.
pub struct Edge {
    pub(crate) minute_start: Micros,
    pub(crate) hour_start: Micros,
    pub(crate) hour: Option<JudgedHour>,
    /// No more readings were waited for.
    pub(crate) is_given_up: bool,
}

impl Averager {
    /// Counts a reading that arrives at `now`. If it is the latest, `steps` gets what there is to judge.
    pub fn add(&mut self, input: &Input, grid: &Grid, now: Micros, additions: &mut Additions, steps: &mut Vec<Step>) {
        let mut input = *input;
        let time = input.sample.counted_time();
        self.has_early_readings |= time != input.sample.time;
        input.sample.time = time;
        let is_forward = time >= self.live.minute.span.start;
        // A clock that ran ahead and came back must not make all that follows late.
        let ran_ahead = self.live.minute.span.start > now.saturating_add(GRACE);
        if !is_forward && !ran_ahead {
            return self.add_past(&input, grid, additions);
        }
        self.last_fed = now;
        if !self.day.contains(time) {
            let day = mem::replace(&mut self.day, grid.span(Period::Day, time));
            additions.days.extend(self.day_changed.then_some(day));
        }
        self.day_changed = true;
        let steps_before = steps.len();
        self.live.add(&input, grid, additions, steps);
        if !is_forward {
            steps.truncate(steps_before);
        }
    }

    fn add_past(&mut self, input: &Input, grid: &Grid, additions: &mut Additions) {
        let time = input.sample.time;
        self.day_changed |= self.day.contains(time);
        if self.live.hour.span.contains(time) {
            // Its hour is still open, so only its minute is handed over now.
            self.live.hour.add(input);
            let mut alone = Lane::default();
            alone.add(input, grid, additions, &mut Vec::new());
            alone.minute.hand_over(&mut additions.minutes);
        } else {
            self.past.get_or_insert_default().add(input, grid, additions, &mut Vec::new());
        }
    }

    /// Withdraws the readings of some whole hours. Those that take their place follow, oldest first.
    pub fn restate(&mut self, span: Span, reason: &str, additions: &mut Additions) {
        if let Some(mut past) = self.past.take() {
            past.hand_over(additions);
        }
        additions.clear(span, reason);
        self.day_changed |= self.day.overlaps(span);
        if !span.contains(self.live.hour.span.start) {
            return;
        }
        let (minutes, hours) = self.rewound.unwrap_or_default();
        self.rewound = Some((minutes.max(handed_until(&self.live.minute)), hours.max(handed_until(&self.live.hour))));
        let start = Span { start: span.start, end: span.start };
        self.live = Lane::default();
        self.live.minute.span = start;
        self.live.hour.span = start;
        if span.start <= self.day.start {
            self.day = start;
            self.day_changed = false;
        }
    }

    /// Hands over what restatements have made so far. It must precede storing, or the periods at which they have
    /// stopped would seem to have no readings.
    pub fn settle(&mut self, additions: &mut Additions) {
        if let Some(past) = &mut self.past {
            past.hand_over(additions);
        }
        let Some((minutes, hours)) = self.rewound.take() else { return };
        if self.live.minute.span.start < minutes {
            self.live.minute.hand_over(&mut additions.minutes);
        }
        if self.live.hour.span.start < hours {
            self.live.hour.hand_over(&mut additions.hours);
        }
    }

    /// Hands over the periods that are well past although no later reading has come. Only a valid hour counts as
    /// ended: the rest of any other is probably waiting in the gateway.
    pub fn give_up_waiting(&mut self, now: Micros, additions: &mut Additions, steps: &mut Vec<Step>) {
        let is_over = |span: Span| now - self.last_fed >= STOPPED && now >= span.end + GRACE;
        if is_over(self.live.minute.span) {
            self.live.minute.hand_over(&mut additions.minutes);
        }
        if is_over(self.live.hour.span) && self.live.hour.hand_over(&mut additions.hours) {
            let valid = self.live.hour.judged().filter(|hour| hour.measured.average.status == Status::Valid);
            steps.extend(valid.map(Step::HourEnded));
        }
        if is_over(self.day) && mem::take(&mut self.day_changed) {
            additions.days.insert(self.day);
        }
    }

    /// Has the latest day worked out again once it is over, if it holds `time`.
    pub fn touch_day(&mut self, time: Micros) {
        self.day_changed |= self.day.contains(time);
    }

    /// Whether any reading has counted later than its time. See [`Sample::counted_time`](crate::Sample::counted_time).
    pub fn has_early_readings(&self) -> bool {
        self.has_early_readings
    }

    /// That of the latest reading.
    pub fn model_id(&self) -> &str {
        &self.live.hour.fresh.model_id
    }

    /// The hour of the latest reading.
    pub fn hour(&self) -> Span {
        self.live.hour.span
    }

    /// The day of the latest reading.
    pub fn day(&self) -> Span {
        self.day
    }

    pub fn edge(&self) -> Edge {
        Edge {
            minute_start: self.live.minute.span.start,
            hour_start: self.live.hour.span.start,
            hour: self.live.hour.judged(),
            is_given_up: !self.live.hour.is_fresh(),
        }
    }
}

fn handed_until<T: Counted>(open: &Open<T>) -> Micros {
    if open.handed_over.is_some() { open.span.end } else { open.span.start }
}
