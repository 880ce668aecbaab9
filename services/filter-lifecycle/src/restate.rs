//! A bed's work on its past: hours summed again, and campaigns assessed again.

use carbon::{Deed, INLET_PATIENCE, Progress};
use domain::Micros;
use pipeline::Commit;

use crate::{
    arrears::QUIET,
    bed::{At, BedState, lead_of},
    model,
    recount::{self, Recount},
    tables::{self, HourRow},
};

impl BedState {
    pub fn work_due(&self) -> Option<Micros> {
        let of_quiet = match self.intake.feed.waiting_since() {
            Some(arrived) => Some(arrived + INLET_PATIENCE),
            None => self.course.status_owed.map(|arrived| self.course.arrears.held_until().unwrap_or(arrived + QUIET)),
        };
        of_quiet.into_iter().chain(self.course.arrears.due()).min()
    }

    /// Takes one step.
    pub async fn work(&mut self, at: &mut At<'_, '_>) -> anyhow::Result<()> {
        self.load(at).await?;
        self.take_samples(at).await?;
        if self.course.arrears.due().is_some_and(|due| due <= at.output.arrived()) {
            self.recount(at).await?;
            self.catch_up_with_hours(at).await?;
        }
        if self.course.status_owed.is_some() && self.intake.feed.waiting_since().is_none() {
            self.announce(at);
        }
        Ok(())
    }

    /// Has the tracker take the hours that it has missed, unless more of them are about to change.
    pub async fn catch_up_with_hours(&mut self, at: &mut At<'_, '_>) -> anyhow::Result<()> {
        let arrears = &mut self.course.arrears;
        if let Some(since) = arrears.hours_since.take_if(|_| arrears.recount.is_none() && arrears.readings.is_none()) {
            self.reassess(at, since).await?;
            self.course.status_owed = Some(0);
        }
        Ok(())
    }

    async fn recount(&mut self, at: &mut At<'_, '_>) -> anyhow::Result<()> {
        let measure = self.measures().hours;
        let logbook = &self.campaigns.logbook;
        let arrears = &mut self.course.arrears;
        let mut recount = match (arrears.recount.take(), arrears.readings.take()) {
            (Some(recount), _) => recount,
            (None, Some(changed)) => Box::new(Recount::begin(at, changed, &self.intake, logbook, &self.unsaved).await?),
            (None, None) => return Ok(()),
        };
        let step = recount.step(at, measure, &self.intake.feed, logbook).await?;

        let old = self.unsaved.hours_within(at, step.times.clone()).await?;
        let same = old.iter().zip(&step.hours).take_while(|(old, new)| old == new).count();
        if let Some(since) = old.get(same).into_iter().chain(step.hours.get(same)).map(|hour| hour.start).min() {
            self.unsaved.replace_hours(since..step.times.end, &step.hours[same..]);
            arrears.add_hours(since, at.output.arrived());
        }
        match step.progress {
            recount::Progress::UnderWay => arrears.recount = Some(recount),
            recount::Progress::Rejoined => {}
            recount::Progress::AtLatestReading => {
                // It may be where the campaign begins.
                let open_hours = [self.intake.feed.open_since(), recount.intake.feed.open_since()];
                if let Some(since) = open_hours.into_iter().flatten().min().filter(|_| open_hours[0] != open_hours[1]) {
                    arrears.add_hours(since, at.output.arrived());
                }
                self.intake = recount.intake;
                self.course.status_owed = self.intake.heard.time.or(self.course.status_owed);
            }
        }
        Ok(())
    }

    /// A bed without campaigns of its own learns from the others of its group.
    pub async fn meet_peers(&mut self, at: &mut At<'_, '_>) -> anyhow::Result<()> {
        let model = model::of(at.context, at.site, at.bed, &self.campaigns.model_id).await?;
        if model.is_ok_and(|model| model.lessons.is_empty()) {
            let peers = tables::peers(&at.context.db, at.site, &at.bed.id, at.output.arrived()).await?;
            if peers != self.campaigns.peers {
                // Other sites move on, so a replay might not find the same peers.
                at.output.commit(Commit::First);
                self.campaigns.peers = peers;
            }
        }
        Ok(())
    }

    /// Builds the bed's assessment anew from its stored hours. What was said before `changed_since` stands, which is
    /// `Micros::MAX` if only the model or the description has changed.
    pub async fn reassess(&mut self, at: &mut At<'_, '_>, changed_since: Micros) -> anyhow::Result<()> {
        let model = model::of(at.context, at.site, at.bed, &self.campaigns.model_id).await?;
        let hours = self.unsaved.hours_within(at, self.campaigns.remembered_since()..Micros::MAX).await?;
        let earlier = self.campaigns.current.take();
        let rows_before = self.unsaved.hours.len();
        let mut is_ordered = false;
        let visit = |Progress { filling, basis, tracker, hour, deed }: Progress| {
            if let Some(hour) = hour.filter(|hour| hour.end() > changed_since) {
                self.unsaved.hours.insert(hour.start, HourRow::assessed(*hour, basis, tracker));
            }
            if filling.times.end == Micros::MAX {
                let stays = is_ordered && deed != Some(Deed::Clearance);
                is_ordered = stays || (hour.is_some() && tracker.may_be_due_within(lead_of(at.bed)));
            }
        };
        let basis =
            model.and_then(|model| self.campaigns.reassess(&model, (at.site, at.bed), &hours, changed_since, visit));
        at.output.add_rows(self.unsaved.hours.len() - rows_before);
        self.campaigns.settings = carbon::settings(at.site, at.bed);
        self.unsaved.peer = Some((at.output.arrived(), basis.as_ref().ok().and_then(|basis| basis.model.as_peer())));
        self.unsaved.campaigns = true;
        self.basis = Some(basis);
        if let Some(time) = self.intake.feed.open_since() {
            self.begin_campaign(time);
        }

        let was_ordered_in = self.ordered_in.take().filter(|_| changed_since == Micros::MAX);
        if let Some((start, tracker)) = &mut self.campaigns.current {
            if is_ordered || was_ordered_in == Some(*start) {
                self.ordered_in = Some(*start);
            }
            if let Some((_, earlier)) = earlier.filter(|(was, _)| was == start)
                && earlier.latched().is_some_and(|(time, _)| time < changed_since)
            {
                tracker.keep_verdict(&earlier);
            }
        }
        Ok(())
    }
}
