//! Readings to stored averages and alarms, from end to end.

use domain::{
    Micros,
    site::Period,
    time::{DAY, HOUR, MINUTE, SECOND},
};
use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;

use crate::{
    Average, Basis, Sample, Span, Status,
    scenario::{Scenario, site},
    testing::{at, running, samples},
};

const BERLIN: &str = "timezone = 'Europe/Berlin'";
const LIMITS: &str = "airflow = 9000
    limit = [{ value = 70, period = 'minute' }, { value = 50 }, { value = 35, period = 'day' }]";

fn averages(scenario: &Scenario, period: Period) -> Vec<Average> {
    scenario.standing(period).into_iter().map(|revision| revision.average).collect()
}

fn stored(top: &str, point: &str, samples: impl IntoIterator<Item = Sample>) -> Scenario {
    let mut scenario = Scenario::new(site(top, point));
    scenario.add(samples);
    scenario.pause();
    scenario
}

/// Three days around the autumn's change of the clocks, in stretches of each kind of reading and of silence.
fn random_days(random: &mut ChaCha8Rng) -> Vec<Sample> {
    let step = [47 * SECOND, 5 * MINUTE, 10 * MINUTE, 30 * MINUTE][random.random_range(0..4)];
    let mut letters = String::new();
    while (letters.len() as Micros) * step < 3 * DAY {
        let letter = b"1122345689^x?-smc."[random.random_range(0..18)] as char;
        letters.extend(std::iter::repeat_n(letter, random.random_range(1..=(2 * HOUR / step) as usize)));
    }
    let noisy = |sample: Sample| Sample {
        value: sample.value.map(|value| value + random.random::<f64>()),
        airflow: random.random_bool(0.8).then(|| random.random_range(8e3..1e4)),
        period: if step > MINUTE { step } else { 0 },
        ..sample
    };
    samples(at("2026-10-24T03:00Z"), step, &letters).map(noisy).collect()
}

/// Sends some hours wrong or not at all, and then puts everything right in pieces of any size and order.
fn deliver_badly(scenario: &mut Scenario, truth: &[Sample], random: &mut ChaCha8Rng) {
    let mut pieces = Vec::new();
    let mut start = truth[0].time / HOUR * HOUR - DAY;
    scenario.add([running(start, 99.0)]);
    while start <= truth[truth.len() - 1].time {
        pieces.push(Span { start, end: start + random.random_range(1..9) * HOUR });
        start = pieces[pieces.len() - 1].end;
    }
    let within = |piece: Span| truth.iter().copied().filter(move |sample| piece.contains(sample.time));
    let maybe_stop = |scenario: &mut Scenario, random: &mut ChaCha8Rng| match random.random_range(0..4) {
        0 => scenario.checkpoint(),
        1 => scenario.pause(),
        _ => {}
    };
    let mut wrong = vec![pieces[0]];
    for &piece in &pieces[1..] {
        match random.random_range(0..4) {
            0 => wrong.push(piece),
            1 => {
                scenario.add(within(piece).map(|sample| running(sample.time, 77.0)));
                wrong.push(piece);
            }
            _ => {
                let split = random.random_range(0..=within(piece).count());
                scenario.add(within(piece).take(split));
                maybe_stop(scenario, random);
                scenario.add(within(piece).skip(split));
            }
        }
        maybe_stop(scenario, random);
        wrong.shuffle(random);
        let is_last = piece.end == start;
        while let Some(piece) = wrong.pop_if(|_| is_last || random.random_bool(0.3)) {
            scenario.restate(piece, "late scans");
            let split = random.random_range(0..=within(piece).count());
            scenario.add(within(piece).take(split));
            maybe_stop(scenario, random);
            scenario.add(within(piece).skip(split));
        }
    }
}

#[test]
fn neither_order_nor_restatements_nor_kills_change_a_bit() {
    for seed in 0..24 {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let truth = random_days(random);
        let top = format!("{BERLIN}\npermit.valid_hour = '{}'", ["quarters", "share"][seed as usize % 2]);
        let in_order = stored(&top, LIMITS, truth.iter().copied());
        let mut scenario = Scenario::new(site(&top, LIMITS));
        deliver_badly(&mut scenario, &truth, random);
        scenario.pause();
        for period in Period::ALL {
            let expected = in_order.standing(period);
            let found = scenario.standing(period);
            assert!(expected.len() >= 3);
            assert_eq!(found.iter().zip(&expected).find(|(found, expected)| found != expected), None, "seed {seed}");
            assert_eq!(found.len(), expected.len(), "seed {seed}");
        }
    }
}

#[test]
fn stored_averages_give_the_alarms_that_live_readings_gave() {
    for seed in 0..24 {
        let mut scenario = Scenario::new(site(BERLIN, LIMITS));
        scenario.add(random_days(&mut ChaCha8Rng::seed_from_u64(seed)));
        scenario.checkpoint();
        assert!(!scenario.live_alarms().is_empty());
        assert_eq!(scenario.replayed_alarms(), scenario.live_alarms(), "seed {seed}");
    }
}

#[test]
fn a_restatement_revises_only_what_it_changes() {
    let mut scenario = stored("", "", samples(DAY, 15 * MINUTE, "1111 2222 3333 4444"));
    scenario.written.clear();
    scenario.restate(Span { start: DAY, end: DAY + 3 * HOUR }, "kim's reason");
    scenario.add(samples(DAY, 15 * MINUTE, "1111 5555"));
    scenario.pause();
    scenario.written.retain(|(period, _)| *period != Period::Minute);
    assert!(scenario.written.iter().all(|(_, new)| new.number == 2 && new.reason == "kim's reason"));
    let written: Vec<_> = scenario.written.iter().map(|(_, new)| (new.average.mean, new.is_withdrawn)).collect();
    assert_eq!(written, [(Some(50.0), false), (None, true), (Some(100.0 / 3.0), false)]);
}

#[test]
fn both_summer_time_changes_give_whole_valid_days() {
    // Each hour's value is its number in the day, from 1, so the day's mean is (hours + 1) / 2.
    for (midnight, length, mean) in [("2026-03-28T23:00Z", 23, 12.0), ("2026-10-24T22:00Z", 25, 13.0)] {
        let start = at(midnight);
        let minutes = (0..length * 60).map(|minute| running(start + minute * MINUTE, (minute / 60 + 1) as f64));
        let [day] = &stored(BERLIN, "", minutes).standing(Period::Day)[..] else { panic!("not one day") };
        assert_eq!(day.average.span, Span { start, end: start + length * HOUR });
        assert_eq!((day.average.mean, day.availability), (Some(mean), Some(100.0)));
    }
}

#[test]
fn mass_and_validity_are_the_same_at_any_period() {
    for period in [2 * SECOND, MINUTE, 10 * MINUTE, 15 * MINUTE, 20 * MINUTE, 30 * MINUTE, HOUR] {
        let early = if period >= 15 * MINUTE { 5 * SECOND } else { 0 };
        let steady =
            (0..3 * HOUR / period).map(|n| Sample { period, ..running(DAY + n * period - n % 2 * early, 10.0) });
        let scenario = stored("", "airflow = 10000", steady);
        let hours = averages(&scenario, Period::Hour);
        assert_eq!(hours.len(), 3, "{period}");
        // 10 ppm of toluene is 41.108 mg/Nm³.
        assert!(hours.iter().all(|hour| hour.status == Status::Valid), "{period}");
        assert!(hours.iter().all(|hour| (hour.emitted_kg.unwrap() - 0.41108).abs() < 1e-5), "{period}");
        assert_eq!(averages(&scenario, Period::Minute).is_empty(), period >= 10 * MINUTE);
    }
    let one_of_two = Sample { period: 30 * MINUTE, ..running(DAY, 10.0) };
    assert_eq!(averages(&stored("", "", [one_of_two]), Period::Hour)[0].status, Status::NoData);
}

#[test]
fn a_measured_airflow_weighs_each_reading_and_the_described_one_fills_its_gaps() {
    let airflows = [Some(2e4), Some(0.0), None, None];
    let readings =
        samples(DAY, 15 * MINUTE, "3911").zip(airflows).map(|(sample, airflow)| Sample { airflow, ..sample });
    let hour = &averages(&stored("", "airflow = 10000", readings), Period::Hour)[0];
    assert!((hour.emitted_kg.unwrap() - 0.41108 * (6.0 + 0.0 + 1.0 + 1.0) / 4.0).abs() < 1e-4);
}

#[test]
fn an_hour_can_need_a_share_of_its_readings() {
    let status = |letters| {
        let scenario = stored("permit.valid_hour = 'share'", "", samples(DAY, MINUTE, &str::repeat(letters, 10)));
        averages(&scenario, Period::Hour)[0].status
    };
    let expected = [Status::Valid, Status::BadReadings, Status::NoData, Status::Valid, Status::Checks];
    assert_eq!(["1111xx", "111xxx", "111...", "11x---", "111ccc"].map(status), expected);
}

#[test]
fn a_period_keeps_the_measure_and_the_limit_of_its_first_reading() {
    let mut scenario = Scenario::new(site("", "limit = [{ value = 50 }]"));
    scenario.add(samples(DAY, 15 * MINUTE, "11"));
    scenario.basis = Basis::of_point(&site("", "unit = 'ppmC'\nlimit = [{ value = 60 }]"), "p");
    scenario.add(samples(DAY + 30 * MINUTE, 15 * MINUTE, "77 7777"));
    scenario.pause();
    let hours: Vec<_> = averages(&scenario, Period::Hour).iter().map(|hour| (hour.mean, hour.limit)).collect();
    assert_eq!(hours, [(Some(10.0), Some(50.0)), (Some(70.0), Some(60.0))]);
    assert!((averages(&scenario, Period::Day)[0].mean.unwrap() - 10.0).abs() < 1e-9);
}

/// The alarms on a limit of 50, each with the minutes from midnight at which it was raised and cleared.
fn alarms(period: &str, step: Micros, letters: &str) -> Vec<(i64, Option<i64>)> {
    let limit = format!("limit = [{{ value = 50, period = '{period}' }}]");
    let mut scenario = Scenario::new(site("alarms = { hysteresis = 10, delay_minutes = 0 }", &limit));
    scenario.add(samples(DAY, step, letters));
    let minute = |time: Micros| (time - DAY) / MINUTE;
    scenario.live_alarms().iter().map(|alarm| (minute(alarm.raised), alarm.cleared.map(minute))).collect()
}

#[test]
fn nothing_clears_within_the_hysteresis_or_without_a_value() {
    assert_eq!(alarms("minute", MINUTE, "65x46-1"), [(1, Some(4)), (5, Some(6))]);
}

#[test]
fn an_hour_is_called_once_it_cannot_end_below_its_limit() {
    // At 90, the 34th minute takes the sum past 60 times 50.
    assert_eq!(alarms("hour", MINUTE, &"9".repeat(35)), [(34, None)]);
    assert_eq!(alarms("hour", MINUTE, &("9".repeat(20) + &"1".repeat(41))), []);
}

#[test]
fn an_hour_with_gaps_raises_but_never_clears() {
    assert_eq!(alarms("hour", 15 * MINUTE, "9xxx 1xxx 1111 1"), [(60, Some(180))]);
}

#[test]
fn a_day_is_judged_by_its_valid_hours_and_only_a_valid_one_clears() {
    let day = "----".repeat(20) + "6666 6666 1xxx ---- -";
    assert_eq!(alarms("day", 15 * MINUTE, &day), [(24 * 60, None)]);
    let second_day = |rest: &str| alarms("day", 15 * MINUTE, &("9".repeat(96) + "1111" + &rest.repeat(23) + "1"));
    assert_eq!(second_day("----"), [(14 * 60, Some(48 * 60))]);
    assert_eq!(second_day("xxxx"), [(14 * 60, None)]);
}

#[test]
fn an_alarm_tells_the_latest_and_the_worst_hour() {
    let mut scenario = Scenario::new(site("", "limit = [{ value = 50 }]"));
    scenario.add(samples(at("2026-05-04T10:00Z"), 15 * MINUTE, "6666 9999 7777 1"));
    assert_eq!(
        scenario.live_alarms()[0].message,
        "the hour's mean is 70 ppm as toluene, above the limit of 50, in the hour from 2026-05-04 12:00 +00:00; \
         the worst was 90 ppm as toluene, in the hour from 2026-05-04 11:00 +00:00"
    );
}

#[test]
fn a_check_while_the_plant_runs_costs_availability() {
    let scenario = stored("", "", samples(DAY, 15 * MINUTE, &("1111 cccc mmmm 1111".to_owned() + &"----".repeat(20))));
    assert_eq!(scenario.standing(Period::Day)[0].availability, Some(200.0 / 3.0));
}
