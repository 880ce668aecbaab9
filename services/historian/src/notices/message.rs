//! What a recipient is told.

use std::sync::Arc;

use api::{Timestamp, micros, v1};
use domain::time::timestamp;
use emissions::calendar::local;
use jiff::tz::TimeZone;
use runtime::AppliedSite;
use serde_json::json;

use crate::one_line;

const PAST: &str = "These alarms are past. They came to light when data that had been held up arrived.";

pub struct Item {
    pub alarm: v1::Alarm,
    /// None for a central outage.
    pub site: Option<Arc<AppliedSite>>,
}

impl Item {
    fn place(&self) -> String {
        let name = |site: &Arc<AppliedSite>| one_line(&site.name) + if site.simulated { " (simulated)" } else { "" };
        self.site.as_ref().map_or("All sites".to_owned(), name)
    }

    fn headline(&self) -> String {
        let cleared = if self.alarm.clear_time.is_some() { "Cleared: " } else { "" };
        format!("{cleared}{} at {}", self.alarm.title, self.place())
    }

    fn entry(&self) -> Entry {
        let v1::Alarm { site_id, alarm_id, subject_id, message, raise_time, clear_time, .. } = &self.alarm;
        let zone = self.site.as_ref().map_or(&TimeZone::UTC, |site| &site.timezone).clone();
        let time = |time: Option<Timestamp>| local(micros(time), &zone);
        let subject = if subject_id.is_empty() { String::new() } else { format!("{subject_id}: ") };
        let end = clear_time.map_or("still open".to_owned(), |_| format!("cleared {}", time(*clear_time)));
        Entry {
            headline: self.headline(),
            detail: one_line(&format!("{subject}{message}")),
            reference: format!("Alarm {site_id}/{alarm_id}, raised {}, {end}", time(*raise_time)),
            is_urgent: clear_time.is_none() && self.alarm.severity() == v1::Severity::Critical,
        }
    }

    fn json(&self) -> serde_json::Value {
        let (alarm, site) = (&self.alarm, self.site.as_ref());
        let time = |time: Option<Timestamp>| time.map(|_| timestamp(micros(time)).to_string());
        json!({
            "site_id": alarm.site_id,
            "site_name": site.map(|site| &site.name),
            "group_id": site.map(|site| &site.group),
            "simulated": site.is_some_and(|site| site.simulated),
            "alarm_id": alarm.alarm_id,
            "subject_id": alarm.subject_id,
            "kind": alarm.kind,
            "severity": if alarm.severity() == v1::Severity::Critical { "critical" } else { "warning" },
            "title": alarm.title,
            "message": alarm.message,
            "raise_time": time(alarm.raise_time),
            "clear_time": time(alarm.clear_time),
        })
    }
}

/// An alarm as three lines of plain text.
pub struct Entry {
    pub headline: String,
    pub detail: String,
    /// Its ID and times. Unlike the other two lines, it holds no free text.
    pub reference: String,
    /// Open and critical.
    pub is_urgent: bool,
}

pub struct Message {
    pub subject: String,
    pub introduction: Option<&'static str>,
    pub entries: Vec<Entry>,
    past: bool,
    alarms: Vec<serde_json::Value>,
}

impl Message {
    pub fn new(items: &[Item], past: bool) -> Self {
        let open = items.iter().filter(|item| item.alarm.clear_time.is_none()).count();
        let place = match items {
            [first, ..] if items.iter().all(|item| item.alarm.site_id == first.alarm.site_id) => first.place(),
            _ => "several sites".to_owned(),
        };
        let subject = match items {
            _ if past => format!("Past alarms at {place}: {}, of which {open} still open", items.len()),
            [only] => only.headline(),
            _ => format!("Alarms at {place}: {open} open, {} cleared", items.len() - open),
        };
        Self {
            subject,
            introduction: past.then_some(PAST),
            entries: items.iter().map(Item::entry).collect(),
            past,
            alarms: items.iter().map(Item::json).collect(),
        }
    }

    pub fn test() -> Self {
        Self {
            subject: "Test message".to_owned(),
            introduction: Some("Alarms will reach this address."),
            entries: Vec::new(),
            past: false,
            alarms: Vec::new(),
        }
    }

    /// Plain text.
    pub fn body(&self) -> String {
        let mut paragraphs = Vec::new();
        if let Some(introduction) = self.introduction {
            paragraphs.push(format!("{introduction}\n"));
        }
        for Entry { headline, detail, reference, .. } in &self.entries {
            paragraphs.push(format!("{headline}\n  {detail}\n  {reference}\n"));
        }
        paragraphs.join("\n")
    }

    /// Our own format.
    pub fn json(&self) -> serde_json::Value {
        let text = escape_html(&format!("{}\n\n{}", self.subject, self.body().trim_end()));
        json!({ "version": 1, "text": text, "past": self.past, "alarms": self.alarms })
    }
}

/// Chat services read `<…>` as a link or a mention unless it is escaped.
pub fn escape_html(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
