//! What every client needs in order to show a correction.

use prost_types::Timestamp;

use crate::{
    micros,
    v1::{Event, ListReportsRequest, Preview, Report, ReportScope, SpanFigures, event::Kind},
};

/// One figure of a preview.
pub struct PreviewFigure<'a> {
    pub name: &'static str,
    pub unit: &'a str,
    pub before: Option<f64>,
    pub after: Option<f64>,
}

impl Preview {
    pub fn figures(&self) -> [PreviewFigure<'_>; 6] {
        let figure = |name, unit, value: fn(&SpanFigures) -> Option<f64>| PreviewFigure {
            name,
            unit,
            before: self.before.as_ref().and_then(value),
            after: self.after.as_ref().and_then(value),
        };
        [
            figure("mean", self.unit.as_str(), |figures| figures.mean),
            figure("highest_hour", self.unit.as_str(), |figures| figures.highest_hour),
            figure("valid_hours", "h", |figures| Some(figures.valid_hours.into())),
            figure("downtime_hours", "h", |figures| Some(figures.downtime_hours.into())),
            figure("hours_above_limit", "h", |figures| Some(figures.hours_above_limit.into())),
            figure("emitted", "kg", |figures| figures.emitted_kg),
        ]
    }
}

impl Event {
    /// The time that it is about. Only an event that lasts has an end.
    pub fn span(&self) -> (Option<Timestamp>, Option<Timestamp>) {
        match &self.kind {
            Some(Kind::Corrected(corrected)) => (corrected.start_time, corrected.end_time),
            Some(Kind::GasChecked(check)) => (check.start_time, check.end_time),
            Some(Kind::MaintenanceDeclared(maintenance)) => (self.effective_time, maintenance.end_time),
            Some(Kind::ScansImported(import)) => (import.first_time, import.last_time),
            _ => (self.effective_time, None),
        }
    }

    /// Why a correction was made, or an event taken back. Empty for any other event.
    pub fn reason(&self) -> &str {
        match &self.kind {
            Some(Kind::Corrected(corrected)) => &corrected.reason,
            Some(Kind::CorrectionUndone(undone)) => &undone.reason,
            Some(Kind::FilterEventUndone(undone)) => &undone.reason,
            _ => "",
        }
    }
}

impl ListReportsRequest {
    /// Asks for the reports that the previewed change would supersede. `None` without a preview.
    pub fn superseded_by(site_id: &str, previews: &[Preview]) -> Option<Self> {
        Some(Self {
            scope: Some(ReportScope { site_id: site_id.to_owned(), group_id: String::new() }),
            changed_start_time: previews.iter().map(|preview| preview.start_time).min_by_key(|time| micros(*time))?,
            changed_end_time: previews.iter().map(|preview| preview.end_time).max_by_key(|time| micros(*time))?,
        })
    }
}

impl Report {
    /// "revision 2 of the report of site north for 2026-03".
    pub fn name(&self) -> String {
        let ReportScope { site_id, group_id } = self.scope.clone().unwrap_or_default();
        let owner = if site_id.is_empty() { format!("group {group_id}") } else { format!("site {site_id}") };
        format!("revision {} of the report of {owner} for {}", self.revision, self.month)
    }
}
