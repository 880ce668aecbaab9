//! One campaign, followed hour by hour.

use domain::{Micros, time::HOUR};
use serde::{Deserialize, Serialize};

use crate::{
    Cause, Curve, Due, Hour, Lesson, Method, Range, Setup,
    belief::{Bed, Belief, Finding, Load, Outlook},
    forecast::{Forecaster, Left},
    lesson::Booth,
    meter::{Flow, LOADED},
    week::{Sighting, Week},
};

/// What the tree may ask about, with what follows each number in a rule.
pub const FEATURES: [(&str, &str); 4] = [
    ("the chance that the efficiency is below its target", "%"),
    ("the efficiency of the fitted breakthrough curve", "%"),
    ("the outlet over the last eight loaded hours", "% of the usual inlet"),
    ("the load taken", "% of what the bed usually lasts"),
];

/// After a verdict is cleared, this many loaded hours must pass before the next.
const SECOND_LOOK: f64 = 12.0;
/// An outlet this many times above or below what is expected is no ordinary job.
const ODD: f64 = 2.8;
/// A surprise that lasts this many loaded hours, about a whole shift, is no single job.
const LASTING: f64 = 9.0;
/// Someone is asked about an outlet that has looked like fresh carbon for this many active hours.
const LOOKS_FRESH: f64 = 12.0;

/// Its size does not grow with the campaign's length.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tracker {
    belief: Belief,
    week: Week,
    /// The hour after the last one taken.
    next: i64,
    background: f64,
    /// The outlet during recent jobs.
    recent: f64,
    /// Active hours without a reading, not yet in the belief: known from the running signal, and only presumed.
    unseen: (f64, f64),
    /// Loaded hours to wait before the tree is asked again.
    patience: f64,
    /// Loaded hours in which the outlet has been far above what was expected.
    surprise: f64,
    /// Since when, and for how many active hours, it has been far below.
    looks_fresh: Option<(Micros, f64)>,
    /// The most that was measured to pass.
    measured: f64,
    latched: Option<(Micros, Cause)>,
    left: Left,
    due: Due,
}

impl Tracker {
    /// Fresh carbon at `time`.
    pub fn new(setup: &Setup, time: Micros) -> Self {
        let (prior, booth) = (&setup.prior, &setup.prior.booth);
        let mut tracker = Self {
            belief: Belief::new(prior),
            week: Week::new(&booth.week, prior.weeks, booth.duty, booth.work_variance / prior.doubt.duty.powi(2)),
            next: time.div_euclid(HOUR),
            background: 0.0,
            recent: 0.0,
            unseen: (0.0, 0.0),
            patience: 0.0,
            surprise: 0.0,
            looks_fresh: None,
            measured: 0.0,
            latched: None,
            left: Left::default(),
            due: Due::default(),
        };
        tracker.forecast(setup, true);
        tracker
    }

    pub fn take(&mut self, setup: &Setup, hour: &Hour) {
        let finding = self.learn(setup, hour);
        self.forecast(setup, finding.is_some_and(|finding| finding.job > 0.01));
        // Only an hour with a job in it can change the verdict.
        if self.latched.is_none() && self.patience == 0.0 && finding.is_some_and(|finding| finding.job > 0.5) {
            let spent = setup.method == Method::Auto && setup.tree.says_replace(&self.features(setup));
            let breaching = self.left.cause == Cause::Limit && self.left.hours.middle <= 0.0;
            let cause = if breaching { Cause::Limit } else { Cause::Efficiency };
            self.latched = (spent || breaching).then_some((self.next * HOUR, cause));
        }
    }

    /// Updates the belief and the week. `None` if the hour left the belief as it was.
    pub(crate) fn learn(&mut self, setup: &Setup, hour: &Hour) -> Option<Finding> {
        let number = hour.number();
        self.unseen.1 += self.week.active_between(self.next, number);
        self.next = number + 1;
        let active = self.week.activity(number, hour.running);
        let off_shift = hour.outlet.filter(|_| active < 0.05 && hour.running != Some(0.0)).map(|outlet| outlet.level);
        if let Some(level) = hour.background.or(off_shift) {
            self.background += 0.03 * (level.min(0.05 * setup.prior.booth.level) - self.background);
        }
        let finding = match (hour.running, hour.inlet, hour.outlet) {
            (Some(0.0), ..) => None,
            (_, Some(inlet), _) => Some(self.take_inlet(setup, hour, inlet)),
            (_, None, Some(outlet)) => Some(self.take_outlet(setup, hour, outlet, active)),
            (running, None, None) => {
                *(if running.is_some() { &mut self.unseen.0 } else { &mut self.unseen.1 }) += active;
                return None;
            }
        };
        let Finding { job, work, clarity } = finding.unwrap_or_default();
        self.week.learn(Sighting { hour: number, running: hour.running, job: job > 0.5, work, clarity });
        if let Some(outlet) = hour.outlet {
            let loaded = job * outlet.loaded();
            self.patience = (self.patience - loaded).max(0.0);
            self.recent += loaded / 8.0 * (outlet.level.min(ODD * self.recent + self.noise(setup)) - self.recent);
        }
        finding
    }

    /// Leaves hours out without taking them for a gap.
    pub(crate) fn skip_to(&mut self, hour: i64) {
        self.next = hour;
    }

    fn noise(&self, setup: &Setup) -> f64 {
        setup.prior.booth.noise.max(self.background)
    }

    fn work(&self, setup: &Setup, active: f64) -> Load {
        let duty = self.week.duty();
        let variance =
            duty * duty * (active + active * active / self.week.evidence()) * setup.prior.booth.work_variance;
        Load::Work { hours: active * duty, variance }
    }

    /// Loads the bed with what it took unseen. Over a long silence the booth may as well have stood still, so both
    /// are kept, and no verdict falls until the outlet has told them apart.
    fn catch_up(&mut self, setup: &Setup) {
        let (known, presumed) = std::mem::take(&mut self.unseen);
        let doubtful = if presumed > 5.0 { presumed } else { 0.0 };
        if known + presumed > doubtful {
            self.belief.load(self.work(setup, known + presumed - doubtful));
        }
        if doubtful > 0.0 {
            self.belief.perhaps_load(self.work(setup, doubtful), if doubtful < 45.0 { 0.85 } else { 0.5 });
        }
        if known + presumed > 5.0 {
            self.patience = self.patience.max(((known + presumed) / 10.0).clamp(1.5, 8.0));
        }
    }

    fn take_outlet(&mut self, setup: &Setup, hour: &Hour, outlet: Flow, active: f64) -> Finding {
        self.catch_up(setup);
        let (prior, noise, duty) = (&setup.prior, self.noise(setup), self.week.duty());
        let usual = self.belief.mean(prior, Bed::outlet);
        let outlook = Outlook {
            job_chance: (active * (0.25 + duty).min(0.9)).max(0.02),
            work: active * duty,
            work_variance: active * duty * duty * prior.booth.work_variance,
            noise,
        };
        let finding = self.belief.watch(prior, outlet, outlook);
        // With no running signal and nothing to be seen, the shop may just be closed, so it takes longer to ask.
        let signed = self.week.trusted(hour.running).is_some() || outlet.level > 2.0 * noise;
        self.note_surprise(
            setup,
            hour,
            outlet.level / usual.hypot(noise),
            outlet.loaded(),
            if signed { active } else { 0.3 * active },
        );
        finding
    }

    fn take_inlet(&mut self, setup: &Setup, hour: &Hour, inlet: Flow) -> Finding {
        self.catch_up(setup);
        let prior = &setup.prior;
        let level = self.belief.mean(prior, |bed| bed.level);
        if inlet.level <= LOADED * level {
            return Finding { job: 0.0, work: 0.0, clarity: 1.0 };
        }
        let (loaded, half) = (inlet.loaded().max(0.1), Load::Measured(inlet.mean.min(10.0 * level) / 2.0));
        self.belief.load(half);
        self.belief.measure(prior, |bed| bed.level.ln(), inlet.level.ln(), prior.booth.level_variance / loaded, 1);
        if let Some(passed) = hour.passed {
            let (floor, usual) = (self.noise(setup) / inlet.level, self.belief.mean(prior, Bed::passed));
            self.belief.measure(
                prior,
                |bed| bed.passed().hypot(floor).ln(),
                passed.hypot(floor).ln(),
                0.03 / (inlet.mean / level).clamp(0.03, 1.5),
                1,
            );
            self.note_surprise(setup, hour, passed / usual.hypot(floor), loaded, 3.0 * loaded);
        }
        self.belief.load(half);
        Finding { job: 1.0, work: (inlet.mean / level).min(10.0), clarity: 1.0 }
    }

    /// Follows an outlet that is `ratio` times what was expected. `evidence` is what a low one counts for.
    fn note_surprise(&mut self, setup: &Setup, hour: &Hour, ratio: f64, loaded: f64, evidence: f64) {
        if ratio > ODD {
            self.surprise += loaded;
        } else if ratio > 1.0 / ODD {
            self.surprise = (self.surprise - loaded).max(0.0);
        }
        if self.surprise > LASTING {
            // The jump is taken a little short, since this hour was picked for being high.
            let passed = self.belief.mean(&setup.prior, |bed| bed.outlet().hypot(self.noise(setup)) / bed.level);
            self.belief.perhaps_jump(&setup.prior, 0.8 * ratio * passed);
            self.surprise = LASTING - 3.0;
        }
        if ratio > 1.0 / ODD {
            // A question, once put, outlasts one odd hour.
            self.looks_fresh =
                self.looks_fresh.filter(|low| low.1 >= LOOKS_FRESH).map(|low| (low.0, low.1 - 6.0 * loaded));
        } else if evidence > 0.0 {
            let worn = |bed: &Bed| bed.outlet() - ODD * (bed.level * bed.curve.passed(0.0)).hypot(self.noise(setup));
            if self.looks_fresh.is_some() || self.belief.mean(&setup.prior, worn) > 0.0 {
                let (since, hours) = self.looks_fresh.unwrap_or((hour.start, 0.0));
                self.looks_fresh = Some((since, (hours + evidence).min(2.0 * LOOKS_FRESH)));
            }
        }
    }

    pub(crate) fn features(&self, setup: &Setup) -> [f64; 4] {
        let prior = &setup.prior;
        let (passed, load) = (self.belief.mean(prior, Bed::passed), self.belief.mean(prior, |bed| bed.load));
        let level = self.belief.mean(prior, |bed| bed.level);
        [self.belief.chance_spent(), 1.0 - passed, self.recent / level, load / prior.curve.load]
            .map(|share| 100.0 * share)
    }

    fn forecaster<'a>(&'a self, setup: &'a Setup) -> Forecaster<'a> {
        Forecaster { setup, belief: &self.belief, week: &self.week }
    }

    fn forecast(&mut self, setup: &Setup, belief_changed: bool) {
        if belief_changed {
            self.left = self.forecaster(setup).left();
        }
        self.due = self.left.due(&self.week, self.next, self.unseen.0 + self.unseen.1);
    }

    /// A spot measurement of the efficiency, in percent.
    pub fn measure(&mut self, setup: &Setup, time: Micros, efficiency: f64) {
        const RESOLUTION: f64 = 0.02;
        let passed = (1.0 - efficiency / 100.0).clamp(0.0, 1.0);
        self.unseen.1 += self.week.active_between(self.next, time.div_euclid(HOUR));
        self.next = self.next.max(time.div_euclid(HOUR));
        self.catch_up(setup);
        let scale = |passed: f64| (passed + RESOLUTION).ln();
        self.belief.measure(&setup.prior, |bed| scale(bed.passed()), scale(passed), 0.1 * 0.1, 6);
        self.measured = self.measured.max(passed);
        self.forecast(setup, true);
        // A measurement below the target is the very thing that the tree guesses at.
        if passed > setup.prior.curve.share && self.latched.is_none() {
            self.latched = Some((time, Cause::Efficiency));
        }
    }

    /// Takes over the verdict of an earlier assessment of the same campaign, so that it stays latched.
    pub fn keep_verdict(&mut self, earlier: &Self) {
        self.latched = earlier.latched.or(self.latched);
    }

    /// Withdraws the verdict. The hours that follow decide afresh.
    pub fn clear(&mut self, setup: &Setup) {
        (self.latched, self.patience) = (None, SECOND_LOOK);
        self.belief.loosen(0.15, 0.05);
        self.forecast(setup, true);
    }

    /// Takes a person's word that the carbon was not changed: then it is the inlet that has fallen.
    pub fn deny_change(&mut self) {
        if let Some(low) = &mut self.looks_fresh {
            low.1 = f64::MIN;
            self.belief.loosen(0.0, 0.4);
        }
    }

    /// Since when the outlet has looked as if the carbon had been changed.
    pub fn suspected_change(&self) -> Option<Micros> {
        self.looks_fresh.filter(|low| low.1 >= LOOKS_FRESH).map(|low| low.0)
    }

    /// When and why the verdict became "replace".
    pub fn latched(&self) -> Option<(Micros, Cause)> {
        self.latched
    }

    pub fn due(&self) -> Due {
        self.latched
            .map_or(self.due, |(time, cause)| Due { time: Range { low: time, middle: time, high: time }, cause })
    }

    /// Whether the carbon may be due within `lead` of the last hour.
    pub fn may_be_due_within(&self, lead: Micros) -> bool {
        self.due().time.low.saturating_sub(self.next * HOUR) < lead
    }

    /// The efficiency in percent, as of the last hour.
    pub fn efficiency(&self, setup: &Setup) -> f64 {
        (100.0 * (1.0 - self.belief.mean(&setup.prior, Bed::passed))).max(0.0)
    }

    /// The efficiency in percent at the end of the last hour or any later `time`.
    pub fn efficiency_at(&self, setup: &Setup, time: Micros) -> Range<f64> {
        let ahead = self.unseen.0 + self.unseen.1 + self.week.active_between(self.next, time.div_euclid(HOUR));
        self.forecaster(setup).efficiency_after(ahead)
    }

    /// Whether a limit is left out of the due date because even fresh carbon breaches it.
    pub fn limit_beyond_fresh_carbon(&self, setup: &Setup) -> bool {
        setup.limits.iter().any(|limit| self.forecaster(setup).beyond_fresh_carbon(limit))
    }

    /// What the campaign teaches, if a spot measurement found it well on its way to the target. Without one, the
    /// outlet would only confirm what was assumed.
    pub fn lesson(&self, setup: &Setup, carbon_kg: Option<f64>) -> Option<Lesson> {
        let prior = &setup.prior;
        let typical = |value: fn(&Bed) -> f64| self.belief.mean(prior, |bed| value(bed).ln()).exp();
        let curve = Curve {
            load: typical(|bed| bed.curve.load),
            steepness: typical(|bed| bed.curve.steepness),
            baseline: self.belief.mean(prior, |bed| bed.curve.baseline),
            ..prior.curve
        };
        let (level, duty, week) = (typical(|bed| bed.level), self.week.duty(), self.week.shares());
        let booth = Booth { level, duty, week, ..prior.booth.clone() };
        (self.measured > curve.share / 3.0).then_some(Lesson { curve, booth, carbon_kg })
    }
}
