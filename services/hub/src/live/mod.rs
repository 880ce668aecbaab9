//! The three answers as they are now, and as they are made.

mod feed;
mod set_aside;
mod subscriber;
mod view;

use std::sync::Arc;

use api::{
    micros,
    request::{next_page, page_size},
    v1::{live_service_server::LiveService, *},
};
use domain::{
    Micros,
    time::{MINUTE, SECOND, now},
};
use pipeline::{Kind, Record, archive::CLOCK_TOLERANCE, shard_of};
use runtime::{Action, AppliedSite, Caller, Context};
use tonic::{Request, Response, Status};

use set_aside::Stopped;
use view::View;

const STALE_AFTER: Micros = 5 * MINUTE;

/// A slow source has its own period as well, as no value is due before that has passed.
fn is_stale(reading: &Reading, now: Micros) -> bool {
    let oldest = now - STALE_AFTER - Micros::from(reading.period_seconds) * SECOND;
    !(oldest..=now + CLOCK_TOLERANCE).contains(&micros(reading.time))
}

pub struct Live {
    context: Context,
    view: Arc<View>,
    stopped: Stopped,
}

impl Live {
    pub fn start(context: &Context) -> Self {
        Self { context: context.clone(), view: View::start(context), stopped: Stopped::start(context) }
    }

    fn status(&self, site: &AppliedSite, left_out: &[Kind]) -> SiteStatus {
        let mut status = SiteStatus { site: Some(site.describe()), ..Default::default() };
        self.view.visit_latest(shard_of(&self.context, &site.id), &site.id, |entry| {
            // A revision of the description may have taken the subject away.
            if left_out.iter().any(|kind| entry.is(*kind)) || site.subjects().all(|(_, id)| id != entry.subject_id) {
                return;
            }
            match entry.record() {
                Ok(Record::Reading(reading)) => status.readings.push(reading),
                Ok(Record::FilterStatus(filter)) => status.filters.push(filter),
                Ok(Record::Advice(advice)) => status.advice.push(advice),
                Ok(Record::GatewayStatus(gateway)) => status.gateways.push(gateway),
                Ok(Record::PointHealth(health)) => status.health.push(health),
                Ok(Record::PlantState(state)) => status.plant_states.push(state),
                _ => {}
            }
        });
        for reading in status.readings.iter().filter(|reading| is_stale(reading, now())) {
            let beds = site
                .beds
                .iter()
                .filter(|bed| site.subject(domain::site::Subject::Point, &bed.outlet) == Ok(&reading.point_id));
            status.stale_ids.extend([&reading.point_id].into_iter().chain(beds.map(|bed| &bed.id)).cloned());
        }
        for id in self.stopped.subject_ids(site) {
            if !status.stale_ids.contains(&id) {
                status.stale_ids.push(id);
            }
        }
        status
    }
}

#[tonic::async_trait]
impl LiveService for Live {
    type SubscribeReadingsStream = feed::Stream<SubscribeReadingsResponse>;
    type SubscribeFilterStatusStream = feed::Stream<SubscribeFilterStatusResponse>;
    type SubscribeAdviceStream = feed::Stream<SubscribeAdviceResponse>;

    async fn get_site_status(
        &self,
        request: Request<GetSiteStatusRequest>,
    ) -> Result<Response<GetSiteStatusResponse>, Status> {
        let (_, site) = self.context.authorize(&request, Action::Read, &request.get_ref().site_id).await?;
        Ok(Response::new(GetSiteStatusResponse { status: Some(self.status(&site, &[])) }))
    }

    async fn list_site_status(
        &self,
        request: Request<ListSiteStatusRequest>,
    ) -> Result<Response<ListSiteStatusResponse>, Status> {
        let (caller, asked) = (Caller::of(&request, Action::Read)?, request.get_ref());
        let size = page_size(asked.page_size);
        let sites = self.context.sites.list(&caller.scope, &asked.group_id, &asked.page_token, size).await?;
        let next_page_token = next_page(&sites, size, |site| site.id.clone());
        let sites = sites.iter().map(|site| self.status(site, &[Kind::PointHealth, Kind::PlantState])).collect();
        Ok(Response::new(ListSiteStatusResponse { sites, next_page_token }))
    }

    async fn subscribe_readings(
        &self,
        request: Request<SubscribeReadingsRequest>,
    ) -> Result<Response<Self::SubscribeReadingsStream>, Status> {
        let wrap =
            |site_id, reading, cursor| Some(SubscribeReadingsResponse { site_id, reading: Some(reading), cursor });
        self.subscribe(Caller::of(&request, Action::Read)?, request.into_inner().subscription, wrap).await
    }

    async fn subscribe_filter_status(
        &self,
        request: Request<SubscribeFilterStatusRequest>,
    ) -> Result<Response<Self::SubscribeFilterStatusStream>, Status> {
        let wrap =
            |site_id, status, cursor| Some(SubscribeFilterStatusResponse { site_id, status: Some(status), cursor });
        self.subscribe(Caller::of(&request, Action::Read)?, request.into_inner().subscription, wrap).await
    }

    async fn subscribe_advice(
        &self,
        request: Request<SubscribeAdviceRequest>,
    ) -> Result<Response<Self::SubscribeAdviceStream>, Status> {
        let wrap = |site_id, advice: Advice, cursor| {
            (!advice.has_expired(now())).then_some(SubscribeAdviceResponse { site_id, advice: Some(advice), cursor })
        };
        self.subscribe(Caller::of(&request, Action::Read)?, request.into_inner().subscription, wrap).await
    }
}
