use domain::Micros;

use super::{
    Head, Model,
    align::{self, ALIGNMENT_ROWS, Sample},
    ambient::{Ambients, Held, INPUTS_AN_AMBIENT},
    front::Front,
    interval::{self, Interval},
    pace::{Clock, TREND_SCANS, TRENDS},
    search::{Kind, Problem},
};
use crate::{
    Conditions, Doubt, Error, Progress, Recording, Scores, Upkeep,
    anfis::{Anfis, Premise},
    recording::{Examples, require_rows},
    stats,
};

/// Neighbouring rows say much the same, so beyond this many the fit takes every so-manyth.
const FIT_ROWS: usize = 12_000;
/// How often the depleted version of the recording changes which sensors it lacks.
const DEPLETIONS: usize = 60;
/// A trend is used only where the recording is this many times longer than its time constant.
const TREND_REPEATS: f64 = 20.0;
/// No analyser is better than this share of its range.
const REFERENCE_ERROR: f64 = 0.005;

fn longest_trend(conditions: &Conditions) -> f64 {
    conditions.covered as f64 / conditions.period as f64 / TREND_REPEATS
}

fn fit_front(recording: &Recording, conditions: &Conditions) -> Result<Front, Error> {
    let (layout, ambients) = (recording.layout(), Ambients::fit(recording)?);
    let stride = recording.targets.iter().map(|target| target.rows.len()).sum::<usize>().div_ceil(ALIGNMENT_ROWS);
    let scans = recording.targets.iter().flat_map(|target| target.rows.clone().map(|row| (row, target.value)));
    let (rows, reference): (Vec<_>, Vec<_>) = scans.step_by(stride).unzip();

    let (mut clock, mut held) = (Clock::default(), vec![Held::default(); ambients.count()]);
    let (mut inputs, mut ambient) = (vec![0.0; ambients.inputs()], Vec::new());
    for (row, (time, values)) in recording.scans().enumerate() {
        ambients.step(&mut held, &clock.tick(time, conditions.period), &values[layout.sensor_count()..], &mut inputs);
        if rows.get(ambient.len()) == Some(&row) {
            ambient.push(inputs.clone());
        }
    }
    let sample =
        Sample { rows: &rows, ambient: &ambient, reference: &reference, longest_trend: longest_trend(conditions) };
    let arrays =
        layout.arrays.iter().zip(layout.spans()).map(|(array, span)| align::fit(recording, &array.name, span, &sample));
    Ok(Front {
        period: conditions.period,
        trials: interval::trials(conditions),
        arrays: arrays.collect::<Result<_, _>>()?,
        ambients,
    })
}

/// Blanks three in ten of an array's sensors, a different few in each `round`.
fn deplete(signals: &mut [f64], round: usize) {
    let count = signals.len();
    // Triangular steps reach many sets of sensors, where a fixed step would keep neighbours together.
    let (mut place, mut step) = (round % count, round / count);
    for _ in 0..3 * count / 10 {
        signals[place] = f64::NAN;
        step += 1;
        place = (place + step) % count;
        place = (place..place + count).map(|place| place % count).find(|&place| !signals[place].is_nan()).unwrap_or(0);
    }
}

/// The rules' inputs at each reference value. An array that is in no state to be learnt from has NaN.
fn examples(front: &Front, recording: &Recording, is_depleted: bool) -> Examples {
    let (mut state, mut scan) = (front.start(), Vec::new());
    let warm_up: Micros = if is_depleted { 0 } else { Upkeep::default().warm_up };
    recording.examples(FIT_ROWS, front.inputs(), |row, time, values, inputs| {
        values.clone_into(&mut scan);
        for array in (0..front.arrays.len()).filter(|_| is_depleted) {
            deplete(&mut scan[front.channels_of(array)], row * DEPLETIONS / recording.rows());
        }
        let summary = front.step(&mut state, warm_up, time, &scan, inputs);
        for array in 0..front.arrays.len() {
            if matches!(summary.arrays[array].doubt, Some(Doubt::Frozen | Doubt::Saturated | Doubt::WarmingUp)) {
                inputs[front.inputs_of(array)].fill(f64::NAN);
            }
        }
    })
}

struct Lesson<'a> {
    front: &'a Front,
    conditions: &'a Conditions,
    whole: Examples,
    depleted: Examples,
    has_rules: bool,
}

struct Learnt {
    head: Head,
    scores: Scores,
    /// The range of the reference values that it was fitted to, and of its leader's level.
    range: [f64; 2],
    levels: [f64; 2],
}

impl Lesson<'_> {
    /// Each input that a head over these arrays takes, with its kind and whether it may differ from rule to rule.
    fn inputs(&self, arrays: &[usize], leader: usize) -> Vec<(usize, Kind, bool)> {
        let shown =
            |trend: usize, kind| if TREND_SCANS[trend] > longest_trend(self.conditions) { Kind::Unused } else { kind };
        let ambients = (0..self.front.ambients.inputs()).map(|input| match input % INPUTS_AN_AMBIENT {
            0 => (input, Kind::Ambient, true),
            place => (input, shown(place - 1, Kind::AmbientTrend), false),
        });
        let of_array = |&array: &usize| {
            self.front.inputs_of(array).enumerate().map(move |(place, input)| match place {
                0 => (input, Kind::Level, true),
                1..=3 => (input, shown(place - 1, Kind::QuickTrend), array == leader),
                4..=TRENDS => (input, shown(place - 1, Kind::SlowTrend), false),
                _ => (input, Kind::Contrast, false),
            })
        };
        ambients.chain(arrays.iter().flat_map(of_array)).collect()
    }

    /// The rows that have every input, less the spikes: a level far from all others, beside an ordinary reference.
    fn usable_rows(&self, inputs: &[usize], arrays: &[usize]) -> Vec<usize> {
        let mut rows: Vec<_> = (0..self.whole.targets.len()).filter(|&row| self.whole.has(row, inputs)).collect();
        let [least, most] = stats::quantiles(self.whole.targets.iter().copied(), [0.01, 0.99]);
        for level in arrays.iter().map(|&array| self.front.inputs_of(array).start) {
            let [low, high] = stats::quantiles(self.whole.column(level), [0.01, 0.99]);
            let is_far = |row| (self.whole.row(row)[level] - (low + high) / 2.0).abs() > (4.0 * (high - low)).max(8.0);
            rows.retain(|&row| !is_far(row) || self.whole.targets[row] > 2.0 * most - least);
        }
        rows
    }

    /// Rules over the given arrays, whose bells lie along the level of `leader`.
    fn learn(&self, arrays: &[usize], leader: usize) -> Result<Learnt, Error> {
        let described = self.inputs(arrays, leader);
        let (inputs, kinds): (Vec<_>, Vec<_>) = described.iter().map(|&(input, kind, _)| (input, kind)).unzip();
        let places = |keep: &dyn Fn(usize) -> bool| (0..inputs.len()).filter(|&place| keep(place)).collect::<Vec<_>>();
        let (local, ambients) = (places(&|place| described[place].2), places(&|place| kinds[place] == Kind::Ambient));
        let level = places(&|place| inputs[place] == self.front.inputs_of(leader).start)[0];
        let versions = |rows: &[usize]| {
            require_rows(rows.len())?;
            let (whole, mut depleted) = (self.whole.pick(rows, &inputs), self.depleted.pick(rows, &inputs));
            let pairs = depleted.inputs.chunks_exact_mut(inputs.len()).zip(whole.inputs.chunks_exact(inputs.len()));
            pairs
                .filter(|pair| pair.0.iter().any(|input| input.is_nan()))
                .for_each(|pair| pair.0.copy_from_slice(pair.1));
            Ok::<_, Error>((whole, depleted))
        };

        let (mut rows, trials) = (self.usable_rows(&inputs, arrays), self.front.trials);
        let (whole, depleted) = versions(&rows)?;

        let mut gross =
            Problem { whole: &whole, depleted: &depleted, kinds: &kinds, local: &local, trials, least_error: 0.0 }
                .gross_errors(level)
                .into_iter();
        rows.retain(|_| gross.next() != Some(true));
        let (kept, depleted) = versions(&rows)?;
        let [low, high] = stats::quantiles(kept.targets.iter().copied(), [0.001, 0.999]);
        let least_error = REFERENCE_ERROR * (high - low);
        let problem = Problem { whole: &kept, depleted: &depleted, kinds: &kinds, local: &local, trials, least_error };
        let choice = problem
            .solve(self.has_rules.then_some(level), &ambients[..ambients.len().min(3)])
            .ok_or(Error::Singular)?;

        let pairs = || kept.targets.iter().copied().zip(choice.held_out.iter().copied());
        let trial = |(row, (target, value)): (usize, (f64, f64))| [value, kept.row(row)[level + 1], value - target];
        let trials: Vec<_> = pairs().enumerate().map(trial).collect();
        let interval = Interval::fit(self.conditions, &trials, choice.errors.fragility());
        Ok(Learnt {
            head: Head { anfis: widened(choice.anfis, &inputs, self.front.inputs()), leader, interval },
            scores: Scores::of(pairs()).ok_or(Error::Singular)?,
            range: stats::quantiles(kept.targets.iter().copied(), [0.0, 1.0]),
            levels: stats::quantiles(kept.column(level), [0.0, 1.0]),
        })
    }
}

/// The same rules, taking all `width` of the front's inputs and ignoring those that are not among `inputs`.
fn widened(anfis: Anfis, inputs: &[usize], width: usize) -> Anfis {
    let mut consequents = vec![0.0; anfis.rules() * (width + 1)];
    for (wide, rule) in consequents.chunks_exact_mut(width + 1).zip(anfis.consequents.chunks_exact(inputs.len() + 1)) {
        inputs.iter().chain([&width]).zip(rule).for_each(|(&input, &coefficient)| wide[input] = coefficient);
    }
    let premises = anfis.premises.into_iter().map(|premise| Premise { input: inputs[premise.input], ..premise });
    Anfis { premises: premises.collect(), consequents }
}

/// Narrows the range in `conditions` to the reference values that the model was fitted to.
pub fn train(
    recording: &Recording,
    conditions: &mut Conditions,
    has_rules: bool,
    progress: Progress,
) -> Result<(Model, Scores), Error> {
    let mut front = fit_front(recording, conditions)?;
    progress(0.15);
    let (whole, depleted) = rayon::join(|| examples(&front, recording, false), || examples(&front, recording, true));
    progress(0.3);

    let lesson = Lesson { front: &front, conditions, whole, depleted, has_rules };

    let arrays: Vec<_> = (0..front.arrays.len()).collect();
    let mut learnt = Vec::new();
    for &array in &arrays {
        learnt.push(lesson.learn(&[array], array)?);
        progress(0.3 + 0.7 * learnt.len() as f64 / (2 * arrays.len() - 1) as f64);
    }
    let best =
        arrays.iter().copied().min_by(|&a, &b| learnt[a].scores.rmse.total_cmp(&learnt[b].scores.rmse)).unwrap_or(0);
    let joint = (arrays.len() > 1).then(|| lesson.learn(&arrays, best)).transpose()?;
    let Learnt { scores, range, .. } = *joint.as_ref().unwrap_or(&learnt[best]);
    progress(1.0);

    if range[0] < range[1] {
        conditions.range = range;
    }
    for (array, learnt) in front.arrays.iter_mut().zip(&learnt) {
        array.seen = Some(learnt.levels).filter(|[low, high]| low < high);
    }
    let alone = learnt.into_iter().map(|learnt| learnt.head).collect();
    Ok((Model { front, alone, joint: joint.map(|joint| joint.head) }, scores))
}
