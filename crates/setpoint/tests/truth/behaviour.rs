//! What a user can count on, case by case.

use domain::site::Plant;
use setpoint::{Advice, Planner, Verdict};
use surrogate::{Method, Model, Options, Records};

use crate::plants::{self, Known};

const USUAL: [f64; 5] = [3.0, 40.0, 70.0, 22.0, 50.0];

fn trained() -> (Known, Planner) {
    let mut known = plants::rotor(7);
    let records: Vec<_> = (0..169).map(|_| known.trial()).collect();
    let planner = known.planner(Method::Auto, &records);
    (known, planner)
}

fn advise(planner: &Planner, change: impl FnOnce(&mut Plant), inputs: &[f64]) -> Advice {
    let mut plant = planner.plant().clone();
    change(&mut plant);
    Planner::new(&plant, planner.model()).unwrap().advise(Method::Auto, inputs)
}

#[test]
fn the_plant_file_steers_the_advice() {
    let (known, planner) = trained();
    let best = advise(&planner, |_| {}, &USUAL);
    assert!(best.verdict == Verdict::Move && best.saving > 1.0 && best.binding[0] == "reduction_rate at least 95");

    let there = [&best.setpoints, &USUAL[2..]].concat();
    assert_eq!(advise(&planner, |_| {}, &there).verdict, Verdict::Hold);

    let stepped = advise(&planner, |plant| plant.setpoints[1].max_step = Some(1.0), &USUAL);
    assert!((39.0..39.01).contains(&stepped.setpoints[1]), "{stepped:?}");

    let fixed = advise(&planner, |plant| (plant.setpoints[0].min, plant.setpoints[0].max) = (3.0, 3.0), &USUAL);
    assert_eq!(fixed.setpoints[0], 3.0);

    let surer = advise(&planner, |plant| plant.confidence = 0.9999, &USUAL);
    assert!(surer.outcomes[1].mean > best.outcomes[1].mean + 0.1 && surer.saving < best.saving);

    // A permit's least temperature, which the cheapest setting would undercut.
    let least = best.outcomes[4].mean + 0.5;
    let warm = advise(&planner, |plant| plant.outcomes[4].at_least = Some(least), &USUAL);
    assert!(warm.verdict == Verdict::Move && (known.truth)(&[&warm.setpoints, &USUAL[2..]].concat())[4] >= least);

    let hopeless = advise(&planner, |plant| plant.outcomes[1].at_least = Some(99.5), &USUAL);
    assert!(hopeless.verdict == Verdict::Infeasible && hopeless.setpoints[1] > 54.0, "{hopeless:?}");
    assert!(hopeless.reason.contains("reduction_rate at least 99.5"));

    let reordered = advise(&planner, |plant| plant.setpoints.reverse(), &[40.0, 3.0, 70.0, 22.0, 50.0]);
    assert!((reordered.setpoints[0] - best.setpoints[1]).abs() < 0.3, "{reordered:?}");
}

#[test]
fn a_model_comes_back_from_its_file_and_widens_away_from_the_data() {
    let (_, planner) = trained();
    let file = planner.model().to_bytes();
    assert_eq!(file, trained().1.model().to_bytes());
    let model = Model::from_bytes(&file).unwrap();
    assert_eq!(model.predict(&USUAL), planner.model().predict(&USUAL));
    assert!((0..file.len()).step_by(997).all(|length| Model::from_bytes(&file[..length]).is_err()));

    let widths =
        |voc| model.predict(&[3.0, 40.0, voc, 22.0, 50.0]).into_iter().map(|outcome| outcome.high - outcome.low);
    assert!(
        widths(70.0).zip(widths(160.0)).zip(widths(400.0)).all(|((near, out), far)| near < out && 2.0 * near < far)
    );
}

#[test]
fn a_setpoint_that_never_varied_is_named_and_left_alone() {
    let mut known = plants::rotor(3);
    known.plant.setpoints[0].max_step = Some(0.1);
    let mut at_one_speed = |row: usize| {
        let mut inputs = known.trial()[..5].to_vec();
        inputs[0] = 3.0 + 0.001 * (row % 3) as f64;
        known.measure(inputs)
    };
    let records = (0..169).flat_map(&mut at_one_speed).collect();
    let trained =
        surrogate::train(&known.plant, &Records::new(&known.plant, records).unwrap(), &Options::default()).unwrap();
    let [plan] = &trained.trial_plans(&known.plant)[..] else { panic!("one plan") };
    assert!(plan.setpoint == "rotor_speed" && plan.settings.windows(2).all(|pair| (pair[0] - pair[1]).abs() <= 0.1));

    let planner = Planner::new(&known.plant, &trained.model).unwrap();
    let advice = planner.advise(Method::Auto, &[3.0, 50.0, 60.0, 22.0, 50.0]);
    assert!(advice.verdict == Verdict::Move && advice.setpoints[0] == 3.0, "{advice:?}");
    assert_eq!(planner.advise(Method::Auto, &[2.2, 40.0, 60.0, 22.0, 50.0]).verdict, Verdict::AskOperator);
}

#[test]
fn setpoints_that_only_rose_together_are_not_moved_apart() {
    let mut known = plants::rotor(4);
    let off_the_line = |setpoints: &[f64]| (setpoints[0] - 2.0) / 2.4 - (55.0 - setpoints[1]) / 25.0;
    let records: Vec<_> = (0..169)
        .map(|_| {
            let mut inputs = known.trial()[..5].to_vec();
            inputs[0] -= 2.4 * 0.95 * off_the_line(&inputs);
            known.measure(inputs)
        })
        .collect();
    let advice = known.planner(Method::Auto, &records).advise(Method::Auto, &[2.5, 50.0, 60.0, 22.0, 50.0]);
    assert!(advice.verdict == Verdict::Move && off_the_line(&advice.setpoints).abs() < 0.15, "{advice:?}");
}

#[test]
fn gaps_and_wild_values_in_the_records_do_little_harm() {
    let mut known = plants::rotor(5);
    let mut records: Vec<_> = (0..200).map(|_| known.trial()).collect();
    (0..200).step_by(3).for_each(|row| records[row][5 + row % 5] = f64::NAN);
    (records[10][2], records[20][6], records[40][0], records[50][3]) = (9999.0, 9530.0, 301.0, f64::INFINITY);
    let planner = known.planner(Method::Auto, &records);
    let card = planner.model().card();
    assert_eq!((card.records, card.left_out, card.blocked), (197, 3, false));
    assert!(card.errors.iter().zip(&known.noise).all(|(error, noise)| error.score.rmse < 1.5 * noise), "{card}");
}

#[test]
fn a_log_is_held_out_in_blocks_and_without_its_unsettled_rows() {
    let (mut plant, mut rotor) = (simulator::rotor::plant(), simulator::rotor::Rotor::new(1));
    plant.settle_minutes = Some(15.0);
    let times: Vec<_> = (0..600).map(|row| row * 5 * domain::time::MINUTE).collect();
    let mut values = Vec::new();
    for (row, time) in times.iter().enumerate() {
        if row % 10 == 5 {
            let setpoints = rotor.trial().setpoints;
            rotor.set(setpoints);
        }
        values.extend(rotor.step(*time).values());
    }
    let records = Records::new(&plant, values).unwrap().timed(times);
    let trained = surrogate::train(&plant, &records, &Options { method: Method::Paper, ..Options::default() }).unwrap();
    assert_eq!((trained.model.card().blocked, trained.model.card().left_out), (true, 120));
}
