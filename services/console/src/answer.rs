//! The three answers in a few words each, as the fleet and the site page both give them.

use api::v1::{self, Quality, Verdict};
use chart::number;
use domain::{
    Micros,
    time::{HOUR, now},
};
use maud::{Markup, Render, html};

use crate::view::{self, Level, time};

#[derive(Default)]
pub struct Answer {
    pub level: Level,
    headline: String,
    unit: String,
    detail: String,
}

impl Answer {
    fn new(level: Level, headline: &str, detail: impl Into<String>) -> Self {
        Self { level, headline: headline.to_owned(), unit: String::new(), detail: detail.into() }
    }

    /// An old or bad reading shows no number.
    pub fn concentration(status: &v1::SiteStatus, point_id: &str) -> Self {
        let Some(reading) = status.readings.iter().find(|reading| reading.point_id == point_id) else {
            return Self::new(Level::Calm, "No readings yet", "Waiting for the gateway");
        };
        if status.stale_ids.contains(&reading.point_id) {
            return Self::new(Level::Warning, "Stale", format!("Last reading {}", time::ago(reading.time)));
        }
        let Some(value) = reading.value else {
            return Self::new(Level::Warning, "No value", view::sentence(&reading.reason));
        };
        let (level, detail) = match reading.quality() {
            Quality::Good => {
                (Level::Calm, format!("Good data · {}", view::enum_words(reading.state().as_str_name(), 2)))
            }
            _ => (Level::Warning, format!("Uncertain: {}", reading.reason)),
        };
        let headline = if reading.at_least { format!("≥ {}", number(value)) } else { number(value) };
        Self { level, headline, unit: reading.unit.clone(), detail }
    }

    pub fn filter(status: &v1::SiteStatus, bed_id: &str) -> Self {
        let Some(filter) = status.filters.iter().find(|filter| filter.bed_id == bed_id) else {
            return Self::new(Level::Calm, "No verdict yet", "Waiting for readings");
        };
        if filter.replace {
            return Self::new(Level::Critical, "Replace now", "The carbon is spent");
        }
        if status.stale_ids.contains(&filter.bed_id) {
            return Self::new(Level::Warning, "Stale", format!("Last verdict {}", time::ago(filter.time)));
        }
        if filter.quality() == Quality::Bad {
            return Self::new(Level::Warning, "No verdict", view::sentence(&filter.reason));
        }
        let age = now() - api::micros(filter.time);
        let left = |hours: f64| ((hours * HOUR as f64) as Micros).saturating_sub(age).max(0);
        let doubt = if filter.quality() == Quality::Good { "" } else { " · uncertain" };
        let interval = time::between(left(filter.remaining_low), left(filter.remaining_high));
        let level = if filter.order_carbon { Level::Warning } else { Level::Calm };
        let headline = match left(filter.remaining_hours) {
            ..HOUR => "Due now".to_owned(),
            remaining => format!("{} left", time::duration(remaining)),
        };
        Self::new(level, &headline, interval + doubt)
    }

    pub fn advice(status: &v1::SiteStatus, plant_id: &str) -> Self {
        let Some(advice) = status.advice.iter().find(|advice| advice.plant_id == plant_id) else {
            return Self::new(Level::Calm, "No advice yet", "Waiting for plant state");
        };
        if is_expired(advice) {
            return Self::new(Level::Warning, "Stale", format!("Last advice {}", time::ago(advice.time)));
        }
        let setpoints = advice
            .setpoints
            .iter()
            .map(|(name, &value)| format!("{} {}", view::words(name), number(value)).replace(' ', "\u{a0}"));
        let setpoints = setpoints.collect::<Vec<_>>().join(" · ");
        match advice.verdict() {
            // Without a prediction, to hold is all that it can say.
            Verdict::Hold if advice.outcomes.is_empty() => {
                Self::new(Level::Calm, "No advice", view::sentence(&advice.reason))
            }
            Verdict::Move | Verdict::Hold if advice.mode() == v1::PlantMode::ClosedLoop => {
                Self::new(Level::Calm, "In closed loop", setpoints)
            }
            Verdict::Move => Self::new(Level::Calm, "Move setpoints", setpoints),
            Verdict::Hold => Self::new(Level::Calm, "Hold setpoints", setpoints),
            Verdict::Infeasible => Self::new(Level::Warning, "Limits cannot be kept", setpoints),
            _ => Self::new(Level::Warning, "Needs an operator", view::sentence(&advice.reason)),
        }
    }
}

pub fn is_expired(advice: &v1::Advice) -> bool {
    advice.has_expired(now())
}

impl Render for Answer {
    fn render(&self) -> Markup {
        html! {
            div.answer {
                b class=(self.level.class()) { (self.headline) @if !self.unit.is_empty() { " " span.unit { (self.unit) } } }
                small { (self.detail) }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_never_shown_without_its_quality() {
        let reading =
            v1::Reading { point_id: "stack".into(), value: Some(12.34), at_least: true, ..Default::default() };
        let reading = v1::Reading { quality: Quality::Uncertain.into(), reason: "saturated".into(), ..reading };
        let mut status = v1::SiteStatus { readings: vec![reading], ..Default::default() };
        let shown = |status: &v1::SiteStatus| Answer::concentration(status, "stack").render().into_string();
        assert!(shown(&status).contains("≥ 12.3") && shown(&status).contains("Uncertain: saturated"));
        status.stale_ids.push("stack".into());
        assert!(shown(&status).contains("Stale") && !shown(&status).contains("12.3"));
    }
}
