//! Scans and plant state on their way into the journal.

mod backlog;
mod order;
mod pieces;
mod writer;

use std::collections::HashSet;

use api::{
    request::{self, at_most, finite, invalid, optional_time},
    v1::{ingest_service_server::IngestService, *},
};
use domain::{site::Subject, time::now};
use runtime::{Action, Context};
use tonic::{Request, Response, Status};

use backlog::Backlog;
use writer::Writer;

const MOST_STATES: usize = 4096;

pub struct Ingest {
    context: Context,
    writer: Writer,
    backlog: Backlog,
}

impl Ingest {
    pub fn start(context: &Context) -> Self {
        Self { context: context.clone(), writer: Writer::start(context), backlog: Backlog::start(context) }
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
}

fn check_run(run: &mut ScanRun) -> Result<(), Status> {
    at_most("scans", run.scans.len(), ScanRun::MAX_SCANS)?;
    at_most("channels", run.channels.len(), ScanRun::MAX_CHANNELS)?;
    if run.epoch == 0 && !run.scans.is_empty() {
        return Err(invalid("scans need an epoch other than 0"));
    }
    if run.first_sequence >= 1 << 62 {
        return Err(invalid("first_sequence is beyond any real count of scans"));
    }
    let mut names = HashSet::with_capacity(run.channels.len());
    if let Some(name) = run.channels.iter().find(|name| name.len() > 256 || !names.insert(name.as_str())) {
        return Err(invalid(format_args!("the channel {name:.64} is named twice, or in more than 256 bytes")));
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
