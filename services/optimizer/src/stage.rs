//! The stage that feeds each plant's supervisor and carries out what it asks for.

use std::sync::Arc;

use api::v1::{self, ConditionKind, event};
use domain::{Micros, Site, site::Plant};
use pipeline::{BySubject, Commit, Entry, Kind, Output, Record, SiteState, Spec, Stage, Topic};
use runtime::{AppliedSite, Context};
use serde::{Deserialize, Serialize};
use setpoint::{
    Planner,
    supervisor::{Alarm, Effect, Issued, Mode, Path, Prompt, Sample, Supervisor},
};
use store::Transaction;
use tonic::Code;

use crate::{
    handshake::AdviceId,
    planners::Planners,
    rows::{Rows, Unsaved},
    wire,
};

pub const NAME: &str = "optimizer";

pub struct Advising {
    pub planners: Arc<Planners>,
}

/// One plant's part of the stage's state.
#[derive(Default, Serialize, Deserialize)]
pub struct Followed {
    pub supervisor: Supervisor,
    pub model_id: String,
    pub mode_set_by: String,
    /// The last event that has been applied.
    pub event_id: i64,
    from_gateway: bool,
    unsaved: Unsaved,
}

impl Stage for Advising {
    type State = BySubject<Followed>;

    fn spec(&self) -> Spec {
        let reads = &[Kind::ScanRun, Kind::PlantState, Kind::Event];
        Spec { output: Some(Topic::Advice), ..Spec::new(NAME, &[Topic::Scans], reads) }
    }

    fn concerns(&self, site: &Site) -> bool {
        !site.plants.is_empty()
    }

    async fn apply(
        &self,
        site: &AppliedSite,
        state: &mut Self::State,
        entry: &Entry,
        output: &mut Output<'_>,
    ) -> anyhow::Result<()> {
        // History from a file is not the plant's present state, however recent its times are.
        if entry.is(Kind::ScanRun) && v1::ScanRun::is_imported(&entry.payload) {
            return Ok(());
        }
        // The model stays in force for a plant that returns. Its mode must be set again.
        for (_, followed) in state.iter_mut().filter(|(id, _)| entry.is(Kind::Event) && site.plant(id).is_none()) {
            **followed = Followed { model_id: std::mem::take(&mut followed.model_id), ..Followed::default() };
        }
        let record = entry.record()?;
        for (index, plant) in site.plants.iter().enumerate() {
            let followed = state.entry(plant.id.clone()).or_default();
            // A retired site raises no alarm, so nobody would hear of a move that went wrong.
            if site.retired && followed.supervisor.mode() != Mode::Off {
                followed.supervisor.set_mode(Mode::Off);
            }
            let (prompt, rows) = match &record {
                Record::Event(event) if followed.take_event(plant, event) => (Prompt::Event, Vec::new()),
                Record::PlantState(pushed) if pushed.plant_id == plant.id => {
                    let good = pushed.quality() == v1::Quality::Good;
                    (Prompt::Push, vec![(api::micros(pushed.time), plant.ordered(&pushed.values), good)])
                }
                Record::ScanRun(run) => (Prompt::Scan, rows_of(plant, run)),
                _ => continue,
            };
            if prompt != Prompt::Event && rows.is_empty() {
                continue;
            }
            let planner = self.planner(site, plant, &followed.model_id).await?;
            let (planner, arrived) = (planner.as_deref().map_err(String::as_str), output.arrived());
            let mut news = prompt == Prompt::Event;
            for (time, values, good) in rows {
                followed.from_gateway = prompt == Prompt::Scan;
                news |=
                    followed.supervisor.observe(plant, planner.ok(), Sample { time, arrived, values: &values, good });
            }
            // What has waited in the journal for so long would only give advice that has expired.
            let timely = domain::time::now() - arrived < plant.stale_after();
            if news
                && timely
                && let Some(issued) = followed.supervisor.advise(plant, planner, arrived, prompt)
            {
                followed.publish(plant, AdviceId::new(entry, index, arrived), issued, output);
            }
            followed.supervisor.drop_acceptance();
            followed.carry_out(plant, if prompt == Prompt::Event { arrived } else { entry.last_time }, output);
        }
        Ok(())
    }

    async fn commit(&self, tx: &mut Transaction, sites: &mut [&mut SiteState<Self::State>]) -> anyhow::Result<()> {
        let mut rows = Rows::default();
        for SiteState { site, state, .. } in sites {
            for (plant, followed) in state.iter_mut().filter_map(|(id, followed)| Some((site.plant(id)?, followed))) {
                rows.take(&site.id, plant, &mut followed.unsaved);
            }
        }
        Ok(rows.write(tx).await?)
    }

    /// Each plant keeps its model, and begins in advise mode.
    async fn start_over(&self, context: &Context, site: &AppliedSite) -> anyhow::Result<Self::State> {
        let mut plants = BySubject::new();
        for plant in &site.plants {
            let model_id = context.models.active(&site.id, &plant.id).await?.unwrap_or_default();
            plants.insert(plant.id.clone(), Box::new(Followed { model_id, ..Followed::default() }));
        }
        Ok(plants)
    }
}

impl Advising {
    /// The plant's planner, or why it has none.
    async fn planner(
        &self,
        site: &AppliedSite,
        plant: &Plant,
        model_id: &str,
    ) -> anyhow::Result<Result<Arc<Planner>, String>> {
        if model_id.is_empty() {
            return Ok(Err("The plant has no model yet.".to_owned()));
        }
        match self.planners.get(site, plant, model_id).await {
            Err(misfit) if misfit.code() == Code::FailedPrecondition => {
                Ok(Err(format!("No advice: {}.", misfit.message())))
            }
            result => Ok(Ok(result?)),
        }
    }
}

/// The time, values and goodness of each scan that carries any of the plant's variables.
fn rows_of(plant: &Plant, run: &v1::ScanRun) -> Vec<(Micros, Vec<f64>, bool)> {
    if plant.gateway.as_ref().is_some_and(|gateway| *gateway != run.gateway_id) {
        return Vec::new();
    }
    let places = domain::Places::new(&run.channels, plant.channels());
    let rows = run
        .scans
        .iter()
        .filter(|scan| scan.clock() != v1::ClockQuality::Unset)
        .map(|scan| (api::micros(scan.time), places.values(&scan.values).collect::<Vec<_>>(), true));
    rows.filter(|row| row.1.iter().any(|value| !value.is_nan())).collect()
}

impl Followed {
    /// Applies an event, and says whether it calls for new advice.
    fn take_event(&mut self, plant: &Plant, event: &v1::Event) -> bool {
        self.event_id = event.event_id;
        match &event.kind {
            Some(event::Kind::SiteApplied(_)) => return self.supervisor.has_advised(),
            _ if event.subject_id != plant.id => return false,
            Some(event::Kind::ModelActivated(activated)) => {
                self.model_id.clone_from(&activated.model_id);
                self.supervisor.model_changed();
                return self.supervisor.has_advised();
            }
            Some(event::Kind::PlantModeSet(set)) if !set.cause.is_empty() => self.supervisor.fall_back(&set.cause),
            Some(event::Kind::PlantModeSet(set)) => {
                self.supervisor.set_mode(wire::mode(set.mode(), set.path()).unwrap_or_default());
                self.mode_set_by.clone_from(&event.who);
            }
            Some(event::Kind::AdviceAccepted(accepted)) => {
                let usual = if self.from_gateway { Path::Gateway } else { Path::Scada };
                self.supervisor
                    .accept(wire::path(accepted.path()).unwrap_or(usual), plant.ordered(&accepted.setpoints));
            }
            Some(event::Kind::AdviceReported(report)) => {
                return self.supervisor.reported(plant, if report.applied { Ok(()) } else { Err(&report.reason) });
            }
            _ => return false,
        }
        true
    }

    fn publish(&mut self, plant: &Plant, id: AdviceId, issued: Issued, output: &mut Output) {
        // So that a claim finds the move, and finds it replaced, as soon as a subscriber has seen either.
        if issued.commands {
            output.commit(Commit::First);
        }
        self.unsaved.note(plant, output.arrived(), &issued, self.supervisor.mode());
        output.emit(&v1::Advice {
            advice_id: id.to_string(),
            time: api::timestamp(output.arrived()),
            expire_time: api::timestamp(issued.expires),
            state_time: issued.state_time.and_then(api::timestamp),
            apply_through: wire::control_path(issued.apply_through).into(),
            mode: wire::plant_mode(self.supervisor.mode()).0.into(),
            ..wire::advice(plant, &self.model_id, &issued.assumed, issued.advice)
        });
    }

    fn carry_out(&mut self, plant: &Plant, time: Micros, output: &mut Output) {
        for effect in self.supervisor.take_effects() {
            if matches!(effect, Effect::Alarm { .. } | Effect::Retrain(_)) {
                output.commit(Commit::Soon);
            }
            let Effect::Alarm { alarm, active, message } = effect else {
                self.unsaved.effects.push(effect);
                output.add_rows(1);
                continue;
            };
            let (kind, part) = match alarm {
                Alarm::Infeasible => (ConditionKind::LimitsInfeasible, ""),
                Alarm::Unsupported => (ConditionKind::OptimizerHandedOver, "unknown state"),
                Alarm::FellBack => (ConditionKind::OptimizerHandedOver, "closed loop"),
            };
            let (subject_id, part, time) = (plant.id.clone(), part.to_owned(), api::timestamp(time));
            output.emit(&v1::Condition { kind: kind.into(), subject_id, part, time, active, message });
        }
    }
}
