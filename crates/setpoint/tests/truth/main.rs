//! Advice judged by the truth of simulated plants. `--nocapture` prints the figures.

mod behaviour;
mod plants;

use std::ops::Range;

use plants::{Known, Tally};
use setpoint::Verdict;
use surrogate::Method;

const RECORDS: usize = 169;
const CASES: usize = 200;

/// Scores `auto`, the paper's method and the manual setting, and gives the first.
fn study(name: &str, make: impl Fn(u64) -> Known, seeds: Range<u64>) -> Tally {
    let mut tallies: [Tally; 3] = Default::default();
    let mut covered = vec![0.0; make(0).plant.outcomes.len()];
    for seed in seeds.clone() {
        let mut known = make(seed);
        let records: Vec<_> = (0..RECORDS).map(|_| known.trial()).collect();
        let planners = [Method::Auto, Method::Paper].map(|method| (method, known.planner(method, &records)));
        let (auto, manual) = (&planners[0].1, known.manual());
        for case in 0..CASES {
            let mut ambients = known.ambients();
            let least = known.least_cost(&ambients);
            for (tally, (method, planner)) in tallies.iter_mut().zip(&planners) {
                let advice = planner.advise(*method, &[&manual[..], &ambients].concat());
                known.score(tally, advice.verdict, &advice.setpoints, &ambients, least);
            }
            known.score(&mut tallies[2], Verdict::Hold, &manual, &ambients, least);

            let trial = known.trial();
            let (inputs, measured) = trial.split_at(known.plant.inputs());
            for ((covered, estimate), value) in covered.iter_mut().zip(auto.model().predict(inputs)).zip(measured) {
                *covered += 100.0 * f64::from((estimate.low..=estimate.high).contains(value))
                    / (seeds.clone().count() * CASES) as f64;
            }

            // One ambient half its range beyond either end.
            let far = case % ambients.len();
            let (low, high) = known.ambient_ranges[far];
            ambients[far] = if case % 4 < 2 { high + (high - low) / 2.0 } else { low - (high - low) / 2.0 };
            let advice = auto.advise(Method::Auto, &[&manual[..], &ambients].concat());
            assert_eq!((advice.verdict, &advice.setpoints), (Verdict::AskOperator, &manual));
        }
    }
    let row = |(method, tally): (&str, &Tally)| {
        format!("{method} breaks a limit in {:.1}% at {:+.1}% cost", tally.broken_percent(), tally.excess_percent())
    };
    let rows: Vec<_> = ["auto", "paper", "manual"].into_iter().zip(&tallies).map(row).collect();
    let [auto, paper, _] = tallies;
    println!(
        "simulated {name}, {} of {} cases can be met: {}; {} handed over; intervals cover {covered:.1?}%",
        auto.feasible,
        auto.cases,
        rows.join("; "),
        auto.handed_over
    );
    assert!(covered.iter().all(|percent| (85.0..=97.0).contains(percent)));
    assert!(auto.handed_over <= 0.05 * auto.cases);
    assert!(paper.broken_percent() > 20.0);
    auto
}

fn limits_hold_at_little_more_than_the_least_cost(seeds: Range<u64>) {
    for auto in [
        study("rotor", plants::rotor, seeds.clone()),
        study("oxidiser", plants::oxidiser, seeds.clone()),
        study("scrubber", plants::scrubber, seeds),
    ] {
        assert!(auto.broken_percent() <= 2.0 && auto.excess_percent() <= 5.0);
    }
}

#[test]
fn on_five_sets_of_records() {
    limits_hold_at_little_more_than_the_least_cost(0..5);
}

/// Records that mislead the model do so for many cases at once, so five sets say little of the true rate.
#[test]
#[ignore = "soak"]
fn on_a_hundred_sets_of_records() {
    limits_hold_at_little_more_than_the_least_cost(1000..1100);
}
