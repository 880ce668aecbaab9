use carbon::{Campaign, Cause, Limit, Method, Options, Sample};
use domain::{
    site::Period,
    time::{HOUR, MINUTE, SECOND, hours},
};
use simulator::{
    bed::BedSpec,
    booth::BoothSpec,
    campaign::{CampaignRow, Shop},
};

use crate::support::*;

const TARGETS: [f64; 3] = [60.0, 70.0, 80.0];

#[test]
fn two_campaigns_teach_a_verdict_and_a_date() {
    let [mut auto, mut paper, mut unsigned, mut inlet] = <[Score; 4]>::default();
    let mut by_target = <[Score; 3]>::default();
    for seed in 1000..1010 {
        let campaigns = simulate(&Shop::random(seed), 10 * seed..10 * seed + 7);
        let (training, unseen) = campaigns.split_at(2);
        for (target, alone) in TARGETS.into_iter().zip(&mut by_target) {
            let setup =
                |method| trained(training, Options { target, method, ..Options::default() }).setup(None).unwrap();
            let (ours, theirs) = (setup(Method::Auto), setup(Method::Paper));
            for rows in unseen {
                let said = assess(&ours, rows.iter().map(outlet_only));
                auto.add(rows, &said, target, training);
                alone.add(rows, &said, target, training);
                if target == 70.0 {
                    let no_signal = |row| Sample { running: None, ..outlet_only(row) };
                    unsigned.add(rows, &assess(&ours, rows.iter().map(no_signal)), target, training);
                    inlet.add(rows, &assess(&ours, rows.iter().map(with_inlet)), target, training);
                }
                paper.add(rows, &assess(&theirs, rows.iter().map(outlet_only)), target, training);
            }
        }
    }
    println!("auto: {auto}\nthe paper's tree: {paper}\nwithout `running`: {unsigned}\nwith the inlet: {inlet}");
    TARGETS.iter().zip(&by_target).for_each(|(target, score)| println!("auto at {target}%: {score}"));
    assert!(auto.accuracy() >= 96.0 && auto.flips == 0 && paper.accuracy() < auto.accuracy());
    let ([early, half, late], widths) = (auto.errors(), auto.widths());
    assert!(by_target[1].errors()[2] <= 8.0 && late <= 9.0);
    assert!(late <= auto.calendar_error() / 2.0 && early.max(half) <= auto.calendar_error());
    assert!(auto.coverage().iter().all(|covered| (80.0..=97.0).contains(covered)));
    assert!(widths[0] > widths[1] && widths[1] > widths[2]);
    for other in [unsigned, inlet] {
        assert!(
            other.accuracy() >= 96.0
                && other.errors()[2] <= 10.0
                && other.coverage().iter().all(|covered| *covered >= 80.0)
        );
    }
}

#[test]
#[ignore = "needs the shared data"]
fn each_shared_campaign_is_assessed_from_the_other_two() {
    let read = |number| {
        let row = |(index, line): (usize, &str)| {
            let cells: Vec<f64> = line.split(',').skip(1).map(|cell| cell.parse().unwrap()).collect();
            let time = START + index as i64 * 600 * SECOND;
            CampaignRow { time, inlet: cells[0], outlet: cells[1], running: cells[2] == 1.0, true_efficiency: cells[3] }
        };
        data(&format!("simulated/campaign-{number}.csv")).lines().skip(1).enumerate().map(row).collect::<Rows>()
    };
    let mut campaigns = [1, 2, 3].map(read);
    let [mut auto, mut paper] = <[Score; 2]>::default();
    for _ in 0..3 {
        campaigns.rotate_left(1);
        let (training, rows) = (&campaigns[..2], &campaigns[2]);
        for target in TARGETS {
            for (score, method) in [(&mut auto, Method::Auto), (&mut paper, Method::Paper)] {
                let setup = trained(training, Options { target, method, ..Options::default() }).setup(None).unwrap();
                score.add(rows, &assess(&setup, rows.iter().map(outlet_only)), target, training);
            }
        }
    }
    println!("shared campaigns, auto: {auto}\nshared campaigns, the paper's tree: {paper}");
    assert!(auto.accuracy() >= 94.0 && auto.flips == 0 && auto.errors()[2] <= auto.calendar_error() / 2.0);
}

#[test]
fn any_target_from_30_to_90_works() {
    let campaigns = simulate(&Shop::default(), 20..34);
    let (training, unseen) = campaigns.split_at(2);
    for (target, least) in [(30.0, 80.0), (50.0, 93.0), (90.0, 93.0)] {
        let (model, mut score) = (trained(training, Options { target, ..Options::default() }), Score::default());
        let setup = model.setup(None).unwrap();
        unseen.iter().for_each(|rows| score.add(rows, &assess(&setup, rows.iter().map(outlet_only)), target, training));
        println!("at {target}%: {score}");
        assert!(score.accuracy() >= least);
    }
}

#[test]
fn costs_move_the_verdict() {
    let campaigns = simulate(&Shop::default(), 0..6);
    let verdicts = [100.0, 1.0, 0.01].map(|late_cost| {
        let setup = trained(&campaigns[..2], Options { late_cost, ..Options::default() }).setup(None).unwrap();
        let kept =
            |rows: &Rows| assess(&setup, rows.iter().map(outlet_only)).iter().filter(|said| !said.replace).count();
        campaigns[2..].iter().map(kept).sum::<usize>()
    });
    assert!(verdicts[0] < verdicts[1] && verdicts[1] < verdicts[2], "{verdicts:?}");
    assert!(verdicts[0] > verdicts[1] * 7 / 10 && verdicts[2] < verdicts[1] * 14 / 10, "{verdicts:?}");
}

/// As in the paper's experiment: thinner evaporates without a pause until the bed is spent.
#[test]
fn a_steady_campaign_of_one_day_is_enough() {
    let booth = BoothSpec { duty: 1.0, shift: (0, 24), days: 7, ..BoothSpec::default() };
    let shop = Shop { booth, bed: BedSpec { carbon_kg: 200.0, ..BedSpec::default() } };
    let (campaigns, mut score) = (simulate(&shop, 0..8), Score::default());
    let setup = trained(&campaigns[..2], Options::default()).setup(None).unwrap();
    campaigns[2..].iter().for_each(|rows| score.add(rows, &assess(&setup, rows.iter().map(outlet_only)), 70.0, &[]));
    println!("campaigns of a day: {score}");
    assert!(score.accuracy() >= 90.0 && score.widths()[0] < 150.0);
}

#[test]
fn rows_seconds_or_an_hour_apart_give_like_verdicts() {
    let first_replace = |step, seed| {
        let rows = Shop::default().campaign(START, step, seed);
        let first = assess(&USUAL, rows.iter().map(outlet_only)).iter().position(|said| said.replace).unwrap();
        rows[..first].iter().filter(|row| row.running).count() as f64 * hours(step)
    };
    for (step, seed) in [(2 * SECOND, 30), (MINUTE, 31), (HOUR, 30), (HOUR, 31), (HOUR, 32)] {
        let (running, usual) = (first_replace(step, seed), first_replace(10 * MINUTE, seed));
        println!("rows {} s apart: replace after {running:.0} running hours; 10 min apart, {usual:.0}", step / SECOND);
        assert!((running / usual - 1.0).abs() < 0.08);
    }
}

#[test]
fn a_limit_that_comes_first_sets_the_date() {
    let with_limit = |value| {
        let mut setup = USUAL.clone();
        setup.limits = vec![Limit { value, period: Period::Hour }];
        setup
    };
    let (tight, loose, mut misses) = (with_limit(25.0), with_limit(150.0), Vec::new());
    for rows in simulate(&Shop::default(), 40..60) {
        let breach =
            6 * rows.chunks(6).position(|hour| hour.iter().map(|row| row.outlet / 6.0).sum::<f64>() > 25.0).unwrap();
        let said = assess(&tight, rows.iter().map(outlet_only));
        let (at, first) = (breach * 3 / 4, said.iter().position(|said| said.replace).unwrap());
        assert!(
            said[at].cause == Cause::Limit && said[first].cause == Cause::Limit && first < breakthrough(&rows, 70.0)
        );
        misses.push(said[at].remaining.middle / hours(rows[breach].time - START) - 0.25);
        assert!(assess(&loose, rows.iter().map(outlet_only)).iter().all(|said| said.cause == Cause::Efficiency));
    }
    let (bias, error) =
        misses.iter().fold((0.0, 0.0), |(bias, error), miss| (bias + 5.0 * miss, error + 5.0 * miss.abs()));
    println!(
        "a limit's first breach, from three quarters of the way: off by {error:.1}%, late by {bias:.1}% on average"
    );
    assert!(error < 20.0 && bias < 8.0);
}

#[test]
fn campaigns_that_cannot_teach_are_refused_with_the_cause() {
    let rows = simulate(&Shop::default(), 0..1).remove(0);
    let refusal = |rows: &[CampaignRow], target| {
        let samples: Vec<_> = rows.iter().map(with_inlet).collect();
        let options = Options { target, ..Options::default() };
        Campaign::new("a.csv", &samples)
            .and_then(|campaign| carbon::train(&[campaign], &options))
            .unwrap_err()
            .to_string()
    };
    let later = rows.iter().map(|row| CampaignRow { time: row.time + 20 * 168 * HOUR, ..*row });
    assert!(refusal(&rows[..breakthrough(&rows, 80.0)], 60.0).contains("no campaign reaches the target of 60%"));
    assert!(refusal(&rows[breakthrough(&rows, 60.0)..], 80.0).contains("a.csv begins at"));
    assert!(refusal(&rows[..60], 70.0).contains("needs at least 8"));
    assert!(refusal(&rows.iter().copied().chain(later).collect::<Rows>(), 70.0).contains("a file of its own"));
    assert!(refusal(&rows, 95.0).contains("from 30 to 90"));
}
