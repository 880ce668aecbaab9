use api::v1::{Event, event};
use domain::{
    Micros, Site,
    time::{HOUR, now},
};
use pipeline::{Entry, Kind, Output, Record, Restating, SiteState, Spec, Stage, Topic};
use readings::Engine;
use runtime::{AppliedSite, Context, Peer};
use store::Transaction;
use tonic::Status;

use crate::{
    events::Subject,
    point::{At, Course, PointState},
    snapshots::Snapshots,
    stored::Points,
};

pub const NAME: &str = Peer::Calibration.name();

pub struct Calibration(pub Context);

impl Calibration {
    fn at<'a>(&'a self, site: &'a AppliedSite, point_id: &'a str, position: i64) -> At<'a> {
        At {
            subject: Subject { context: &self.0, site_id: &site.id, point_id },
            held_revision: site.revision,
            position,
        }
    }
}

impl Stage for Calibration {
    type State = Points;

    fn spec(&self) -> Spec {
        Spec { output: Some(Topic::Readings), ..Spec::new(NAME, &[Topic::Scans], &[Kind::ScanRun, Kind::Event]) }
    }

    async fn apply(
        &self,
        site: &AppliedSite,
        Points(points): &mut Points,
        entry: &Entry,
        output: &mut Output<'_>,
    ) -> anyhow::Result<()> {
        let record = entry.record()?;
        for point in &site.points {
            if !points.contains_key(&point.id) {
                let mut state = PointState::default();
                if let Record::Event(Event { event_id, kind: Some(event::Kind::SiteApplied(_)), .. }) = record {
                    state.course = Course::of_new_point(event_id - 1);
                }
                points.insert(point.id.clone(), Box::new(state));
            }
        }
        // Points that have left the description stay, as scans of their time may yet come.
        for (point_id, state) in points {
            let at = self.at(site, point_id, entry.cursor().position);
            match &record {
                Record::ScanRun(run) => state.take_run(at, run, output).await?,
                Record::Event(event) if event.subject_id.is_empty() || event.subject_id == *point_id => {
                    state.take_event(at, event, output).await?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn work_due(&self, _site: &Site, Points(points): &Points) -> Option<Micros> {
        points.values().filter_map(|point| point.work_due()).min()
    }

    async fn work(
        &self,
        site: &AppliedSite,
        Points(points): &mut Points,
        output: &mut Output<'_>,
    ) -> anyhow::Result<()> {
        let due = points.iter_mut().filter_map(|(point_id, point)| Some((point.work_due()?, point_id, point)));
        let Some((_, point_id, point)) = due.min_by_key(|(due, ..)| *due) else { return Ok(()) };
        let at = self.at(site, point_id, output.position());
        point.work(at, output).await?;
        point.tell_if_pending(at, output);
        Ok(())
    }

    async fn start_over(&self, _context: &Context, site: &AppliedSite) -> anyhow::Result<Points> {
        let lost = || Box::new(PointState { course: Course::of_lost_state(now()), ..PointState::default() });
        Ok(Points(site.points.iter().map(|point| (point.id.clone(), lost())).collect()))
    }

    async fn commit(&self, tx: &mut Transaction, sites: &mut [&mut SiteState<Points>]) -> anyhow::Result<()> {
        let mut snapshots = Vec::new();
        let mut news = Vec::new();
        for SiteState { site, state: Points(points), .. } in sites {
            for (point_id, point) in points {
                snapshots.extend(point.snapshots.take_rows(&site.id, point_id));
                if std::mem::take(&mut point.has_news) {
                    news.push(restating(&site.id, point_id, &point.course));
                }
            }
        }
        tx.upsert("point_snapshots", &["site_id", "point_id", "day"], snapshots).await?;
        Ok(Restating::save(tx, news).await?)
    }
}

fn restating(site_id: &str, point_id: &str, course: &Course) -> Restating {
    let under_way = course.replay.as_ref().map(|replay| (replay.next.max(replay.span.times.start), &replay.span));
    let to_come = course.dirty.first().map(|span| (span.times.start, span));
    let first = under_way.into_iter().chain(to_come).min_by_key(|(start, _)| *start);
    let mut reason = first.map(|(_, span)| span.reason()).unwrap_or_default();
    if let Some(failure) = &course.failure {
        reason += &format!(" (held up: {failure})");
    }
    Restating {
        site_id: site_id.to_owned(),
        point_id: point_id.to_owned(),
        pending_from: first.map(|(start, _)| start.max(0)),
        reason,
        position: course.restated_at,
    }
}

/// A point's engine shortly before `time`: as of the stage's last checkpoint, or as that day began if it is past.
pub async fn engine_before(subject: Subject<'_>, time: Micros) -> Result<Engine, Status> {
    let Points(mut points) =
        pipeline::checkpointed_state::<Calibration>(subject.context, NAME, subject.site_id).await?;
    let latest = points.remove(subject.point_id).map(|point| point.engine).unwrap_or_default();
    if latest.watch.last.is_none_or(|last| last - time < HOUR) {
        return Ok(latest);
    }
    Ok(Snapshots::default().before(subject, time).await?.map_or(latest, |(_, engine)| engine))
}
