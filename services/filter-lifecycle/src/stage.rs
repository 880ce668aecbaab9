use pipeline::{BySubject, Entry, Kind, Output, Record, SiteState, Spec, Stage, Topic};
use runtime::{AppliedSite, Context};
use store::Transaction;

use crate::{
    bed::{At, BedState},
    tables::Writes,
};

pub struct FilterLifecycle(pub Context);

type Beds = BySubject<BedState>;

impl Stage for FilterLifecycle {
    type State = Beds;

    fn spec(&self) -> Spec {
        let spec = Spec::new("filter-lifecycle", &[Topic::Scans, Topic::Readings], &[Kind::Event, Kind::Reading]);
        Spec { output: Some(Topic::Verdicts), ..spec }
    }

    async fn apply(
        &self,
        site: &AppliedSite,
        beds: &mut Beds,
        entry: &Entry,
        output: &mut Output<'_>,
    ) -> anyhow::Result<()> {
        if site.beds.is_empty() && beds.is_empty() {
            return Ok(());
        }
        let record = entry.record()?;
        for bed in &site.beds {
            if !beds.contains_key(&bed.id) {
                beds.insert(bed.id.clone(), Box::default());
            }
            let (state, mut at) =
                (beds.get_mut(&bed.id).expect("just inserted"), At { context: &self.0, site, bed, output });
            match &record {
                Record::Reading(reading) if bed.inlet.iter().chain([&bed.outlet]).any(|id| *id == reading.point_id) => {
                    state.take_reading(&mut at, reading).await?;
                }
                Record::Event(event) => state.take_event(&mut at, event).await?,
                _ => {}
            }
        }
        if let Record::Event(event) = &record {
            let gone = beds.iter_mut().filter(|(id, _)| site.bed(id).is_none());
            gone.for_each(|(id, state)| state.retire(id, event.recorded_time, output));
        }
        Ok(())
    }

    async fn commit(&self, tx: &mut Transaction, sites: &mut [&mut SiteState<Beds>]) -> anyhow::Result<()> {
        let mut writes = Writes::default();
        for SiteState { site, state, .. } in sites {
            for (bed_id, bed) in state {
                writes.add(site, bed_id, std::mem::take(&mut bed.unsaved), &bed.campaigns)?;
            }
        }
        Ok(writes.run(tx).await?)
    }
}
