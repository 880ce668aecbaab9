//! What must not change a verdict, and what must be noticed.

use carbon::{Assessment, Assessor, Sample};
use domain::{
    Micros,
    time::{DAY, HOUR, MINUTE},
};
use simulator::campaign::Shop;

use crate::support::*;

const MONTH: Micros = 28 * DAY;
const ROWS_A_DAY: usize = 144;

/// Runs `check` on campaigns' samples and undisturbed verdicts, at midnights about 35%, 60% and 120% into their lives.
fn at_three_stages(check: impl Fn(&[Sample], &[Assessment], usize)) {
    for rows in simulate(&Shop::default(), 60..66) {
        let samples: Vec<_> = rows.iter().map(outlet_only).collect();
        let said = assess(&USUAL, samples.clone());
        for share in [35, 60, 120] {
            check(&samples, &said, breakthrough(&rows, 70.0) * share / 100 / ROWS_A_DAY * ROWS_A_DAY);
        }
    }
}

fn verdicts(said: &[Assessment]) -> Vec<bool> {
    said.iter().map(|said| said.replace).collect()
}

/// The verdicts of the `span` rows from `at` are the same, and the first "replace" moves by a working day at most.
fn assert_unmoved(samples: &[Sample], before: &[Assessment], after: &[Assessment], at: usize, span: usize) {
    assert_eq!(verdicts(&before[..at + span]), verdicts(&after[..at + span]), "at {at}");
    let moved = (0..samples.len())
        .filter(|row| samples[*row].running == Some(true) && before[*row].replace != after[*row].replace);
    assert!(moved.clone().count() <= 60, "at {at}: {} running rows differ", moved.count());
}

fn later(samples: &[Sample], by: Micros) -> impl Iterator<Item = Sample> {
    samples.iter().map(move |sample| Sample { time: sample.time + by, ..*sample })
}

#[test]
fn an_idle_month_changes_no_verdict_and_uses_no_life() {
    at_three_stages(|samples, said, at| {
        let idle =
            (0..MONTH / (10 * MINUTE)).map(|row| Sample { time: samples[at].time + row * 10 * MINUTE, ..samples[0] });
        let mut after = assess(&USUAL, samples[..at].iter().copied().chain(idle).chain(later(&samples[at..], MONTH)));
        let during: Vec<_> = after.drain(at..at + 28 * ROWS_A_DAY).collect();
        assert!(during.iter().all(|idle| idle.replace == said[at].replace));
        assert!((after[at].remaining.middle - said[at].remaining.middle).abs() < 1.0);
        assert_unmoved(samples, said, &after, at, ROWS_A_DAY);
    });
}

#[test]
fn an_idle_month_is_seen_without_a_running_signal_or_without_any_rows() {
    at_three_stages(|samples, said, at| {
        let silent = assess(&USUAL, samples[..at].iter().copied().chain(later(&samples[at..], MONTH)));
        assert_unmoved(samples, said, &silent, at, ROWS_A_DAY);

        let unsigned: Vec<_> = samples.iter().map(|sample| Sample { running: None, ..*sample }).collect();
        let night = |row| Sample { time: samples[at].time + row as i64 * 10 * MINUTE, ..unsigned[row % 40] };
        let idle = (0..28 * ROWS_A_DAY).map(night);
        let mut after = assess(&USUAL, unsigned[..at].iter().copied().chain(idle).chain(later(&unsigned[at..], MONTH)));
        assert!(after.drain(at..at + 28 * ROWS_A_DAY).all(|idle| idle.replace == said[at].replace));
        assert_unmoved(samples, &assess(&USUAL, unsigned), &after, at, ROWS_A_DAY);
    });
}

#[test]
fn three_days_without_readings_change_no_verdict_and_hold_the_date() {
    at_three_stages(|samples, said, at| {
        let gap = at..at + 3 * ROWS_A_DAY;
        let blank = |(row, sample): (usize, &Sample)| {
            if gap.contains(&row) { Sample { time: sample.time, ..Sample::default() } } else { *sample }
        };
        let after = assess(&USUAL, samples.iter().enumerate().map(blank));
        assert_unmoved(samples, said, &after, at, gap.len());
        assert!(after[gap.clone()].iter().all(|said| said.held));
        let expected = (said[at].remaining.middle - 72.0).max(0.0);
        assert!((after[gap.end].remaining.middle - expected).abs() < 1.0);

        let cut = assess(&USUAL, samples[..at].iter().chain(&samples[gap.end..]).copied());
        assert_eq!(verdicts(&cut[at..]), verdicts(&after[gap.end..]));
    });
}

#[test]
fn one_heavy_job_changes_no_verdict() {
    at_three_stages(|samples, said, at| {
        let start = (at..).find(|row| samples[*row].running == Some(true)).unwrap() + 12;
        let usual = samples[start..start + 60].iter().filter_map(|sample| sample.outlet).fold(0.0, f64::max);
        for factor in [2.0, 5.0, 100.0] {
            let mut heavy = samples.to_vec();
            heavy[start..start + 12].iter_mut().for_each(|sample| sample.outlet = Some(factor * usual));
            assert_unmoved(samples, said, &assess(&USUAL, heavy), start, ROWS_A_DAY / 2);
        }
    });
}

#[test]
fn a_restart_gives_the_same_bits_from_a_state_that_stays_small() {
    let samples: Vec<_> = simulate(&Shop::default(), 60..61)[0].iter().map(outlet_only).collect();
    let mut assessor = Assessor::default();
    for (sample, said) in samples.iter().zip(assess(&USUAL, samples.clone())) {
        let stored = postcard::to_stdvec(&assessor).unwrap();
        assert!(stored.len() < 7000);
        assessor = postcard::from_bytes(&stored).unwrap();
        assert_eq!(assessor.assess(&USUAL, *sample).unwrap(), said);
    }
}

#[test]
fn a_sudden_failure_is_called_within_three_working_days() {
    for rows in simulate(&Shop::default(), 60..64) {
        let at = breakthrough(&rows, 70.0) / 3;
        let failed = |(index, row)| Sample {
            outlet: with_inlet(row).inlet.filter(|_| index >= at).or(outlet_only(row).outlet),
            ..outlet_only(row)
        };
        let first = assess(&USUAL, rows.iter().enumerate().map(failed)).iter().position(|said| said.replace).unwrap();
        let running = rows[at..first].iter().filter(|row| row.running).count();
        assert!(running <= 180, "{running} running rows");
    }
}

#[test]
fn a_change_that_nobody_recorded_is_noticed_and_no_other() {
    for (seed, signal) in (70..76).zip([true, false].into_iter().cycle()) {
        let campaigns = simulate(&Shop::default(), 2 * seed..2 * seed + 2);
        let weeks = breakthrough(&campaigns[0], 70.0) / (7 * ROWS_A_DAY) + 1;
        let change = START + weeks as i64 * 7 * DAY;
        let mut assessor = Assessor::default();
        let mut feed = |rows: &[simulator::campaign::CampaignRow], offset: Micros| {
            let mut suspected = Vec::new();
            for row in rows {
                let sample =
                    Sample { time: row.time + offset, running: signal.then_some(row.running), ..outlet_only(row) };
                assessor.assess(&USUAL, sample).unwrap();
                suspected.push(assessor.tracker(&USUAL, 0).suspected_change());
            }
            suspected
        };
        assert!(feed(&campaigns[0][..weeks * 7 * ROWS_A_DAY], 0).iter().all(Option::is_none));
        let since =
            feed(&campaigns[1][..if signal { 2 } else { 9 } * ROWS_A_DAY], change - START).pop().unwrap().unwrap();
        assert!((since - change).abs() < 3 * DAY, "{seed}: {} hours off", (since - change) / HOUR);
    }
}

#[test]
fn wild_input_gives_finite_ordered_answers() {
    let values = [0.0, 1e-300, -5.0, 1e11, f64::NAN, 40.0, f64::MAX, 3.0];
    let steps = [0, 1, HOUR, 7 * HOUR, 10 * MINUTE, 400 * DAY, HOUR];
    for seed in 1..40_usize {
        let mut time = -DAY;
        let sample = |row: usize| {
            let pick = |salt: usize, count: usize| (row / (seed % 5 + 1) * seed + salt).pow(2) / 3 % count;
            time += steps[pick(1, steps.len())];
            let inlet = (seed % 3 == 0).then_some(values[pick(2, values.len())]);
            Sample {
                time,
                outlet: Some(values[pick(3, values.len())]),
                inlet,
                running: [None, Some(true), Some(false)][pick(4, 3)],
            }
        };
        for said in assess(&USUAL, (0..300).map(sample)) {
            let left = said.remaining;
            assert!(
                0.0 <= left.low && left.low <= left.middle && left.middle <= left.high && left.high < 1e5,
                "{seed}: {left:?}"
            );
        }
    }
}
