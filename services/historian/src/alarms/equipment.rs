use domain::site::Subject;
use pipeline::{Entry, Kind, Output, SiteState, Spec, Stage, Topic};
use runtime::AppliedSite;
use store::Transaction;

use super::{Desk, Recorder};

/// The stage that raises the alarms of beds and plants.
pub struct Equipment(pub Recorder);

impl Stage for Equipment {
    type State = Desk;

    fn spec(&self) -> Spec {
        let inputs = &[Topic::Scans, Topic::Verdicts, Topic::Advice];
        Spec::new("equipment-alarms", inputs, &[Kind::Condition, Kind::Event, Kind::Advice])
    }

    async fn apply(
        &self,
        site: &AppliedSite,
        desk: &mut Desk,
        entry: &Entry,
        output: &mut Output<'_>,
    ) -> anyhow::Result<()> {
        if entry.is(Kind::Advice) {
            desk.note_data(entry.last_time, output.arrived());
            desk.advance_subject(&entry.subject_id, entry.last_time, output.arrived());
        } else {
            desk.take_in(site, &[Subject::Bed, Subject::Plant], &entry.record()?, output.arrived());
        }
        output.commit(desk.urgency());
        Ok(())
    }

    async fn commit(&self, tx: &mut Transaction, sites: &mut [&mut SiteState<Desk>]) -> anyhow::Result<()> {
        let desks = sites.iter_mut().map(|held| (&*held.site, &mut held.state)).collect();
        Ok(self.0.record(tx, desks).await?)
    }
}
