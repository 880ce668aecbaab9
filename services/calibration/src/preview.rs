//! What an event would do to a point's readings and hours, worked out as the stage would and then thrown away.

use std::{collections::BTreeMap, ops::Range};

use api::{
    micros,
    v1::{Event, Preview, Reading, SpanFigures},
};
use domain::{
    Measure, Micros,
    site::{Period, Point},
    time::{CLOCK_SET, DAY, now},
};
use emissions::{Average, HourTally, Span, Status, Terms};
use pipeline::{STEP_RECORDS, by_time, history::Query};
use runtime::AppliedSite;

use crate::{
    dirty::{Dirty, DirtySpan},
    events::Subject,
    reader::Record,
    replay::{Progress, Replay, Sources},
    snapshots::Snapshots,
};

pub const LONGEST_SPAN: Micros = 366 * DAY;

/// `None` if the event does not bear on the point.
pub async fn of(
    subject: Subject<'_>,
    site: &AppliedSite,
    point: &Point,
    event: &Event,
) -> anyhow::Result<Option<Preview>> {
    let mut timeline = subject.timeline(i64::MAX).await?;
    let Some(reach) = subject.enter(&mut timeline, event).await? else { return Ok(None) };
    let hour = |time| Span::of(Period::Hour, time, &site.timezone);
    let start = reach.start.max(CLOCK_SET);
    let times = hour(start).start..hour(reach.end.min(start + LONGEST_SPAN).min(now()) - 1).end;

    let record = Record { subject, timeline: &timeline, held_revision: site.revision };
    let mut snapshots = Snapshots::default();
    let mut replay = Replay::begin(record, &snapshots, DirtySpan::new(times.clone(), "")).await?;
    let mut dirty = Dirty::default();
    let mut sources =
        Sources { record, snapshots: &mut snapshots, dirty: &mut dirty, up_to_position: None, horizon: times.end - 1 };
    let mut preview = Preview {
        point_id: point.id.clone(),
        start_time: api::timestamp(times.start),
        end_time: api::timestamp(times.end),
        unit: point.measure().label(),
        ..Preview::default()
    };
    let mut before = Hours::new(site, point);
    let mut after = Hours::new(site, point);
    loop {
        let from = replay.next.max(times.start);
        let step = replay.step(&mut sources).await?;
        let mut stored = stored_readings(subject, from..replay.next).await?;
        stored.values().for_each(|reading| before.add(reading));
        for reading in &step.readings {
            after.add(reading);
            preview.readings += 1;
            if stored.remove(&micros(reading.time)).is_none_or(|old| gist(&old) != gist(reading)) {
                preview.changed_readings += 1;
            }
        }
        if step.progress != Progress::UnderWay {
            return Ok(Some(Preview { before: Some(before.figures()), after: Some(after.figures()), ..preview }));
        }
    }
}

fn gist(reading: &Reading) -> impl PartialEq {
    (reading.value, reading.quality, reading.state)
}

async fn stored_readings(subject: Subject<'_>, times: Range<Micros>) -> anyhow::Result<BTreeMap<Micros, Reading>> {
    let mut query = Query { subject_id: subject.point_id.to_owned(), times, ..Query::site(subject.site_id) };
    let mut found = BTreeMap::new();
    while !query.times.is_empty() {
        let window = by_time::readings(subject.context, &query, 2 * STEP_RECORDS).await?;
        found.extend(window.records.into_iter().map(|reading| (micros(reading.time), reading)));
        query.times.start = window.end;
    }
    Ok(found)
}

/// Readings by the hour, under today's description.
struct Hours<'a> {
    site: &'a AppliedSite,
    point: &'a Point,
    label: String,
    tallies: Vec<(Span, HourTally)>,
}

impl<'a> Hours<'a> {
    fn new(site: &'a AppliedSite, point: &'a Point) -> Self {
        Self { site, point, label: point.measure().label(), tallies: Vec::new() }
    }

    fn add(&mut self, reading: &Reading) {
        let mut sample = reading.sample(&self.site.permit);
        if reading.unit != self.label {
            let factor = Measure::from_label(&reading.unit).map_or(1.0, |own| own.factor_to(self.point.measure()));
            sample.value = sample.value.map(|value| value * factor);
        }
        if !self.tallies.last().is_some_and(|(hour, _)| hour.contains(sample.time)) {
            self.tallies.push((Span::of(Period::Hour, sample.time, &self.site.timezone), HourTally::default()));
        }
        if let Some((hour, tally)) = self.tallies.last_mut() {
            tally.add(*hour, &sample);
        }
    }

    fn figures(&self) -> SpanFigures {
        let terms = Terms::of(self.site, self.point, Period::Hour);
        let hours: Vec<_> = self.tallies.iter().map(|(hour, tally)| Average::of_hour(*hour, tally, &terms)).collect();
        let valid: Vec<_> = hours.iter().filter(|hour| hour.status == Status::Valid).collect();
        let means = || valid.iter().filter_map(|hour| hour.mean);
        SpanFigures {
            mean: means().reduce(|sum, mean| sum + mean).map(|sum| sum / valid.len() as f64),
            highest_hour: means().reduce(f64::max),
            valid_hours: valid.len() as u32,
            downtime_hours: hours.iter().filter(|hour| Status::DOWNTIME.contains(&hour.status)).count() as u32,
            hours_above_limit: valid.iter().filter(|hour| hour.exceeds()).count() as u32,
            emitted_kg: hours.iter().filter_map(|hour| hour.emitted_kg).reduce(|sum, kg| sum + kg),
        }
    }
}
