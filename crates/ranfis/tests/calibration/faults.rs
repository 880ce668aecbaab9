use domain::{
    Quality,
    time::{DAY, HOUR, MINUTE},
};
use ranfis::{Condition, Doubt};
use simulator::array::{Air, Fault, SensorType::*};

use crate::duct::{ALL_TYPES, MQ135, air};

#[test]
fn three_failed_sensors_are_named_and_cost_little() {
    let sound = MQ135.clone().run(DAY).rmse();
    for (fault, condition) in [
        (Fault::Stuck, Condition::Stuck),
        (Fault::Dead, Condition::Stuck),
        (Fault::Silent, Condition::NoSignal),
        (Fault::Drift(1500.0), Condition::Drifted),
        (Fault::Gain(0.4), Condition::LostGain),
        (Fault::Spikes, Condition::Erratic),
    ] {
        let mut point = MQ135.clone();
        point.run(MINUTE);
        point.break_sensors(0..3, Mq135, Some(fault));
        let run = point.run(DAY);
        assert!(run.rmse() < 1.5 * sound && run.good() > 0.98, "{fault:?}: {} for {sound}, {}", run.rmse(), run.good());
        assert_eq!(point.conditions(), [&[condition; 3][..], &[Condition::Sound; 5]].concat(), "{fault:?}");
    }
}

#[test]
fn a_late_failure_shows_at_once_and_a_mended_sensor_returns() {
    let mut point = MQ135.clone();
    point.run(20 * DAY);
    let broken_at = point.duct.time;
    point.break_sensors([4], Mq135, Some(Fault::Gain(0.4)));
    point.run(HOUR);
    let health = point.state.health().nth(4).unwrap();
    assert!(health.condition != Condition::Sound && health.since > Some(broken_at), "{health:?}");
    point.break_sensors([4], Mq135, None);
    point.run(6 * HOUR);
    assert_eq!(point.conditions(), [Condition::Sound; 8]);
}

#[test]
fn quality_falls_as_sensors_are_lost() {
    let mut point = MQ135.clone();
    point.break_sensors(0..5, Mq135, Some(Fault::Silent));
    assert_eq!(point.run(HOUR).share(|estimate, _| estimate.doubt == Some(Doubt::TooFewSensors)), 1.0);
    point.break_sensors(5..8, Mq135, Some(Fault::Silent));
    assert_eq!(point.run(HOUR).share(|estimate, _| estimate.quality == Quality::Bad && estimate.value.is_nan()), 1.0);

    point.break_sensors(0..8, Mq135, None);
    assert_eq!(point.run(3 * MINUTE).share(|estimate, _| estimate.doubt == Some(Doubt::WarmingUp)), 1.0);
    assert_eq!(point.run(HOUR).good(), 1.0);
}

#[test]
fn an_array_that_dies_or_freezes_as_a_whole_has_no_value() {
    for (fault, after) in [(Fault::Dead, 80 * MINUTE), (Fault::Stuck, 200 * MINUTE)] {
        let mut point = MQ135.clone();
        point.run(after);
        point.break_sensors(0..8, Mq135, Some(fault));
        point.run(15 * MINUTE);
        let run = point.run(HOUR);
        assert_eq!(run.share(|estimate, _| estimate.quality == Quality::Bad), 1.0, "{fault:?}: {:?}", run.estimates[0]);
    }
}

#[test]
fn a_dead_majority_does_not_outvote_the_living() {
    let mut point = MQ135.clone();
    point.break_sensors(0..5, Mq135, Some(Fault::Dead));
    point.run(5 * MINUTE);
    assert!(point.run(6 * HOUR).rmse() < 3.0);
    assert_eq!(point.conditions()[4..6], [Condition::Stuck, Condition::Sound]);
}

#[test]
fn halves_that_disagree_make_the_value_uncertain() {
    let run = MQ135.clone().run_with(HOUR, |scan| scan[..4].iter_mut().for_each(|signal| *signal += 900.0));
    assert!(run.share(|estimate, _| estimate.quality == Quality::Uncertain) > 0.95);
}

#[test]
fn saturated_sensors_and_high_gas_read_at_least() {
    let mut point = MQ135.clone();
    let mut clipped = Vec::new();
    let run = point.run_with(DAY, |scan| {
        scan[..8].iter_mut().for_each(|signal| *signal = signal.min(1500.0));
        clipped.push(scan[..8] == [1500.0; 8]);
    });
    let when_clipped: Vec<_> = run.estimates.iter().zip(clipped).filter(|row| row.1).map(|row| row.0).collect();
    let at_least = when_clipped.iter().filter(|estimate| estimate.at_least() && estimate.value > 50.0).count();
    assert!(when_clipped.len() > 500 && at_least * 10 > when_clipped.len() * 9, "{at_least} of {}", when_clipped.len());

    let mut point = MQ135.clone();
    let mut read = || {
        let scan = point.duct.scan_in(Air { ppm: 400.0, ..air(0) });
        point.model.step(&mut point.state, point.duct.time, &scan)
    };
    let estimate = (0..100).map(|_| read()).last().unwrap();
    assert!(estimate.doubt == Some(Doubt::AboveRange) && estimate.at_least() && estimate.value > 280.0, "{estimate:?}");
}

#[test]
fn the_other_types_carry_on_when_one_is_lost() {
    let mut point = ALL_TYPES.clone();
    point.break_sensors(0..8, Pid, Some(Fault::Silent));
    let run = point.run(DAY);
    assert!(run.rmse() < 2.0 && run.good() == 0.0, "{}", run.rmse());
}

#[test]
fn another_type_shows_that_one_is_poisoned_as_a_whole() {
    let mut point = ALL_TYPES.clone();
    point.break_sensors(0..8, Pid, Some(Fault::Gain(0.4)));
    let run = point.run(DAY);
    let unnoticed = run.share(|estimate, truth| truth > 60.0 && estimate.quality == Quality::Good);
    assert!(
        unnoticed < 0.05 && run.share(|estimate, _| estimate.doubt == Some(Doubt::ArraysDisagree)) > 0.4,
        "{unnoticed}"
    );
}

#[test]
fn a_lost_thermometer_is_bridged_and_then_declared() {
    let mut point = MQ135.clone();
    point.run(HOUR);
    let without = |scan: &mut [f64]| scan[8] = f64::NAN;
    assert_eq!(point.run_with(HOUR, without).good(), 1.0);
    assert_eq!(point.run_with(HOUR, without).share(|estimate, _| estimate.doubt == Some(Doubt::AmbientMissing)), 1.0);
}
