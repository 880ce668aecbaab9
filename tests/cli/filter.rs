use domain::time::{DAY, MINUTE};
use simulator::campaign::{Shop, campaign_csv};

use crate::support::Desk;

const BED: &str = "--carbon-kg 1200 --airflow 6000 --usual-inlet 120";

/// With the simulated campaigns 0.csv, 1.csv and 2.csv.
fn desk() -> Desk {
    let desk = Desk::new();
    for seed in 0..3 {
        desk.write(&format!("{seed}.csv"), campaign_csv(&Shop::default().campaign(20_514 * DAY, 10 * MINUTE, seed)));
    }
    desk
}

fn text(desk: &Desk, name: &str) -> String {
    std::fs::read_to_string(desk.path(name)).unwrap()
}

fn column(csv: &str, index: usize) -> Vec<&str> {
    csv.lines().skip(1).map(|line| line.split(',').nth(index).unwrap()).collect()
}

fn first_lines(csv: &str, count: usize) -> String {
    csv.lines().take(count).flat_map(|line| [line, "\n"]).collect()
}

#[test]
fn a_trained_model_answers_every_row_causally() {
    let desk = desk();
    let summary = desk.run("filter train 0.csv 1.csv --target 70 -o bed.model --json");
    let summary: serde_json::Value = serde_json::from_str(&summary).unwrap();
    assert!(summary["campaigns"][1]["accuracy"].as_f64().unwrap() > 90.0);
    assert!(desk.run("filter rules bed.model").starts_with("Replace when the "));

    let (campaign, said) = (text(&desk, "2.csv"), desk.run("filter assess bed.model 2.csv --outlet-only"));
    assert!(said.starts_with("time,replace,remaining_hours,remaining_low,remaining_high,"));
    assert_eq!(column(&said, 0), column(&campaign, 0));
    let verdicts = column(&said, 1);
    let first = verdicts.iter().position(|verdict| *verdict == "1").unwrap();
    assert!(verdicts.is_sorted() && (column(&campaign, 4)[first].parse::<f64>().unwrap() - 0.7).abs() < 0.07);
    let remaining: Vec<f64> = column(&said, 2).iter().map(|cell| cell.parse().unwrap()).collect();
    assert!(
        remaining[..first].iter().all(|hours| *hours > 0.0) && remaining[first..].iter().all(|hours| *hours == 0.0)
    );

    desk.write("cut.csv", first_lines(&campaign, 2000));
    assert_eq!(desk.run("filter assess bed.model cut.csv --outlet-only"), first_lines(&said, 2000));
    assert_ne!(desk.run("filter assess bed.model cut.csv"), first_lines(&said, 2000));
}

#[test]
fn a_cold_start_takes_peers_spot_measurements_and_limits() {
    let desk = desk();
    desk.run(&format!("filter train 0.csv --method paper {BED} -o other.model"));
    desk.run(&format!("filter cold-start {BED} --peer other.model -o bed.model"));
    let assess = |flags: &str| desk.run(&format!("filter assess bed.model 2.csv --outlet-only {flags}"));
    let kept = |said: &str| column(said, 1).iter().filter(|verdict| **verdict == "0").count();
    let (plain, limited) = (assess(""), assess("--limit 20/hour"));
    assert!(kept(&limited) < kept(&plain) && column(&limited, 5).last() == Some(&"limit"));
    assert_eq!(kept(&assess("--spot 2026-03-04T00:00Z=55")), 288);
}

#[test]
fn missing_values_are_answered_and_marked() {
    let desk = Desk::new();
    desk.run(&format!("filter cold-start {BED} -o bed.model"));
    desk.write("few.csv", "time,outlet\n2026-03-02 09:00,3\n2026-03-02 10:00,\n2026-03-02 11:00,4\n");
    let said = desk.run("filter assess bed.model few.csv");
    assert_eq!(column(&said, 6), ["0", "1", "0"]);
    assert!(column(&said, 2).iter().all(|cell| cell.parse::<f64>().unwrap() > 100.0));
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let desk = desk();
    desk.run(&format!("filter cold-start {BED} -o bed.model"));
    desk.write("young.csv", first_lines(&text(&desk, "0.csv"), 1500));
    desk.write("empty.csv", "time,inlet,outlet\n");
    desk.write("other.csv", "time,voc\n2026-03-02 09:00,3\n");
    desk.write("state.csv", "time,outlet,running\n2026-03-02 09:00,3,2\n");
    desk.write("backwards.csv", "time,outlet\n2026-03-03 09:00,3\n2026-03-02 09:00,3\n");
    desk.write("damaged.model", text(&desk, "bed.model").replace("1200", "1300"));
    for (arguments, code, cause) in [
        ("train young.csv --target 70", 1, "no campaign reaches the target of 70%"),
        ("train 0.csv --target 0.7", 2, "from 30 to 90"),
        ("train 0.csv --late-cost 0", 2, "must cost"),
        ("train empty.csv", 1, "no rows"),
        ("train other.csv", 1, "outlet"),
        ("cold-start --target 70", 2, "--carbon-kg"),
        ("cold-start --carbon-kg 400 --airflow 0 --usual-inlet 50", 2, "airflow"),
        ("cold-start --carbon-kg 0.01 --airflow 9000 --usual-inlet 50", 1, "when fresh"),
        ("assess bed.model other.csv", 1, "outlet"),
        ("assess bed.model state.csv", 1, "0 or 1"),
        ("assess bed.model backwards.csv", 1, "oldest"),
        ("assess bed.model 0.csv --spot 2026-03-04=0.85", 2, "percentage"),
        ("assess damaged.model 0.csv", 1, "checksum"),
    ] {
        desk.refuses(&format!("filter {arguments} -o out"), code, cause);
    }
}
