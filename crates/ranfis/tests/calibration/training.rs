use domain::{
    Quality,
    time::{DAY, HOUR, MINUTE},
};
use ranfis::{Array, Condition, Doubt, Error, Layout, Method, Model, PaperSettings, Recording, Trial, train};
use simulator::array::{Air, Fault, SensorType::*};

use crate::duct::{ALL_TYPES, Duct, MQ135, PERIOD, Point, air};

#[test]
fn a_curved_array_gets_several_rules_and_beats_one() {
    let (mut auto, mut straight) = (MQ135.clone(), Point::trained(&[Mq135], Method::OneRule));
    let (with_rules, with_one) = (auto.run(DAY), straight.run(DAY).rmse());
    println!("{} rules: {:.2} ppm; one rule: {with_one:.2} ppm", auto.model.rules(), with_rules.rmse());
    assert!(auto.model.rules() >= 3 && straight.model.rules() == 1);
    assert!(with_rules.rmse() < 0.3 * with_one);
    assert!(with_rules.good() > 0.99);
    assert!(with_rules.share(|estimate, truth| (estimate.low..=estimate.high).contains(&truth)) > 0.9);
}

#[test]
fn several_arrays_are_better_than_one() {
    let (fused, alone) = (ALL_TYPES.clone().run(DAY), MQ135.clone().run(DAY));
    assert!(fused.rmse() < 0.8 * alone.rmse() && fused.good() > 0.99, "{} and {}", fused.rmse(), alone.rmse());
}

#[test]
fn signals_may_fall_as_the_gas_rises() {
    let mut duct = Duct::new(&[Mq135], 1);
    let (times, mut values, truth) = duct.log(DAY);
    let invert = |scan: &mut [f64]| scan[..5].iter_mut().for_each(|signal| *signal = -*signal);
    values.chunks_mut(10).for_each(invert);
    let model =
        train(&Recording::new(duct.layout(), &times, &values, &truth).unwrap(), &Method::Auto, &|_| ()).unwrap();
    let rmse = Point { duct, state: model.start(), model }.run_with(DAY, invert).rmse();
    assert!((rmse / MQ135.clone().run(DAY).rmse() - 1.0).abs() < 0.01);
}

#[test]
fn faults_in_the_training_data_are_not_learnt() {
    let mut duct = Duct::new(&[Mq135], 1);
    duct.modules.set_fault(0, Mq135, Some(Fault::Silent));
    duct.modules.set_fault(1, Mq135, Some(Fault::Spikes));
    let early = duct.record(16 * HOUR);
    duct.modules.set_fault(2, Mq135, Some(Fault::Dead));
    let (times, values, mut truth) = duct.log(8 * HOUR);
    // The analyser's own span cycle, left in its log.
    truth[500..520].fill(900.0);
    let late = Recording::new(duct.layout(), &times, &values, &truth).unwrap();
    let model = train(&Recording::join(duct.layout(), [&late, &early]), &Method::Auto, &|_| ()).unwrap();
    assert!(model.conditions.range[1] < 201.0);

    let mut point = Point { duct, state: model.start(), model };
    point.break_sensors(0..3, Mq135, None);
    let rmse = point.run(DAY).rmse();
    assert!(rmse < 1.4 * MQ135.clone().run(DAY).rmse(), "{rmse}");
    assert_eq!(point.conditions()[..3], [Condition::NotCalibrated, Condition::Sound, Condition::Sound]);
}

/// Trains on a day in which the gas is `ppm` of the row's number.
fn trained_on(ppm: impl Fn(i64) -> f64) -> Point {
    let mut duct = Duct::new(&[Pid], 1);
    let (times, truth): (Vec<_>, Vec<_>) = (1..=8000).map(|row| (row * PERIOD, ppm(row))).unzip();
    let values: Vec<_> =
        times.iter().zip(&truth).flat_map(|(&time, &ppm)| duct.scan_in(Air { ppm, ..air(time) })).collect();
    let model =
        train(&Recording::new(duct.layout(), &times, &values, &truth).unwrap(), &Method::Auto, &|_| ()).unwrap();
    Point { duct, state: model.start(), model }
}

#[test]
fn a_model_from_clean_air_never_calls_gas_good() {
    let run = trained_on(|row| 0.01 * (row % 7) as f64).run(DAY);
    assert_eq!(run.share(|estimate, truth| truth > 10.0 && estimate.quality == Quality::Good), 0.0);
}

#[test]
fn a_few_short_bursts_are_enough_to_learn_from() {
    let burst = |row: i64| if row % 1500 < 12 { 200.0 * (row % 1500) as f64 / 11.0 } else { 0.0 };
    let run = trained_on(|row| burst(row + 700)).run(DAY);
    assert!(run.rmse() < 5.0 && run.good() > 0.95, "{} {}", run.rmse(), run.good());
}

#[test]
fn arrays_of_one_to_sixty_four_sensors_train() {
    let mut ducts: Vec<_> = (0..8).map(|seed| Duct::new(&[Pid], seed)).collect();
    let logs: Vec<_> = ducts.iter_mut().map(|duct| duct.log(6 * HOUR)).collect();
    let (times, truth) = (&logs[0].0, &logs[0].2);
    let values: Vec<_> =
        (0..times.len()).flat_map(|row| logs.iter().flat_map(move |log| &log.1[10 * row..][..8])).copied().collect();
    let layout = |count| Layout {
        arrays: vec![Array {
            name: "pid".into(),
            channels: (0..count).map(|sensor: usize| sensor.to_string()).collect(),
        }],
        ambients: Vec::new(),
    };
    let (early, late) = Recording::new(layout(64), times, &values, truth).unwrap().split(0.7);
    for count in [1, 2, 3, 64] {
        let scores = Trial::of(&Method::Auto, &early.narrowed(layout(count)), &late).unwrap().scores().unwrap();
        assert!(scores.rmse < 3.0 && scores.rows == late.pairs(), "{count}: {scores:?}");
    }
    assert!(layout(65).check().unwrap_err().to_string().contains("1 to 64 sensors"));
}

#[test]
fn a_checkpoint_and_a_saved_model_give_the_same_bits() {
    let brief = PaperSettings { epochs: 3, cutoff: 0.5, ..PaperSettings::default() };
    for mut live in [ALL_TYPES.clone(), Point::trained(&[Pid], Method::Ranfis(brief))] {
        live.break_sensors([1], Pid, Some(Fault::Silent));
        live.break_sensors([2], Pid, Some(Fault::Drift(900.0)));
        live.run(HOUR);
        let checkpoint = postcard::to_stdvec(&live.state).unwrap();
        let model = Model::from_file(live.model.to_file().as_bytes()).unwrap();
        let mut resumed = Point { duct: live.duct.clone(), model, state: postcard::from_bytes(&checkpoint).unwrap() };
        let bits = |point: &mut Point| format!("{:?}", point.run(DAY).estimates);
        assert!(bits(&mut live) == bits(&mut resumed));
        assert!(postcard::to_stdvec(&live.state).unwrap().len() < checkpoint.len() + 200);
    }
}

#[test]
fn the_papers_layers_beat_a_plain_anfis_on_spikes() {
    let settings = PaperSettings { epochs: 5, ..PaperSettings::default() };
    let [ranfis, anfis] = [Method::Ranfis(settings), Method::Anfis(settings)].map(|method| {
        let mut point = Point::trained(&[Pid], method);
        assert_eq!(point.model.rules(), 16);
        assert_eq!(point.model.r().is_some_and(|r| (0.16..=0.3).contains(&r)), point.model.method() == "ranfis");
        point.break_sensors([3], Pid, Some(Fault::Spikes));
        point.run(6 * HOUR).rmse()
    });
    assert!(ranfis < 0.5 * anfis, "{ranfis} and {anfis}");
}

#[test]
fn the_interval_widens_and_good_expires_with_age() {
    let at = |days: i64| {
        let mut point = MQ135.clone();
        let (times, values, _) = point.duct.log(20 * MINUTE);
        let scans = times.iter().zip(values.chunks(10));
        scans.map(|(time, scan)| point.model.step(&mut point.state, time + days * DAY, scan)).last().unwrap()
    };
    let [fresh, month, year] = [0, 30, 365].map(at);
    assert!(fresh.high < month.high && month.high < year.high && fresh.value == year.value);
    assert_eq!((month.quality, year.doubt), (Quality::Good, Some(Doubt::CheckOverdue)));
}

#[test]
fn hopeless_data_is_refused_by_name() {
    let mut duct = Duct::new(&[Pid], 1);
    let (times, values, truth) = duct.log(100 * PERIOD);
    let refusal = |values: &[f64], truth: &[f64]| {
        Recording::new(duct.layout(), &times, values, truth)
            .and_then(|recording| train(&recording, &Method::Auto, &|_| ()))
            .unwrap_err()
    };
    assert_eq!(refusal(&values, &truth[..10]), Error::TooFewRows { found: 10, needed: 30 });
    assert_eq!(refusal(&values, &[3.0; 100]), Error::Constant("the reference".into()));
    assert_eq!(refusal(&[1.0; 1000], &truth), Error::Constant("the array \"pid\"".into()));
    assert_eq!(refusal(&[f64::NAN; 1000], &truth), Error::Empty("the ambient \"temp\"".into()));
    assert!(matches!(refusal(&[1e200; 1000], &truth), Error::TooLarge { .. }));
}

#[test]
fn no_scan_gives_a_value_that_is_not_a_number() {
    let wild = [f64::NAN, f64::INFINITY, f64::MAX, f64::MIN, 0.0, 1e-300, 700.0];
    for mut point in [MQ135.clone(), ALL_TYPES.clone()] {
        let mut seed = 1_u64;
        let mut pick = |count: u64| {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            ((seed >> 33) % count) as usize
        };
        for _ in 0..3000 {
            let scan: Vec<_> = (0..point.model.layout.width()).map(|_| wild[pick(7)]).collect();
            let estimate = point.model.step(&mut point.state, [i64::MIN, 0, DAY, i64::MAX][pick(4)], &scan);
            let is_ordered =
                estimate.low <= estimate.value && estimate.value <= estimate.high && estimate.high.is_finite();
            assert_eq!(is_ordered, estimate.quality != Quality::Bad, "{estimate:?}");
        }
        point.run(3 * DAY);
        let after = point.run(HOUR);
        assert!(after.rmse() < 3.0 && after.good() > 0.99, "{} {:?}", after.rmse(), point.conditions());
    }
}
