use domain::time::{DAY, HOUR};
use ranfis::{Check, CheckOutcome, Condition, Doubt, Error};
use simulator::array::{Air, Fault, Modules, SensorType, SensorType::*};

use crate::duct::{ALL_TYPES, MODULES, MQ135, Point, air};

/// Lets `flowing` ppm flow for ten minutes, and records that as a check with `stated` ppm.
fn check_as(point: &mut Point, flowing: f64, stated: f64) -> Result<CheckOutcome, Error> {
    let gas = Air { ppm: flowing, ..air(point.duct.time) };
    let scans: Vec<_> = (0..60).flat_map(|_| point.duct.scan_in(gas)).collect();

    point.model.check(&mut point.state, &Check::of_scans(point.duct.time, stated, scans.len() / 60, &scans)?)
}

fn check(point: &mut Point, ppm: f64) -> CheckOutcome {
    check_as(point, ppm, ppm).unwrap()
}

#[test]
fn a_span_check_shows_halved_gain_and_restores_the_reading() {
    for mut point in [MQ135.clone(), ALL_TYPES.clone()] {
        SensorType::ALL.into_iter().for_each(|kind| point.break_sensors(0..MODULES, kind, Some(Fault::Gain(0.5))));
        let before = point.run(DAY).rmse();
        let outcome = check(&mut point, 150.0);
        point.run(HOUR);
        let after = point.run(DAY);
        println!("{outcome:?}: RMSE {before:.1} ppm before, {:.2} after", after.rmse());
        assert!(outcome.before < 80.0 && (outcome.after - 150.0).abs() < 1.0);
        assert!((outcome.gain.unwrap() - 0.5).abs() < 0.03);
        assert!(before > 35.0 && after.rmse() < 6.0 && after.good() > 0.95);
    }
}

#[test]
fn zero_and_span_undo_a_common_drift_in_either_order() {
    for gases in [[0.0, 150.0], [150.0, 0.0]] {
        let mut point = MQ135.clone();
        point.break_sensors(0..MODULES, Mq135, Some(Fault::Drift(200.0)));
        point.run(DAY);
        assert!(point.clone().run(HOUR).rmse() > 15.0);
        gases.into_iter().for_each(|gas| _ = check(&mut point, gas));
        point.run(HOUR / 12);
        let rmse = point.run(HOUR).rmse();
        assert!(rmse < 3.0, "{gases:?}: {rmse}");
    }
}

#[test]
fn a_check_of_sound_sensors_does_no_harm_and_renews_good() {
    let mut point = MQ135.clone();
    point.state.upkeep.check_interval = DAY;
    let unchecked = point.run(DAY).rmse();
    assert_eq!(point.run(HOUR).share(|estimate, _| estimate.doubt == Some(Doubt::CheckOverdue)), 1.0);
    check(&mut point, 0.0);
    assert_eq!(point.run(HOUR).good(), 0.0);
    check(&mut point, 150.0);
    let run = point.run(20 * HOUR);
    assert!(run.good() > 0.99 && run.rmse() < 1.3 * unchecked, "{} for {unchecked}", run.rmse());
}

#[test]
fn a_check_that_cannot_be_right_changes_nothing() {
    let mut point = MQ135.clone();
    let before = postcard::to_stdvec(&point.state).unwrap();
    assert!(check_as(&mut point, 0.0, 150.0).unwrap_err().to_string().contains("did not respond"));
    assert!(check_as(&mut point, 150.0, 0.0).unwrap_err().to_string().contains("did not respond"));
    assert!(check_as(&mut point, 900.0, 900.0).unwrap_err().to_string().contains("must be from"));
    assert_eq!(postcard::to_stdvec(&point.state).unwrap(), before);
}

fn swap(point: &mut Point, module: usize) {
    point.duct.modules.replace(module);
    point.model.replace(&mut point.state, &format!("mq135_{module}")).unwrap();
}

#[test]
fn new_modules_are_aligned_without_a_reference() {
    let mut point = MQ135.clone();
    let sound = point.clone().run(DAY).rmse();
    for module in 0..MODULES {
        swap(&mut point, module);
        point.run(HOUR / 6);
        assert_eq!(point.conditions()[module], Condition::Aligning);
        point.run(2 * HOUR);
        assert_eq!(point.conditions(), [Condition::Sound; 8]);
    }
    let run = point.run(DAY);
    assert!(run.rmse() < 2.0 * sound && run.good() > 0.99, "{} for {sound}", run.rmse());
}

#[test]
fn a_new_module_shows_that_its_neighbours_have_lost_their_gain() {
    let mut point = MQ135.clone();
    point.break_sensors(0..MODULES, Mq135, Some(Fault::Gain(0.5)));
    assert!(point.run(HOUR).good() > 0.9);
    swap(&mut point, 0);
    point.run(2 * HOUR);
    assert_eq!(point.run(HOUR).share(|estimate, _| estimate.doubt == Some(Doubt::LostGain)), 1.0);
    assert_eq!(point.conditions()[0], Condition::Aligning);
    check(&mut point, 150.0);
    let run = point.run(DAY);
    assert!(run.rmse() < 6.0 && run.good() > 0.95, "{}", run.rmse());
}

#[test]
fn a_shared_model_is_uncertain_on_other_modules_until_they_are_checked() {
    let mut point = MQ135.clone();
    point.duct.modules = Modules::new(MODULES, 99);
    point.model = point.model.shared().unwrap();
    point.state = point.model.start();
    let borrowed = point.run(DAY);
    assert!(borrowed.good() == 0.0 && borrowed.rmse() < 50.0, "{}", borrowed.rmse());
    assert!(borrowed.share(|estimate, truth| (estimate.low..=estimate.high).contains(&truth)) > 0.9);
    check(&mut point, 0.0);
    check(&mut point, 150.0);
    let adjusted = point.run(DAY);
    assert!(adjusted.good() > 0.99 && adjusted.rmse() < 3.0, "{}", adjusted.rmse());
}
