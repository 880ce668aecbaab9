//! What an event would do to a point's readings and hours, worked out as the stage would and then thrown away.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use api::{
    micros,
    v1::{Event, Preview, Reading, SpanFigures},
};
use domain::{
    Measure, Micros,
    site::{Period, Point},
    time::{CLOCK_SET, DAY, now},
};
use emissions::{Basis, Hourly, Input, Span, Status};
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
    let mut before = Hours::new(subject, site);
    let mut after = Hours::new(subject, site);
    loop {
        let from = replay.next.max(times.start);
        let step = replay.step(&mut sources).await?;
        let mut stored = stored_readings(subject, from..replay.next).await?;
        for reading in stored.values() {
            before.add(reading).await?;
        }
        for reading in &step.readings {
            after.add(reading).await?;
            preview.readings += 1;
            if stored.remove(&micros(reading.time)).is_none_or(|old| gist(&old) != gist(reading)) {
                preview.changed_readings += 1;
            }
        }
        if step.progress != Progress::UnderWay {
            preview.before = Some(before.figures(point.measure()));
            preview.after = Some(after.figures(point.measure()));
            return Ok(Some(preview));
        }
    }
}

fn gist(reading: &Reading) -> impl PartialEq {
    (reading.value, reading.quality, reading.state, reading.site_revision)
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

/// Readings by the hour, each under the description that it names.
struct Hours<'a> {
    subject: Subject<'a>,
    held_revision: i64,
    described: Option<(Arc<AppliedSite>, Basis)>,
    hourly: Hourly,
}

impl<'a> Hours<'a> {
    fn new(subject: Subject<'a>, site: &AppliedSite) -> Self {
        Self { subject, held_revision: site.revision, described: None, hourly: Hourly::default() }
    }

    async fn add(&mut self, reading: &Reading) -> anyhow::Result<()> {
        // Readings of 0.1.0 name no revision.
        let revision = if reading.site_revision == 0 { self.held_revision } else { reading.site_revision };
        let (site, basis) = match &mut self.described {
            Some(described) if described.0.revision == revision => described,
            other => {
                let site = self.subject.context.sites.revision(self.subject.site_id, revision).await?;
                let basis = Basis::of_point(&site, self.subject.point_id);
                other.insert((site, basis))
            }
        };
        self.hourly.add(&Input { sample: reading.sample(&site.permit), basis, model_id: "" }, &site.timezone);
        Ok(())
    }

    fn figures(&self, measure: Measure) -> SpanFigures {
        let hours = self.hourly.averages(measure);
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
