//! Sums a bed's hours again from its stored readings, a bounded step at a time.

use std::ops::Range;

use carbon::{Feed, Hour, INLET_HOLD, Logbook};
use domain::{Measure, Micros, time::HOUR};
use pipeline::{STEP_RECORDS, Topic, archive::CLOCK_TOLERANCE, by_time, history::Query};
use serde::{Deserialize, Serialize};

use crate::{bed::At, intake::Intake, tables::Unsaved};

/// A reading costs a bed far less than it cost to make.
const STEP_READINGS: usize = 4 * STEP_RECORDS;

#[derive(Serialize, Deserialize)]
pub struct Recount {
    pub intake: Intake,
    /// The hours before this time are done.
    pub settled: Micros,
    /// The readings from this time on are still to be read.
    pub next: Micros,
    /// The end of the readings that have changed.
    pub changed_until: Micros,
    #[serde(skip)]
    memo: by_time::Memo,
}

pub struct Step {
    /// The hours within these times are those of `hours`.
    pub times: Range<Micros>,
    pub hours: Vec<Hour>,
    pub progress: Progress,
}

#[derive(PartialEq, Eq)]
pub enum Progress {
    UnderWay,
    /// The hours that follow stay as they are.
    Rejoined,
    AtLatestReading,
}

fn hour_start(time: Micros) -> Micros {
    time - time.rem_euclid(HOUR)
}

fn hour_end(time: Micros) -> Micros {
    hour_start(time).saturating_add(HOUR)
}

impl Recount {
    pub async fn begin(
        at: &At<'_, '_>,
        changed: Range<Micros>,
        live: &Intake,
        logbook: &Logbook,
        unsaved: &Unsaved,
    ) -> anyhow::Result<Self> {
        let open_hour = live.feed.open_since().unwrap_or(Micros::MAX);
        let mut settled = hour_start(changed.start.min(open_hour).max(0));
        // Hours whose readings retention has removed must stay.
        if let Some(floor) = by_time::whole_since(at.context, Topic::Readings, &at.site.id).await? {
            settled = settled.max(hour_end(floor));
        }
        let earlier = unsaved.hours_within(at, logbook.filling_at(settled - 1).times.start..settled).await?;
        let intake = Intake::new(Feed::after(&earlier, logbook), live.heard.outlet);
        Ok(Self { intake, settled, next: settled - INLET_HOLD, changed_until: changed.end, memo: Default::default() })
    }

    /// The start of the first hour that the change cannot reach.
    fn reach(&self, has_inlet: bool, logbook: &Logbook) -> Micros {
        let changed_until = self.changed_until.max(self.settled).saturating_add(INLET_HOLD);
        if !has_inlet {
            return hour_end(changed_until);
        }
        // The usual inlet, which tells a job from a pause, is that of the whole campaign so far.
        logbook.next_change_after(hour_end(changed_until)).map_or(Micros::MAX, hour_end)
    }

    pub async fn step(
        &mut self,
        at: &At<'_, '_>,
        measure: Measure,
        live: &Feed,
        logbook: &Logbook,
    ) -> anyhow::Result<Step> {
        let horizon = at.output.arrived() + CLOCK_TOLERANCE + 1;
        let reach = self.reach(at.bed.inlet.is_some() || live.has_had_inlet(), logbook);
        let can_rejoin = self.next <= reach && live.time().is_some_and(|time| (reach..horizon).contains(&time));
        let query = Query {
            times: self.next..if can_rejoin { reach } else { horizon },
            up_to_position: Some(at.output.position()),
            ..Query::site(&at.site.id)
        };
        let window = by_time::next_readings(at.context, &query, STEP_READINGS, &mut self.memo).await?;
        let mut hours = Vec::new();
        for reading in &window.records {
            // They come in order, so an outlet waits for its inlet by their own times.
            let time = api::micros(reading.time);
            self.intake.take(at, measure, reading, (self.settled, time)).await?;
            while let Some((_, closed)) = self.intake.feed.next(self.intake.has_inlet(at.bed), time, logbook) {
                hours.extend(closed);
            }
        }
        self.next = window.end;

        let start = self.settled;
        let (end, progress) = if window.end < query.times.end {
            (self.intake.feed.open_since().map_or(start, hour_start), Progress::UnderWay)
        } else {
            while let Some((_, closed)) = self.intake.feed.next(false, 0, logbook) {
                hours.extend(closed);
            }
            if can_rejoin {
                hours.extend(self.intake.feed.close());
                (reach, Progress::Rejoined)
            } else {
                (Micros::MAX, Progress::AtLatestReading)
            }
        };
        self.settled = end;
        Ok(Step { times: start..end, hours, progress })
    }
}
