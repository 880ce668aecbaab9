//! A point's averager and limit watch in the layout of 0.1.0, which reads them after a rollback.

use domain::Micros;
use serde::{Deserialize, Serialize};

use crate::{
    Averager, Basis, HourTally, LimitWatch, MinuteTally, Span, Tally, Terms, hour::ReleasedHour, lane::Open,
    limits::DaySoFar, tally::Sum,
};

#[derive(Serialize, Deserialize)]
struct ReleasedOpen<T> {
    span: Span,
    fresh: T,
    handed_over: Option<T>,
}

impl<T> ReleasedOpen<T> {
    fn of<U>(open: &Open<U>, released: impl Fn(&U) -> T) -> Self {
        Self {
            span: open.span,
            fresh: released(&open.fresh.tally),
            handed_over: open.handed_over.as_deref().map(released),
        }
    }

    fn fill<U>(self, open: &mut Open<U>, model_id: &str, upgraded: impl Fn(T) -> U) {
        open.fresh.tally = upgraded(self.fresh);
        open.fresh.model_id = model_id.to_owned();
        open.handed_over = self.handed_over.map(|tally| Box::new(upgraded(tally)));
    }
}

#[derive(Serialize, Deserialize)]
pub struct Released {
    minute: ReleasedOpen<Tally>,
    hour: ReleasedOpen<ReleasedHour>,
    day: Span,
    day_changed: bool,
    last_fed: Micros,
    counted_minutes: u32,
    valid_hours: Sum,
    last_hour: Option<(Span, f64)>,
    stopped_hours: u32,
}

impl Released {
    pub fn of(averager: &Averager, watch: &LimitWatch) -> Self {
        let day = watch.day.as_ref();
        Self {
            minute: ReleasedOpen::of(&averager.live.minute, |minute| minute.tally.clone()),
            hour: ReleasedOpen::of(&averager.live.hour, HourTally::released),
            day: averager.day,
            day_changed: averager.day_changed,
            last_fed: averager.last_fed,
            counted_minutes: averager.live.counted_minutes,
            valid_hours: day.map(|day| day.valid).unwrap_or_default(),
            last_hour: day.and_then(|day| day.last_hour),
            stopped_hours: day.map_or(0, |day| day.stopped_hours),
        }
    }

    /// 0.1.0 kept its open periods in the measure of the description that it held, whose `basis` this is.
    pub fn upgrade(self, basis: &Basis, model_id: &str) -> (Averager, LimitWatch) {
        let mut averager = Averager::default();
        averager.day = self.day;
        averager.day_changed = self.day_changed;
        averager.last_fed = self.last_fed;
        let live = &mut averager.live;
        live.counted_minutes = self.counted_minutes;
        live.minute = Open::new(self.minute.span, basis.minute, basis.measure);
        self.minute.fill(&mut live.minute, model_id, |tally| MinuteTally { tally, checks: 0 });
        live.hour = Open::new(self.hour.span, basis.hour, basis.measure);
        self.hour.fill(&mut live.hour, model_id, |hour| HourTally::of_released(hour, basis.further));

        let mut watch = LimitWatch::default();
        watch.day = (self.day.duration() > 0).then_some(DaySoFar {
            span: self.day,
            terms: Terms { limit: basis.further.day_limit, ..basis.hour },
            measure: basis.measure,
            valid: self.valid_hours,
            last_hour: self.last_hour,
            stopped_hours: self.stopped_hours,
        });
        (averager, watch)
    }
}
