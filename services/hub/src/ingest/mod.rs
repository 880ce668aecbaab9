//! Scans and plant state on their way into the journal.

mod backlog;
mod changes;
mod import;
mod order;
mod pieces;
mod units;
mod writer;

use std::{collections::HashSet, sync::Arc};

use api::{
    request::{self, at_most, finite, invalid, optional_time},
    v1::{ingest_service_server::IngestService, *},
};
use domain::{site::Subject, time::now};
use runtime::{Action, Context};
use tonic::{Request, Response, Status};

use backlog::Backlog;
use import::ImportSlots;
use writer::Writer;

const MOST_STATES: usize = 4096;

#[derive(Clone)]
pub struct Ingest {
    context: Context,
    writer: Writer,
    backlog: Arc<Backlog>,
    import_slots: Arc<ImportSlots>,
}

impl Ingest {
    pub fn start(context: &Context) -> Self {
        Self {
            context: context.clone(),
            writer: Writer::start(context),
            backlog: Arc::new(Backlog::start(context)),
            import_slots: Arc::default(),
        }
    }
}

#[tonic::async_trait]
impl IngestService for Ingest {
    async fn push_scans(&self, request: Request<PushScansRequest>) -> Result<Response<PushScansResponse>, Status> {
        let (_, site) = self.context.authorize(&request, Action::PushScans, &request.get_ref().site_id).await?;
        let mut push = request.into_inner();
        let run = push.run.get_or_insert_default();
        run.gateway_id = site.resolve(Subject::Gateway, &run.gateway_id)?.to_owned();
        run.arrival_time = api::timestamp(now());
        run.imported = false;
        check_run(run)?;
        if let Some(status) = &mut push.status {
            at_most("bytes of status", api::Message::encoded_len(status), 16 << 10)?;
            (status.gateway_id, status.arrival_time) = (run.gateway_id.clone(), run.arrival_time);
        }

        let next = self.store_scans(push, &site).await?;
        Ok(Response::new(PushScansResponse { next, centre_time: api::timestamp(now()) }))
    }

    async fn push_plant_state(
        &self,
        request: Request<PushPlantStateRequest>,
    ) -> Result<Response<PushPlantStateResponse>, Status> {
        let (_, site) = self.context.authorize(&request, Action::ReportPlant, &request.get_ref().site_id).await?;
        let mut states = request.into_inner().states;
        at_most("states", states.len(), MOST_STATES)?;
        let arrival = now();
        for state in &mut states {
            state.plant_id = site.resolve(Subject::Plant, &state.plant_id)?.to_owned();
            let names: Vec<_> = site.plant(&state.plant_id).into_iter().flat_map(|plant| plant.names()).collect();
            for (name, value) in &state.values {
                if !names.contains(&name.as_str()) {
                    return Err(invalid(format_args!("the plant has no {name:?}; it has {}", names.join(", "))));
                }
                finite(name, *value)?;
            }
            state.time = api::timestamp(optional_time("a state's time", state.time)?.unwrap_or(arrival));
            state.arrival_time = api::timestamp(arrival);
            if state.quality == 0 {
                state.set_quality(Quality::Good);
            }
        }
        self.store_states(states, &site).await?;
        Ok(Response::new(PushPlantStateResponse {}))
    }

    async fn import_scans(
        &self,
        request: Request<ImportScansRequest>,
    ) -> Result<Response<ImportScansResponse>, Status> {
        let (caller, site) = self.context.authorize(&request, Action::Operate, &request.get_ref().site_id).await?;
        let mut rows = request.into_inner();
        rows.gateway_id = site.resolve(Subject::Gateway, &rows.gateway_id)?.to_owned();
        check_channels(rows.channels.iter().map(|channel| &channel.name))?;
        import::check(&rows)?;
        // It goes on if its caller leaves, as its event has by then counted all of its rows.
        let ingest = self.clone();
        let work = tokio::spawn(async move { ingest.import(&rows, &site, &caller.who).await });
        Ok(Response::new(work.await.map_err(|error| Status::internal(error.to_string()))??))
    }
}

fn check_channels<'a>(mut names: impl ExactSizeIterator<Item = &'a String>) -> Result<(), Status> {
    const LONGEST: usize = ScanRun::MAX_CHANNEL_NAME_BYTES;
    at_most("channels", names.len(), ScanRun::MAX_CHANNELS)?;
    let mut seen = HashSet::with_capacity(names.len());
    if let Some(name) = names.find(|name| name.len() > LONGEST || !seen.insert(*name)) {
        return Err(invalid(format_args!("the channel {name:.64} is named twice, or in more than {LONGEST} bytes")));
    }
    Ok(())
}

fn check_run(run: &mut ScanRun) -> Result<(), Status> {
    at_most("scans", run.scans.len(), ScanRun::MAX_SCANS)?;
    check_channels(run.channels.iter())?;
    if run.epoch == 0 && !run.scans.is_empty() {
        return Err(invalid("scans need an epoch other than 0"));
    }
    if run.first_sequence >= 1 << 62 {
        return Err(invalid("first_sequence is beyond any real count of scans"));
    }
    for scan in &mut run.scans {
        request::time("a scan's time", scan.time)?;
        if scan.values.len() != run.channels.len() {
            return Err(invalid(format_args!(
                "a scan has {} values for {} channels",
                scan.values.len(),
                run.channels.len()
            )));
        }
        // A float signal can carry infinity. Refusing it would hold up the gateway's whole spool.
        scan.values.iter_mut().filter(|value| value.is_infinite()).for_each(|value| *value = f64::NAN);
    }
    Ok(())
}
