//! A bed's status.

use api::v1::{DueCause, FilterStatus, Quality};
use carbon::{Basis, Campaigns, Cause};
use domain::site::Bed;

use crate::{bed::lead_of, intake::Heard};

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
    let time = heard.time.max(campaigns.current.as_ref().map(|(start, _)| *start)).unwrap_or_default();
    let (Basis { model, setup, factor }, (start, tracker)) = match (basis, &campaigns.current) {
        (Ok(basis), Some(current)) => (basis, current),
        (Ok(_), None) => return without_forecast(&bed.id, api::timestamp(time), "no reading has come yet"),
        (Err(reason), _) => return without_forecast(&bed.id, api::timestamp(time), reason),
    };
    let assessment = setup.assess(tracker, time, heard.outlet.map(|outlet| outlet * factor));
    let due = tracker.due();
    let doubts = [
        (!heard.doubt.is_empty(), heard.doubt.as_str()),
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
        time: api::timestamp(time),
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
        order_carbon: ordered || assessment.replace || tracker.may_be_due_within(lead_of(bed)),
        efficiency: Some(tracker.efficiency(setup)),
        target: model.options.target,
        campaign_start_time: api::timestamp(*start),
        suspected_change_time: tracker.suspected_change().and_then(api::timestamp),
        campaigns_learnt: model.lessons.len() as u32,
    }
}
