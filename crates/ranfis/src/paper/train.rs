use super::{Model, Preparation, layers::Layers, lowpass::LowPass};
use crate::{
    Error, Layout, Progress, Recording, Scores,
    anfis::{Anfis, MAX_BELLS, Premise, Samples},
    recording::Examples,
    stats,
};

const RIDGE: f64 = 1e-7;
const MAX_CONSEQUENTS: usize = 5000;
/// The papers act on QS after 10,000 of their 43,793 scans; a shorter recording keeps about that proportion.
const SETTLING: usize = 10_000;
const R_PERCENTS: [u8; 8] = [16, 18, 20, 22, 24, 26, 28, 30];
const SEARCH_EPOCHS: usize = 5;

/// What the papers leave open, and what they set.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PaperSettings {
    /// The low-pass filter's cutoff, as a share of the Nyquist frequency. 1 leaves the filter out.
    pub cutoff: f64,
    pub tau: f64,
    /// From 0 to 1. Searched from 16% to 30% if `None`.
    pub r: Option<f64>,
    pub memberships: usize,
    /// A full grid over more sensors would have more rules, so only those closest to the reference get bells.
    pub max_rules: usize,
    pub epochs: usize,
}

impl Default for PaperSettings {
    fn default() -> Self {
        Self { cutoff: 1.0, tau: 2.0, r: None, memberships: 2, max_rules: 16, epochs: 100 }
    }
}

impl PaperSettings {
    /// The number of sensors that get bells.
    fn axes(&self, sensors: usize) -> usize {
        sensors.min(self.max_rules.ilog(self.memberships) as usize)
    }

    pub fn check(&self, layout: &Layout) -> Result<(), Error> {
        let require = |holds: bool, rule: &str| if holds { Ok(()) } else { Err(Error::Setting(rule.to_owned())) };
        require(layout.arrays.len() == 1, "the methods ranfis and anfis take one array; auto takes several")?;
        require(self.cutoff > 0.0 && self.cutoff <= 1.0, "the cutoff must be above 0 and at most 1")?;
        require(self.tau > 0.0 && self.tau.is_finite(), "tau must be above 0")?;
        require(self.r.is_none_or(|r| (0.0..=1.0).contains(&r)), "R must be from 0 to 100%")?;
        require((2..=MAX_BELLS).contains(&self.memberships), &format!("memberships must be from 2 to {MAX_BELLS}"))?;
        require(self.max_rules >= 1, "there must be at least one rule")?;
        require((1..=10_000).contains(&self.epochs), "epochs must be from 1 to 10000")?;
        let sensors = layout.sensor_count();
        let rules = self.memberships.pow(self.axes(sensors) as u32);
        let too_many = format!("{rules} rules over {sensors} sensors have more than {MAX_CONSEQUENTS} consequents");
        require(rules.saturating_mul(sensors + 1) <= MAX_CONSEQUENTS, &too_many)
    }
}

fn examples(preparation: &Preparation, recording: &Recording) -> Result<Examples, Error> {
    let mut state = preparation.start();
    let examples = recording.examples(usize::MAX, preparation.scales.len(), |_, _, values, inputs| {
        if preparation.run(&mut state, values) > 0 {
            inputs.copy_from_slice(&state.inputs)
        } else {
            inputs.fill(f64::NAN)
        }
    });
    examples.complete(0..examples.width)
}

fn first_premises(examples: &Examples, settings: &PaperSettings) -> Vec<Premise> {
    let closeness = |sensor| stats::correlation(&examples.column(sensor), &examples.targets).abs();
    let mut sensors: Vec<_> = (0..examples.width).map(|sensor| (sensor, closeness(sensor))).collect();
    sensors.sort_by(|a, b| b.1.total_cmp(&a.1));
    sensors.truncate(settings.axes(examples.width));
    sensors.into_iter().map(|(sensor, _)| Premise::even(sensor, settings.memberships, 0.0, 1.0)).collect()
}

/// The last fifth of the rows is held out to state the error, and then joins the final least squares.
fn fit(
    preparation: Preparation,
    recording: &Recording,
    settings: &PaperSettings,
    progress: Progress,
) -> Result<(Model, Scores), Error> {
    let examples = examples(&preparation, recording)?;
    let (all, cut) = (examples.samples(), examples.targets.len() * 4 / 5);
    let early = Samples { inputs: &all.inputs[..cut * all.width], targets: &all.targets[..cut], ..all };
    let anfis = Anfis::train(first_premises(&examples, settings), early, settings.epochs, RIDGE, progress)?;

    let mut strengths = Vec::new();
    let late: Vec<_> = all.rows().skip(cut).map(|(row, target)| (target, anfis.predict(row, &mut strengths))).collect();
    let margin = stats::quantile(late.iter().map(|pair| (pair.1 - pair.0).abs()), 0.9);
    let model = Model { preparation, anfis: Anfis::fit(anfis.premises, all, RIDGE)?, margin };
    Ok((model, Scores::of(late).ok_or(Error::Singular)?))
}

/// RANFIS if `with_layers`, and otherwise a plain ANFIS. Ambients are left out, as in the papers.
pub fn train(
    recording: &Recording,
    settings: &PaperSettings,
    with_layers: bool,
    progress: Progress,
) -> Result<(Model, Scores), Error> {
    let layout = recording.layout();
    settings.check(layout)?;
    let scale = |(sensor, name): (usize, &str)| match stats::quantiles(recording.column(sensor), [0.0, 1.0]) {
        [min, max] if min < max => Ok([min, max - min]),
        [min, _] if min.is_nan() => Err(Error::Empty(format!("the sensor {name:?}"))),
        _ => Err(Error::Constant(format!("the sensor {name:?}"))),
    };
    let scales = layout.sensors().enumerate().map(scale).collect::<Result<_, _>>()?;
    let plain = Preparation { lowpass: LowPass::new(settings.cutoff), scales, layers: None };
    let settling = SETTLING.min(recording.rows() / 4) as u64;
    let with_r = |r| Preparation { layers: Some(Layers { tau: settings.tau, r, settling }), ..plain.clone() };

    let preparation = match settings.r {
        _ if !with_layers => plain,
        Some(r) => with_r(r),
        None => {
            let brief = PaperSettings { epochs: SEARCH_EPOCHS.min(settings.epochs), ..*settings };
            let mut best = (f64::INFINITY, 0.0);
            for (done, r) in R_PERCENTS.map(|percent| f64::from(percent) / 100.0).into_iter().enumerate() {
                let error = fit(with_r(r), recording, &brief, &|_| ())?.1.rmse;
                best = if error < best.0 { (error, r) } else { best };
                progress(0.3 * (done + 1) as f64 / R_PERCENTS.len() as f64);
            }
            return fit(with_r(best.1), recording, settings, &|done| progress(0.3 + 0.7 * done));
        }
    };
    fit(preparation, recording, settings, progress)
}
