//! The calls by which people put the past right.

use std::{collections::HashMap, ops::Range};

use api::{
    Answer,
    request::{self, invalid, text},
    v1::{correction_service_server::CorrectionService, event::Kind, *},
};
use domain::{
    Micros,
    site::{self, Point},
    time::{DAY, now, timestamp},
};
use emissions::calendar::local;
use pipeline::{
    Append, NewEvent, Restating, Topic, by_time,
    history::{Query, status_of},
};
use runtime::{Action, AppliedSite, Context};
use store::params;
use tokio::sync::Semaphore;
use tonic::{Request, Response, Status};

use crate::{
    MODELS,
    calls::cannot,
    events::{self, Subject},
    preview::{self, LONGEST_SPAN},
    stage,
};

/// Each keeps a core busy for as long as the restatement itself would.
const PREVIEWS_AT_ONCE: usize = 2;

pub struct Corrections {
    context: Context,
    previews: Semaphore,
}

impl Corrections {
    pub fn new(context: Context) -> Self {
        Self { context, previews: Semaphore::new(PREVIEWS_AT_ONCE) }
    }

    async fn preview(&self, site: &AppliedSite, subject_id: &str, kind: Kind) -> Result<Vec<Preview>, Status> {
        let busy = |_| Status::resource_exhausted("other previews are being worked out; try again in a minute");
        let _turn = self.previews.try_acquire().map_err(busy)?;
        // What has come in so far belongs to the "before".
        pipeline::wait_for_events(&self.context, stage::NAME, &site.id).await?;
        let event =
            Event { event_id: i64::MAX, subject_id: subject_id.to_owned(), kind: Some(kind), ..Event::default() };
        let mut previews = Vec::new();
        for point in &site.points {
            let subject = Subject { context: &self.context, site_id: &site.id, point_id: &point.id };
            previews.extend(preview::of(subject, site, point, &event).await.map_err(status_of)?);
        }
        Ok(previews)
    }

    async fn require_fit(&self, site: &AppliedSite, point: &Point, model_id: &str) -> Result<(), Status> {
        let file = self.context.models.file(&site.id, model_id).await?.file;
        (MODELS.check_fit)(&file, site, &point.id)
            .map_err(|error| cannot(format_args!("the model does not fit point {}: {error:#}", point.id)))
    }

    /// Also catches a mistyped month or year. Scans that are still on their way can be corrected once they are here.
    async fn require_scans(&self, site: &AppliedSite, times: Range<Micros>) -> Result<(), Status> {
        let whole_since = by_time::whole_since(&self.context, Topic::Scans, &site.id).await?;
        if let Some(since) = whole_since.filter(|since| times.start < *since) {
            let since = local(since, &site.timezone);
            return Err(cannot(format_args!("retention has removed scans from before {since}; begin after that")));
        }
        let mut query = Query { times: times.clone(), ..Query::site(&site.id) };
        while !query.times.is_empty() {
            let window = by_time::scans(&self.context, &query, site::MAX_GATEWAYS).await.map_err(status_of)?;
            if !window.records.is_empty() {
                return Ok(());
            }
            query.times.start = window.end;
        }
        Err(cannot(format_args!("site {:?} has no scans {}", site.id, describe(site, &times))))
    }
}

fn span_of(asked: &CorrectRequest) -> Result<Range<Micros>, Status> {
    let start = request::past("start_time", Some(asked.start_time.ok_or_else(|| invalid("start_time is missing"))?))?;
    let end = request::time("end_time", asked.end_time)?;
    if end > now() + DAY {
        return Err(invalid(format_args!("end_time {:.0} is in the future", timestamp(end))));
    }
    let end = end.min(now());
    if !(1..=LONGEST_SPAN).contains(&(end - start)) {
        return Err(invalid("the span must end after it begins, and within 366 days"));
    }
    Ok(start..end)
}

fn describe(site: &AppliedSite, times: &Range<Micros>) -> String {
    format!("from {} to {}", local(times.start, &site.timezone), local(times.end, &site.timezone))
}

fn reason_of(given: &str, is_dry_run: bool) -> Result<String, Status> {
    let reason = text("reason", given)?;
    if reason.is_empty() && !is_dry_run {
        return Err(invalid("reason is missing: the past is changed only with one"));
    }
    Ok(reason)
}

fn summarise(site: &AppliedSite, subject_id: &str, times: &Range<Micros>, corrected: &Corrected) -> String {
    let verb = match corrected.kind() {
        CorrectionKind::Exclude => "excluded",
        CorrectionKind::Maintenance => "recorded maintenance of",
        CorrectionKind::Restate | CorrectionKind::Unspecified => "restated",
    };
    let whom = if subject_id.is_empty() { "every point".to_owned() } else { format!("point {subject_id}") };
    let mut summary = format!("{verb} {whom} {}", describe(site, times));
    if !corrected.model_id.is_empty() {
        summary += &format!(" with model {}", corrected.model_id);
    }
    if corrected.site_revision > 0 {
        summary += &format!(" under revision {} of the description", corrected.site_revision);
    }
    format!("{summary}: {}", corrected.reason)
}

/// All that can be taken back, newest first.
fn corrections_among(messages: Vec<Vec<u8>>) -> Result<Vec<Correction>, Status> {
    let mut undoings = HashMap::new();
    let mut corrections = Vec::new();
    for message in messages {
        let event = events::decode(&message)?;
        match &event.kind {
            Some(Kind::CorrectionUndone(undone)) => _ = undoings.insert(undone.event_id, event),
            Some(
                Kind::Corrected(_) | Kind::GasChecked(_) | Kind::SensorsReplaced(_) | Kind::MaintenanceDeclared(_),
            ) => {
                corrections.push(Correction { undone: undoings.remove(&event.event_id), event: Some(event) });
            }
            _ => {}
        }
    }
    Ok(corrections)
}

/// The event, if it still stands.
fn standing(site: &AppliedSite, messages: Vec<Vec<u8>>, event_id: i64) -> Result<Event, Status> {
    for Correction { event, undone } in corrections_among(messages)? {
        if let Some(event) = event.filter(|event| event.event_id == event_id) {
            return match undone {
                Some(undone) => Err(cannot(format_args!("{} has taken event {event_id} back already", undone.who))),
                None => Ok(event),
            };
        }
    }
    Err(Status::not_found(format!(
        "event {event_id} is no correction, check, swap or maintenance of site {:?}",
        site.id
    )))
}

#[tonic::async_trait]
impl CorrectionService for Corrections {
    async fn correct(&self, request: Request<CorrectRequest>) -> Answer<CorrectResponse> {
        let asked = request.get_ref();
        let (caller, site) = self.context.authorize(&request, Action::Operate, &asked.site_id).await?;
        let is_of_every_point = asked.point_id.is_empty() && asked.model_id.is_empty() && site.points.len() > 1;
        let subject_id = if is_of_every_point { "" } else { site.resolve(site::Subject::Point, &asked.point_id)? };
        match asked.kind() {
            CorrectionKind::Unspecified => return Err(invalid("kind is missing")),
            CorrectionKind::Restate => {}
            _ if asked.model_id.is_empty() && !asked.current_description => {}
            _ => return Err(invalid("only a restatement takes a model or a description")),
        }
        let times = span_of(asked)?;
        let corrected = Corrected {
            kind: asked.kind,
            start_time: api::timestamp(times.start),
            end_time: api::timestamp(times.end),
            reason: reason_of(&asked.reason, asked.dry_run)?,
            model_id: asked.model_id.clone(),
            site_revision: if asked.current_description { site.revision } else { 0 },
        };
        if let Some(point) = site.point(subject_id).filter(|_| !asked.model_id.is_empty()) {
            self.require_fit(&site, point, &asked.model_id).await?;
        }
        // What a person knows of a span holds for its scans whenever they come.
        if asked.kind() == CorrectionKind::Restate || asked.dry_run {
            self.require_scans(&site, times.clone()).await?;
        }

        let summary = summarise(&site, subject_id, &times, &corrected);
        let kind = Kind::Corrected(corrected);
        if asked.dry_run {
            let previews = self.preview(&site, subject_id, kind).await?;
            return Ok(Response::new(CorrectResponse { event: None, previews }));
        }
        let effective = Some(times.start);
        let event = NewEvent { who: &caller.who, site_id: &site.id, subject_id, effective, summary, kind };
        let event = pipeline::record_event(&self.context, event).await?;
        Ok(Response::new(CorrectResponse { event: Some(event), previews: Vec::new() }))
    }

    async fn undo_correction(&self, request: Request<UndoCorrectionRequest>) -> Answer<UndoCorrectionResponse> {
        let asked = request.get_ref();
        let (caller, site) = self.context.authorize(&request, Action::Operate, &asked.site_id).await?;
        let reason = reason_of(&asked.reason, asked.dry_run)?;
        let kind = Kind::CorrectionUndone(CorrectionUndone { event_id: asked.event_id, reason: reason.clone() });

        // Read in the journal's order, so that two people cannot both take it back.
        let mut append = Append::begin(&self.context, &[&site.id]).await?;
        let sql = "SELECT message FROM events WHERE site_id = $1 AND event_id >= $2 AND subject_id =
                   (SELECT subject_id FROM events WHERE event_id = $2) ORDER BY event_id DESC";
        let event = standing(&site, append.tx.fetch(sql, params![&site.id, asked.event_id]).await?, asked.event_id)?;
        let subject_id = &event.subject_id;
        if asked.dry_run {
            drop(append);
            let previews = self.preview(&site, subject_id, kind).await?;
            return Ok(Response::new(UndoCorrectionResponse { event: None, previews }));
        }
        let summary = format!("undid event {} ({}): {reason}", event.event_id, event.summary);
        let undoing = NewEvent { who: &caller.who, site_id: &site.id, subject_id, effective: None, summary, kind };
        let undoing = append.event(undoing).await?;
        append.commit().await?;
        Ok(Response::new(UndoCorrectionResponse { event: Some(undoing), previews: Vec::new() }))
    }

    async fn list_corrections(&self, request: Request<ListCorrectionsRequest>) -> Answer<ListCorrectionsResponse> {
        let (_, site) = self.context.authorize(&request, Action::Read, &request.get_ref().site_id).await?;
        let db = &self.context.db;
        let mut corrections = Vec::new();
        let sql = "SELECT message FROM events WHERE site_id = $1 AND subject_id = $2 ORDER BY event_id DESC";
        for subject_id in site.points.iter().map(|point| point.id.as_str()).chain([""]) {
            corrections.extend(corrections_among(db.fetch(sql, params![&site.id, subject_id]).await?)?);
        }
        corrections.sort_by_key(|correction| correction.event.as_ref().map(|event| -event.event_id));

        pipeline::wait_for_events(&self.context, stage::NAME, &site.id).await?;
        let mut pending = Vec::new();
        for Restating { point_id, pending_from, reason, .. } in Restating::of_site(db, &site.id).await? {
            if let Some(start) = pending_from {
                pending.push(PendingRestatement { point_id, start_time: api::timestamp(start), reason });
            }
        }
        Ok(Response::new(ListCorrectionsResponse { corrections, pending }))
    }
}
