use domain::{Micros, Site, time::now};
use pipeline::{BySubject, Entry, Kind, Output, Record, Restating, SiteState, Spec, Stage, Topic};
use runtime::{AppliedSite, Context};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use store::Transaction;

use crate::{
    bed::{At, BedState, Course},
    tables::{self, Writes},
};

pub struct FilterLifecycle(pub Context);

/// Stored as what 0.1.0 reads, and then each bed's course.
#[derive(Default)]
pub struct Beds(BySubject<BedState>);

impl Serialize for Beds {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let courses: Vec<_> = self.0.values().map(|bed| &bed.course).collect();
        (&self.0, Some(courses)).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Beds {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (mut beds, courses) = <(BySubject<BedState>, Option<Vec<Course>>)>::deserialize(deserializer)?;
        for (bed, course) in beds.values_mut().zip(courses.unwrap_or_default()) {
            bed.course = course;
        }
        Ok(Self(beds))
    }
}

impl Stage for FilterLifecycle {
    type State = Beds;

    fn spec(&self) -> Spec {
        let reads = &[Kind::Event, Kind::Reading, Kind::Restatement, Kind::RestatementStatus, Kind::ImportedSpan];
        Spec { output: Some(Topic::Verdicts), ..Spec::new("filter-lifecycle", &[Topic::Scans, Topic::Readings], reads) }
    }

    async fn apply(
        &self,
        site: &AppliedSite,
        Beds(beds): &mut Beds,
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
            let state = beds.get_mut(&bed.id).expect("just inserted");
            let mut at = At { context: &self.0, site, bed, output };
            match &record {
                Record::Reading(reading) => state.take_reading(&mut at, reading).await?,
                Record::Restatement(restatement) => state.take_restatement(&at, restatement),
                Record::RestatementStatus(status) => state.take_restatement_status(bed, status),
                Record::ImportedSpan(span) => {
                    state.course.imported = api::micros(span.first_time)..api::micros(span.last_time) + 1;
                }
                Record::Event(event) => state.take_event(&mut at, event).await?,
                _ => {}
            }
        }
        if let Record::Event(event) = &record {
            for (bed_id, state) in beds.iter_mut().filter(|(bed_id, _)| site.bed(bed_id).is_none()) {
                state.retire(bed_id, event.recorded_time, output);
            }
        }
        Ok(())
    }

    fn work_due(&self, site: &Site, Beds(beds): &Beds) -> Option<Micros> {
        site.beds.iter().filter_map(|bed| beds.get(&bed.id)?.work_due()).min()
    }

    async fn work(&self, site: &AppliedSite, Beds(beds): &mut Beds, output: &mut Output<'_>) -> anyhow::Result<()> {
        let due = site.beds.iter().filter_map(|bed| Some((beds.get(&bed.id)?.work_due()?, bed)));
        let Some((_, bed)) = due.min_by_key(|(due, _)| *due) else { return Ok(()) };
        let state = beds.get_mut(&bed.id).expect("it has work");
        state.work(&mut At { context: &self.0, site, bed, output }).await
    }

    async fn start_over(&self, context: &Context, site: &AppliedSite) -> anyhow::Result<Beds> {
        let mut beds = BySubject::<BedState>::new();
        for bed in &site.beds {
            let since = tables::last_hour(&context.db, &site.id, &bed.id).await?.unwrap_or(0);
            beds.entry(bed.id.clone()).or_default().course.arrears.add_readings(since..Micros::MAX, now());
        }
        Ok(Beds(beds))
    }

    async fn commit(&self, tx: &mut Transaction, sites: &mut [&mut SiteState<Beds>]) -> anyhow::Result<()> {
        let mut writes = Writes::default();
        let mut news = Vec::new();
        for SiteState { site, state: Beds(beds), .. } in sites {
            for (bed_id, bed) in beds {
                writes.add(site, bed_id, std::mem::take(&mut bed.unsaved), &bed.campaigns)?;
                let pending_from = site.bed(bed_id).and(bed.course.arrears.since());
                if bed.course.listed_since != pending_from {
                    bed.course.listed_since = pending_from;
                    let reason = "filter life".to_owned();
                    let (site_id, point_id) = (site.id.clone(), bed_id.clone());
                    news.push(Restating { site_id, point_id, pending_from, reason, position: 0 });
                }
            }
        }
        Restating::save(tx, news).await?;
        Ok(writes.run(tx).await?)
    }
}
