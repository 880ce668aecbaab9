//! A site's events, as reports need them.

use std::collections::HashMap;

use api::{
    Message, micros,
    v1::{self, event::Kind},
};
use domain::{Micros, Site};
use emissions::Span;
use store::{Db, params};
use tonic::Status;

/// An event as a report prints it.
pub struct Event {
    pub id: i64,
    pub subject_id: String,
    pub time: Micros,
    pub who: String,
    pub summary: String,
}

/// A correction as a report prints it.
pub struct Correction {
    pub id: i64,
    /// Empty for every point.
    pub point_id: String,
    pub span: Span,
    pub who: String,
    pub what: String,
    pub reason: String,
    /// Who took it back and why. Empty if it stands.
    pub withdrawn: String,
}

pub struct Logbook {
    /// In the order recorded.
    events: Vec<v1::Event>,
    /// For each event that was taken back, the index of the one that did so.
    undone_by: HashMap<i64, usize>,
}

impl Logbook {
    /// An event may bear on a month long before it was recorded, so all are read, but for the many of plants.
    pub async fn read(db: &Db, site: &Site) -> Result<Self, Status> {
        let mut sql = "SELECT message FROM events WHERE site_id = $1".to_owned();
        let mut parameters = params![&site.id];
        for plant in &site.plants {
            parameters.push((&plant.id).into());
            sql += &format!(" AND subject_id <> ${}", parameters.len());
        }
        sql += " ORDER BY event_id";
        let mut logbook = Self { events: Vec::new(), undone_by: HashMap::new() };
        for message in db.fetch::<Vec<u8>>(&sql, parameters).await? {
            let event = v1::Event::decode(&*message).map_err(|_| Status::data_loss("a stored event is damaged"))?;
            if let Some(
                Kind::FilterEventUndone(v1::FilterEventUndone { event_id, .. })
                | Kind::CorrectionUndone(v1::CorrectionUndone { event_id, .. }),
            ) = event.kind
            {
                logbook.undone_by.insert(event_id, logbook.events.len());
            }
            logbook.events.push(event);
        }
        Ok(logbook)
    }

    pub fn last_id(&self) -> i64 {
        self.events.last().map_or(0, |event| event.event_id)
    }

    /// The last event that a report of `month` prints, or that took back one that it prints.
    pub fn last_id_about(&self, month: Span) -> i64 {
        let events = self.events(month).into_iter().map(|event| event.id);
        let printed = events.chain(self.corrections(month).into_iter().map(|correction| correction.id));
        let latest = printed.map(|id| self.undone_by.get(&id).map_or(id, |index| self.events[*index].event_id));
        latest.max().unwrap_or(0)
    }

    /// What took effect within `month`, oldest first. Corrections and imports belong to the time that they are about.
    pub fn events(&self, month: Span) -> Vec<Event> {
        let mut events = Vec::new();
        for event in self.events.iter().filter(|event| month.contains(micros(event.effective_time))) {
            if matches!(event.kind, Some(Kind::Corrected(_) | Kind::CorrectionUndone(_) | Kind::ScansImported(_))) {
                continue;
            }
            let summary = match self.withdrawal(event) {
                Some(withdrawal) => format!("{} ({withdrawal})", event.summary),
                None => event.summary.clone(),
            };
            events.push(Event {
                id: event.event_id,
                subject_id: event.subject_id.clone(),
                time: micros(event.effective_time),
                who: event.who.clone(),
                summary,
            });
        }
        events.sort_by_key(|event| event.time);
        events
    }

    /// Those that touch `month`, in the order recorded.
    pub fn corrections(&self, month: Span) -> Vec<Correction> {
        let touching = self.corrected().filter(|(event, _)| span_of(event).overlaps(month));
        let printed = touching.map(|(event, corrected)| Correction {
            id: event.event_id,
            point_id: event.subject_id.clone(),
            span: span_of(event),
            who: event.who.clone(),
            what: in_words(corrected),
            reason: corrected.reason.clone(),
            withdrawn: self.withdrawal(event).unwrap_or_default(),
        });
        printed.collect()
    }

    /// The restatements that stand and name a description: each one's point, span and revision, in the order recorded.
    pub fn restated_descriptions(&self) -> impl Iterator<Item = (&str, Span, i64)> {
        let standing = self.corrected().filter(|(event, _)| !self.undone_by.contains_key(&event.event_id));
        standing
            .filter(|(_, corrected)| corrected.site_revision > 0)
            .map(|(event, corrected)| (event.subject_id.as_str(), span_of(event), corrected.site_revision))
    }

    /// The times of the scans of each import.
    pub fn imports(&self) -> impl Iterator<Item = Span> {
        let imports = self.events.iter().filter(|event| matches!(event.kind, Some(Kind::ScansImported(_))));
        imports.map(span_of).map(|span| Span { end: span.end.saturating_add(1), ..span })
    }

    fn corrected(&self) -> impl Iterator<Item = (&v1::Event, &v1::Corrected)> {
        self.events.iter().filter_map(|event| match &event.kind {
            Some(Kind::Corrected(corrected)) => Some((event, corrected)),
            _ => None,
        })
    }

    fn withdrawal(&self, event: &v1::Event) -> Option<String> {
        let undoing = &self.events[*self.undone_by.get(&event.event_id)?];
        Some(match undoing.reason() {
            "" => format!("withdrawn by {}", undoing.who),
            reason => format!("withdrawn by {}: {reason}", undoing.who),
        })
    }
}

fn span_of(event: &v1::Event) -> Span {
    let (start, end) = event.span();
    Span { start: micros(start), end: micros(end) }
}

fn in_words(corrected: &v1::Corrected) -> String {
    let mut words = match corrected.kind() {
        v1::CorrectionKind::Exclude => "excluded",
        v1::CorrectionKind::Maintenance => "recorded maintenance",
        v1::CorrectionKind::Restate | v1::CorrectionKind::Unspecified => "restated",
    }
    .to_owned();
    if !corrected.model_id.is_empty() {
        words += &format!(" with model {}", corrected.model_id);
    }
    if corrected.site_revision > 0 {
        words += &format!(" under revision {} of the description", corrected.site_revision);
    }
    words
}
