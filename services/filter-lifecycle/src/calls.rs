use std::sync::Arc;

use api::{
    Answer,
    request::{self, invalid, text},
    v1::{event::Kind, filter_service_server::FilterService, *},
};
use carbon::{Deed, Logbook};
use domain::{
    Micros,
    site::{Bed, Subject},
    time::timestamp,
};
use pipeline::{Append, NewEvent};
use runtime::{Action, AppliedSite, Caller, Context};
use tonic::{Request, Response, Status};

use crate::{logbook, tables, views};

pub struct Calls(pub Context);

/// Who is calling about which bed.
struct Call<'a> {
    context: &'a Context,
    caller: Arc<Caller>,
    site: Arc<AppliedSite>,
    bed: Bed,
}

impl Calls {
    async fn call<T: Sync>(
        &self,
        request: &Request<T>,
        action: Action,
        site_id: &str,
        bed_id: &str,
    ) -> Result<Call<'_>, Status> {
        let (caller, site) = self.0.authorize(request, action, site_id).await?;
        let bed = site.bed(site.resolve(Subject::Bed, bed_id)?).expect("the ID was resolved").clone();
        Ok(Call { context: &self.0, caller, site, bed })
    }
}

impl Call<'_> {
    fn event(&self, effective: Option<Micros>, summary: String, kind: Kind) -> NewEvent<'_> {
        NewEvent { who: &self.caller.who, site_id: &self.site.id, subject_id: &self.bed.id, effective, summary, kind }
    }

    async fn record(&self, effective: Option<Micros>, summary: String, kind: Kind) -> Result<Option<Event>, Status> {
        Ok(Some(pipeline::record_event(self.context, self.event(effective, summary, kind)).await?))
    }

    async fn require(&self, holds: impl Fn(FilterStatus) -> bool, otherwise: &str) -> Result<(), Status> {
        let status = tables::status(&self.context.db, &self.site.id, &self.bed.id).await?;
        let refusal = || Status::failed_precondition(format!("bed {:?} {otherwise}", self.bed.id));
        status.is_some_and(holds).then_some(()).ok_or_else(refusal)
    }
}

/// `words` after `lead`, if there are any.
fn clause(lead: &str, words: &str) -> String {
    if words.is_empty() { String::new() } else { format!("{lead}{words}") }
}

#[tonic::async_trait]
impl FilterService for Calls {
    async fn list_filters(&self, request: Request<ListFiltersRequest>) -> Answer<ListFiltersResponse> {
        let caller = Caller::of(&request, Action::Read)?;
        views::list(&self.0, &caller.scope, request.get_ref()).await.map(Response::new)
    }

    async fn get_filter_curve(&self, request: Request<GetFilterCurveRequest>) -> Answer<GetFilterCurveResponse> {
        let asked = request.get_ref();
        let call = self.call(&request, Action::Read, &asked.site_id, &asked.bed_id).await?;
        views::curve(&self.0, &call.site, &call.bed).await.map(Response::new)
    }

    async fn assess_campaign(&self, request: Request<AssessCampaignRequest>) -> Answer<AssessCampaignResponse> {
        let asked = request.get_ref();
        let call = self.call(&request, Action::Read, &asked.site_id, &asked.bed_id).await?;
        views::assess(&self.0, &call.site, &call.bed, request.into_inner().rows).await.map(Response::new)
    }

    async fn record_filter_change(
        &self,
        request: Request<RecordFilterChangeRequest>,
    ) -> Answer<RecordFilterChangeResponse> {
        let asked = request.get_ref();
        let call = self.call(&request, Action::Operate, &asked.site_id, &asked.bed_id).await?;
        let (time, changed_by) = (request::past("time", asked.time)?, text("changed_by", &asked.changed_by)?);
        if let Some(kg) = asked.carbon_kg.filter(|kg| !(0.001..=1e6).contains(kg)) {
            return Err(invalid(format_args!("carbon_kg must be from 0.001 to 1000000, not {kg}")));
        }
        let mass = asked.carbon_kg.map(|kg| format!(" ({kg} kg)")).unwrap_or_default();
        let summary = format!("changed the carbon of bed {}{mass}{}", call.bed.id, clause(", done by ", &changed_by));
        let kind = Kind::FilterChanged(FilterChanged { carbon_kg: asked.carbon_kg, changed_by });
        Ok(Response::new(RecordFilterChangeResponse { event: call.record(Some(time), summary, kind).await? }))
    }

    async fn record_efficiency(&self, request: Request<RecordEfficiencyRequest>) -> Answer<RecordEfficiencyResponse> {
        let asked = request.get_ref();
        let call = self.call(&request, Action::Operate, &asked.site_id, &asked.bed_id).await?;
        let time = request::past("time", asked.time)?;
        let efficiency = asked.efficiency.ok_or_else(|| invalid("efficiency is missing"))?;
        carbon::check_efficiency(efficiency).map_err(invalid)?;
        let summary = format!("measured an efficiency of {efficiency}% at bed {}", call.bed.id);
        let kind = Kind::EfficiencyMeasured(EfficiencyMeasured { efficiency });
        Ok(Response::new(RecordEfficiencyResponse { event: call.record(Some(time), summary, kind).await? }))
    }

    async fn undo_filter_event(&self, request: Request<UndoFilterEventRequest>) -> Answer<UndoFilterEventResponse> {
        let asked = request.get_ref();
        let call = self.call(&request, Action::Operate, &asked.site_id, &asked.bed_id).await?;
        let (reason, bed_id) = (text("reason", &asked.reason)?, &call.bed.id);
        let mut append = Append::begin(&self.0, &[&call.site.id]).await?;
        let mut logbook = Logbook::default();
        for event in tables::events(&mut append.tx, &call.site.id, bed_id).await? {
            logbook::enter(&mut logbook, &event, None);
        }
        let named = logbook.notes().iter().filter_map(|note| match note.deed {
            Deed::Change { .. } if [0, note.event_id].contains(&asked.event_id) => Some((note, "filter change")),
            Deed::Measurement { .. } if asked.event_id == note.event_id => Some((note, "measurement")),
            _ => None,
        });
        let (note, what) = named.max_by_key(|(note, _)| note.event_id).ok_or_else(|| match asked.event_id {
            0 => Status::not_found(format!("bed {bed_id:?} has no filter change to undo")),
            id => {
                Status::not_found(format!("event {id} is no standing filter change or measurement of bed {bed_id:?}"))
            }
        })?;
        let summary =
            format!("undid the {what} of {:.0} at bed {bed_id}{}", timestamp(note.time), clause(": ", &reason));
        let kind = Kind::FilterEventUndone(FilterEventUndone { event_id: note.event_id, reason });
        let event = append.event(call.event(None, summary, kind)).await?;
        append.commit().await?;
        Ok(Response::new(UndoFilterEventResponse { event: Some(event) }))
    }

    async fn clear_verdict(&self, request: Request<ClearVerdictRequest>) -> Answer<ClearVerdictResponse> {
        let asked = request.get_ref();
        let call = self.call(&request, Action::Operate, &asked.site_id, &asked.bed_id).await?;
        let reason = text("reason", &asked.reason)?;
        if reason.is_empty() {
            return Err(invalid("reason is missing: a verdict is cleared only with one"));
        }
        call.require(|status| status.replace, "has no \"replace\" verdict to clear").await?;
        let summary = format!("cleared the verdict of bed {}: {reason}", call.bed.id);
        let event = call.record(None, summary, Kind::VerdictCleared(VerdictCleared { reason })).await?;
        Ok(Response::new(ClearVerdictResponse { event }))
    }

    async fn deny_filter_change(&self, request: Request<DenyFilterChangeRequest>) -> Answer<DenyFilterChangeResponse> {
        let asked = request.get_ref();
        let call = self.call(&request, Action::Operate, &asked.site_id, &asked.bed_id).await?;
        call.require(|status| status.suspected_change_time.is_some(), "has no suspected change to deny").await?;
        let summary = format!("said that the carbon of bed {} was not changed", call.bed.id);
        let event = call.record(None, summary, Kind::FilterChangeDenied(FilterChangeDenied {})).await?;
        Ok(Response::new(DenyFilterChangeResponse { event }))
    }
}
