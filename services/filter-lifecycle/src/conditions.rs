//! The conditions of a bed that become alarms: one of each kind for each filling.

use api::v1::{Condition, ConditionKind, DueCause, FilterStatus};
use domain::{Micros, time::timestamp};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

const KINDS: [ConditionKind; 3] =
    [ConditionKind::OrderCarbon, ConditionKind::ReplaceCarbon, ConditionKind::UnrecordedFilterChange];

/// Which of [`KINDS`] hold.
pub type Raised = [bool; 3];

#[derive(Default, Serialize, Deserialize)]
pub struct Said {
    /// Empty where it is not known.
    messages: [String; 3],
    /// The filter change that they are about.
    change: Option<Micros>,
}

impl Said {
    /// The conditions that have begun or ended with this status, or whose dates have moved.
    pub fn update(
        &mut self,
        raised: &mut Raised,
        status: &FilterStatus,
        change: Option<Micros>,
        zone: &TimeZone,
    ) -> Vec<Condition> {
        let is_known = self.messages.iter().any(|message| !message.is_empty());
        let mut news = if is_known && change != self.change { Self::end_all(raised, status) } else { Vec::new() };
        self.change = change;
        let holding = [status.order_carbon, status.replace, status.suspected_change_time.is_some()];
        for (index, holds) in holding.into_iter().enumerate() {
            let message = if holds { message(KINDS[index], status, zone) } else { String::new() };
            if holds != raised[index] || (holds && message != self.messages[index]) {
                news.push(condition(KINDS[index], status, message.clone()));
            }
            raised[index] = holds;
            self.messages[index] = message;
        }
        news
    }

    pub fn end_all(raised: &mut Raised, status: &FilterStatus) -> Vec<Condition> {
        let ended = KINDS.into_iter().zip(std::mem::take(raised)).filter(|(_, was_raised)| *was_raised);
        ended.map(|(kind, _)| condition(kind, status, String::new())).collect()
    }
}

/// One without a message has ended.
fn condition(kind: ConditionKind, status: &FilterStatus, message: String) -> Condition {
    Condition {
        kind: kind.into(),
        subject_id: status.bed_id.clone(),
        part: String::new(),
        time: status.time,
        active: !message.is_empty(),
        message,
    }
}

fn message(kind: ConditionKind, status: &FilterStatus, zone: &TimeZone) -> String {
    let day = |time| zone.to_datetime(timestamp(api::micros(time))).date();
    let why = match status.due_cause() {
        DueCause::Limit => "the outlet reaches its emission limit".to_owned(),
        _ => format!("the efficiency falls below {}%", status.target),
    };
    let bed = &status.bed_id;
    match kind {
        ConditionKind::OrderCarbon => {
            let [due, low, high] = [status.due_time, status.due_low_time, status.due_high_time].map(day);
            format!("Order carbon for bed {bed}: {why} about {due} (between {low} and {high})")
        }
        ConditionKind::ReplaceCarbon => format!("Replace the carbon of bed {bed} now: {why}"),
        _ => {
            let since = day(status.suspected_change_time);
            format!(
                "Was the carbon of bed {bed} changed about {since}? Its outlet looks fresh; record the change or deny it"
            )
        }
    }
}
