//! The alarm of a point that is one transmitter. Calibration reports on sensors, but only marks such readings as bad.

use api::{micros, v1};
use emissions::{
    Span,
    alarm::{Observation, SENSOR_FAILED, Timing},
};
use serde::{Deserialize, Serialize};
use store::Transaction;

use super::point::At;
use crate::alarms::{Desk, Revisions};

#[derive(Default, Serialize, Deserialize)]
pub struct AnalyserWatch {
    pub is_down: bool,
    /// The alarms that restatements under way may leave without a cause.
    restated: Option<Box<Recheck>>,
}

#[derive(Serialize, Deserialize)]
struct Recheck {
    span: Span,
    /// Covers every restated reading that is still down. Oldest first.
    down: Vec<Span>,
    was_down: bool,
}

/// Further times at which it was down are joined to the last.
const MOST_DOWN_SPANS: usize = 256;

impl AnalyserWatch {
    pub fn observe(&mut self, at: At, reading: &v1::Reading, has_analyser: bool, is_latest: bool, desk: &mut Desk) {
        let time = micros(reading.time);
        let is_bad = reading.value.is_none() || reading.quality() == v1::Quality::Bad;
        let is_accounted_for = reading.excluded || reading.state() == v1::OperatingState::Maintenance;
        let is_down = has_analyser && is_bad && !is_accounted_for;
        let mut since = time;
        if let Some(recheck) = self.restated.as_mut().filter(|recheck| recheck.span.contains(time)) {
            recheck.add(Span { start: time, end: time + 1 }, is_down);
            since = recheck.down.last().filter(|_| is_down).map_or(time, |down| down.start);
        }
        if is_latest && is_down != self.is_down {
            self.is_down = is_down;
            let observation = Observation {
                kind: SENSOR_FAILED,
                subject: at.point_id,
                part: "",
                time,
                active: is_down,
                message: &crate::one_line(&reading.reason),
                timing: Timing::of(SENSOR_FAILED, at.site.alarms.delay()),
            };
            // A fault that a restatement brings to light may have outlasted its delay already.
            desk.observe(at.site, Observation { time: since, ..observation }, at.now);
            desk.observe(at.site, observation, at.now);
        }
    }

    pub fn restate(&mut self, hours: Span) {
        match &mut self.restated {
            Some(recheck) if recheck.span.end <= hours.start => {
                // Nothing is known of the time between.
                if recheck.span.end < hours.start {
                    recheck.add(Span { start: recheck.span.end, end: hours.start }, true);
                }
                recheck.span.end = hours.end;
            }
            other => *other = Some(Box::new(Recheck { span: hours, down: Vec::new(), was_down: false })),
        }
    }

    /// Withdraws the alarms during which no restated reading is down any more.
    pub async fn recheck(
        &mut self,
        tx: &mut Transaction,
        at: At<'_>,
        revisions: &mut Revisions<'_>,
        desk: &mut Desk,
    ) -> store::Result<()> {
        let Some(recheck) = self.restated.take() else { return Ok(()) };
        if at.site.point(at.point_id).is_none_or(|point| point.analyser.is_none()) {
            return Ok(());
        }
        let delay = at.site.alarms.delay();
        for alarm in revisions.recorded(tx, SENSOR_FAILED, recheck.span.start).await? {
            let cause =
                Span { start: alarm.raised - delay, end: alarm.cleared.map_or(recheck.span.end, |end| end - delay) };
            let is_within = recheck.span.contains(cause.start) && cause.end <= recheck.span.end;
            let goes_on = alarm.cleared.is_none() && self.is_down;
            if is_within && !goes_on && !recheck.down.iter().any(|down| down.overlaps(cause)) {
                if alarm.cleared.is_none() {
                    desk.alarms.replace(SENSOR_FAILED, at.point_id, Default::default());
                }
                revisions.withdraw(tx, alarm).await?;
            }
        }
        Ok(())
    }
}

impl Recheck {
    fn add(&mut self, span: Span, is_down: bool) {
        let joins_last = self.was_down || self.down.len() == MOST_DOWN_SPANS;
        self.was_down = is_down;
        match self.down.last_mut() {
            _ if !is_down => {}
            Some(last) if joins_last => *last = last.join(span),
            _ => self.down.push(span),
        }
    }
}
