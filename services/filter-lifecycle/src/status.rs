//! What is said of a bed: its status, and the conditions that become alarms.

use api::v1::{Condition, ConditionKind, DueCause, FilterStatus, Quality};
use carbon::Cause;
use domain::{
    Micros,
    site::Bed,
    time::{DAY, timestamp},
};

use crate::campaigns::{Basis, Campaigns};

/// The outlet as last heard of.
pub struct Heard<'a> {
    pub time: Micros,
    pub outlet: Option<f64>,
    /// Why its readings are missing or in doubt; empty if they are not.
    pub doubt: &'a str,
}

pub fn without_forecast(bed_id: &str, time: Option<api::Timestamp>, reason: &str) -> FilterStatus {
    FilterStatus {
        bed_id: bed_id.to_owned(),
        time,
        remaining_hours: f64::NAN,
        remaining_low: f64::NAN,
        remaining_high: f64::NAN,
        quality: Quality::Bad.into(),
        reason: reason.to_owned(),
        ..FilterStatus::default()
    }
}

/// `ordered` is whether carbon has been called for already in this campaign.
pub fn of(
    bed: &Bed,
    campaigns: &Campaigns,
    basis: &Result<Basis, String>,
    heard: &Heard,
    ordered: bool,
) -> FilterStatus {
    let (Basis { model, setup }, (start, tracker)) = match (basis, &campaigns.current) {
        (Ok(basis), Some(current)) => (basis, current),
        (Ok(_), None) => return without_forecast(&bed.id, api::timestamp(heard.time), "no reading has come yet"),
        (Err(reason), _) => return without_forecast(&bed.id, api::timestamp(heard.time), reason),
    };
    let (assessment, due) = (setup.assess(tracker, heard.time, heard.outlet), tracker.due());
    let doubts = [
        (!heard.doubt.is_empty(), heard.doubt),
        (
            tracker.suspected_change().is_some(),
            "the outlet looks as if the carbon was changed, but no change is recorded",
        ),
        (
            campaigns.logbook.current().change().is_none(),
            "no filter change is recorded, so the carbon is taken as fresh at the first reading",
        ),
        (
            tracker.limit_beyond_fresh_carbon(setup),
            "even fresh carbon would breach one of the outlet's limits, so the date leaves that one out",
        ),
    ];
    let reason = doubts.iter().filter(|doubt| doubt.0).map(|doubt| doubt.1).collect::<Vec<_>>().join("; ");
    FilterStatus {
        bed_id: bed.id.clone(),
        time: api::timestamp(heard.time),
        replace: assessment.replace,
        remaining_hours: assessment.remaining.middle,
        remaining_low: assessment.remaining.low,
        remaining_high: assessment.remaining.high,
        quality: if reason.is_empty() { Quality::Good } else { Quality::Uncertain }.into(),
        reason,
        model_id: campaigns.model_id.clone(),
        due_time: api::timestamp(due.time.middle),
        due_low_time: api::timestamp(due.time.low),
        due_high_time: api::timestamp(due.time.high),
        due_cause: if due.cause == Cause::Limit { DueCause::Limit } else { DueCause::Efficiency }.into(),
        order_carbon: ordered
            || assessment.replace
            || ((due.time.low - heard.time) as f64) < bed.lead_days * DAY as f64,
        efficiency: Some(tracker.efficiency(setup)),
        target: model.options.target,
        campaign_start_time: api::timestamp(*start),
        suspected_change_time: tracker.suspected_change().and_then(api::timestamp),
        campaigns_learnt: model.lessons.len() as u32,
    }
}

/// Which conditions hold: order carbon, replace it, and a change that nobody recorded.
pub type Raised = [bool; 3];

/// The conditions that have begun or ended with this status.
pub fn changed_conditions(status: &FilterStatus, raised: &mut Raised) -> Vec<Condition> {
    let now = [status.order_carbon, status.replace, status.suspected_change_time.is_some()];
    let before = std::mem::replace(raised, now);
    let kinds = [ConditionKind::OrderCarbon, ConditionKind::ReplaceCarbon, ConditionKind::UnrecordedFilterChange];
    let condition = |index: usize| Condition {
        kind: kinds[index].into(),
        subject_id: status.bed_id.clone(),
        part: String::new(),
        time: status.time,
        active: now[index],
        message: if now[index] { message(kinds[index], status) } else { String::new() },
    };
    (0..3).filter(|index| now[*index] != before[*index]).map(condition).collect()
}

fn message(kind: ConditionKind, status: &FilterStatus) -> String {
    let day = |time| timestamp(api::micros(time)).strftime("%Y-%m-%d").to_string();
    let why = match status.due_cause() {
        DueCause::Limit => "the outlet reaches its emission limit".to_owned(),
        _ => format!("the efficiency falls below {}%", status.target),
    };
    let bed = &status.bed_id;
    match kind {
        ConditionKind::OrderCarbon => {
            let (due, low, high) = (day(status.due_time), day(status.due_low_time), day(status.due_high_time));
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
