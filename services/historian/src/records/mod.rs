//! Lists what the archive holds.

mod readings;

use std::ops::Range;

use api::{
    micros,
    request::{invalid, optional_time},
    v1::{record_service_server::RecordService, *},
};
use domain::Micros;
use pipeline::{
    Cursor, Payload,
    history::{self, Query},
};
use runtime::{Action, Context};
use tonic::{Request, Response, Status};

pub struct Records(pub Context);

impl Records {
    /// A page's records, and the next page's token.
    async fn page<T: Payload, R: Sync>(
        &self,
        request: &Request<R>,
        asked: &Option<RecordQuery>,
    ) -> Result<(Vec<T>, String), Status> {
        let asked = asked.clone().unwrap_or_default();
        self.0.authorize(request, Action::Read, &asked.site_id).await?;
        let page = history::page(&self.0, &query_of(&asked)?).await?;
        let next_page_token = page.next.map(|next| next.to_string()).unwrap_or_default();
        Ok((page.records.into_iter().map(|(_, record)| record).collect(), next_page_token))
    }
}

fn query_of(asked: &RecordQuery) -> Result<Query, Status> {
    let after = match asked.page_token.as_str() {
        "" => Cursor::default(),
        token => token.parse().map_err(|_| damaged_token())?,
    };
    Ok(Query { times: times(asked)?, subject_id: asked.subject_id.clone(), after, ..Query::site(&asked.site_id) })
}

fn damaged_token() -> Status {
    invalid("the page token is damaged")
}

fn times(asked: &RecordQuery) -> Result<Range<Micros>, Status> {
    let start = optional_time("start_time", asked.start_time)?.unwrap_or(Micros::MIN);
    Ok(start..optional_time("end_time", asked.end_time)?.unwrap_or(Micros::MAX))
}

/// Cuts a run's ends back to scans within `times`.
fn trim(run: &mut ScanRun, times: &Range<Micros>) {
    let within = |scan: &Scan| times.contains(&micros(scan.time));
    run.scans.truncate(run.scans.iter().rposition(within).map_or(0, |last| last + 1));
    let early = run.scans.iter().position(within).unwrap_or(0);
    run.scans.drain(..early);
    run.first_sequence += early as u64;
}

#[tonic::async_trait]
impl RecordService for Records {
    async fn list_scans(&self, request: Request<ListScansRequest>) -> Result<Response<ListScansResponse>, Status> {
        let (mut runs, next_page_token) = self.page(&request, &request.get_ref().query).await?;
        let times = times(&request.into_inner().query.unwrap_or_default())?;
        runs.iter_mut().for_each(|run| trim(run, &times));
        runs.retain(|run| !run.scans.is_empty());
        Ok(Response::new(ListScansResponse { runs, next_page_token }))
    }

    async fn list_readings(
        &self,
        request: Request<ListReadingsRequest>,
    ) -> Result<Response<ListReadingsResponse>, Status> {
        let asked = request.get_ref().query.clone().unwrap_or_default();
        self.0.authorize(&request, Action::Read, &asked.site_id).await?;
        let (readings, next_page_token) = readings::page(&self.0, &asked).await?;
        Ok(Response::new(ListReadingsResponse { readings, next_page_token }))
    }

    async fn list_filter_status(
        &self,
        request: Request<ListFilterStatusRequest>,
    ) -> Result<Response<ListFilterStatusResponse>, Status> {
        let (statuses, next_page_token) = self.page(&request, &request.get_ref().query).await?;
        Ok(Response::new(ListFilterStatusResponse { statuses, next_page_token }))
    }

    async fn list_advice(&self, request: Request<ListAdviceRequest>) -> Result<Response<ListAdviceResponse>, Status> {
        let (advice, next_page_token) = self.page(&request, &request.get_ref().query).await?;
        Ok(Response::new(ListAdviceResponse { advice, next_page_token }))
    }

    async fn list_plant_states(
        &self,
        request: Request<ListPlantStatesRequest>,
    ) -> Result<Response<ListPlantStatesResponse>, Status> {
        let (states, next_page_token) = self.page(&request, &request.get_ref().query).await?;
        Ok(Response::new(ListPlantStatesResponse { states, next_page_token }))
    }
}
