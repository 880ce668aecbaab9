use std::{collections::HashMap, fmt::Write, fs};

use domain::{
    Micros,
    time::{DAY, HOUR, MINUTE, parse, timestamp},
};
use simulator::{
    array::{Air, Modules, SensorType},
    booth::{Booth, BoothSpec},
};

use crate::{server::Server, support::Desk};

const SITE: &str = "id = 'north'\n[[gateway]]\nid = 'box'\n[[point]]\nid = 'stack'\nairflow = 10000\n\
                    limit = [{ value = 150 }]";
const LIMIT: f64 = 150.0;
/// Toluene at one ppm in 10,000 Nm³.
const KG_PER_PPM_HOUR: f64 = 92.14 / 22.414 * 10_000.0 / 1e6;
/// The first visit's analyser read this share of the truth.
const WRONG_SPAN: f64 = 0.8;
/// The simulated duct is mixed no better than this.
const TOLERANCE: f64 = 0.02;

/// The cells of four simulated PIDs and a hygrometer.
fn sense(modules: &mut Modules, time: Micros, ppm: f64) -> String {
    let humidity = 50.0 + 10.0 * (time as f64 / (3 * HOUR) as f64).sin();
    let samples = modules.sample(MINUTE, Air { ppm, temperature: 20.0, humidity });
    let sensors: Vec<_> = samples.iter().map(|sample| sample.gas[SensorType::Pid as usize].to_string()).collect();
    format!("{},{:.1}", sensors.join(","), samples[0].humidity)
}

fn write_visit(desk: &Desk, modules: &mut Modules, start: Micros) {
    let mut log = "time,right,wrong,p1,p2,p3,p4,rh\n".to_owned();
    for minute in 0..1440 {
        let time = start + minute * MINUTE;
        let wave = |period: f64| (minute as f64 / period).sin();
        let ppm = (180.0 + 140.0 * wave(7.0) + 90.0 * wave(31.0)).max(0.0);
        writeln!(log, "{},{ppm},{},{}", timestamp(time), WRONG_SPAN * ppm, sense(modules, time, ppm)).unwrap();
    }
    desk.write("visit.csv", log);
}

/// A scan a minute of a booth's shifts. Gives the true mean of each hour in which it ran.
fn write_month(desk: &Desk, modules: &mut Modules, start: Micros) -> Vec<f64> {
    let mut booth = Booth::new(BoothSpec::default(), start, 3);
    let mut log = "time,p1,p2,p3,p4,rh,running\n".to_owned();
    let mut running = Vec::new();
    // The last scan is April's first, and ends March.
    for minute in 0..=31 * DAY / MINUTE {
        let time = start + minute * MINUTE;
        let exhaust = booth.step(MINUTE);
        let sensors = sense(modules, time, exhaust.concentration);
        writeln!(log, "{},{sensors},{}", timestamp(time), u8::from(exhaust.running)).unwrap();
        if exhaust.running {
            running.push(exhaust.concentration);
        }
    }
    desk.write("march.csv", log);
    running.chunks(60).map(|hour| hour.iter().sum::<f64>() / 60.0).collect()
}

/// A report's CSV, whose notes come last and may hold commas.
struct Report(HashMap<(String, String), Vec<Row>>);

struct Row {
    value: f64,
    note: String,
}

impl Report {
    fn read(text: &str) -> Self {
        let mut rows: HashMap<_, Vec<_>> = HashMap::new();
        for line in text.lines().skip(1) {
            let cells: Vec<_> = line.splitn(9, ',').collect();
            let row = Row { value: cells[6].parse().unwrap_or(f64::NAN), note: cells[8].to_owned() };
            rows.entry((cells[2].to_owned(), cells[5].to_owned())).or_default().push(row);
        }
        Self(rows)
    }

    fn rows(&self, section: &str, item: &str) -> &[Row] {
        &self.0[&(section.to_owned(), item.to_owned())]
    }

    fn of_month(&self, item: &str) -> f64 {
        self.rows("month", item)[0].value
    }
}

#[track_caller]
fn assert_near(found: f64, expected: f64) {
    assert!((found / expected - 1.0).abs() < TOLERANCE, "{found} is not near {expected}");
}

#[test]
fn a_month_with_a_wrong_calibration_is_restated_and_agrees_with_the_truth() {
    let desk = Desk::new();
    let march = parse("2026-03-01T00:00Z").unwrap();
    let mut modules = Modules::new(4, 1);
    write_visit(&desk, &mut modules, march - DAY);
    let true_hours = write_month(&desk, &mut modules, march);
    let true_sum: f64 = true_hours.iter().sum();
    let true_mean = true_sum / true_hours.len() as f64;
    for name in ["right", "wrong"] {
        desk.run(&format!(
            "calibration train visit.csv --reference {name} --array pid=p1,p2,p3,p4 --ambient rh -o {name}"
        ));
    }
    desk.write("north.toml", SITE);
    let (server, hub) = Server::up(&desk);
    desk.run(&format!("site apply north.toml {hub}"));
    let run = |command: &str| desk.run(&format!("{command} --site north {hub}"));
    let page = |name: &str| fs::read(desk.path(name)).unwrap();

    run("model upload wrong --activate");
    run("import march.csv");
    let first_text = run("report issue --month 2026-03");
    run("report get --month 2026-03 -o first.html");
    let first = Report::read(&first_text);
    assert_near(first.of_month("mean"), WRONG_SPAN * true_mean);

    let right_id = run("model upload right");
    let restate = format!("restate --from 2026-03-01 --to 2026-04-01 --model {right_id}");
    let preview = run(&format!("{restate} --dry-run"));
    assert!(run("report list").contains("current"));
    let event_id = run(&format!("{restate} --reason span-gas-had-expired"));
    assert!(run("report list").contains("superseded,newer_records"));

    let second = Report::read(&run("report issue --month 2026-03"));
    assert_near(second.of_month("mean"), true_mean);
    assert_near(second.of_month("emitted"), true_sum * KG_PER_PPM_HOUR);
    let hours: Vec<_> = second.rows("hour", "mean").iter().filter(|hour| hour.note.starts_with("valid")).collect();
    assert_eq!(hours.len(), true_hours.len());
    for (hour, truth) in hours.iter().zip(&true_hours) {
        assert!((hour.value - truth).abs() < TOLERANCE * truth.max(LIMIT), "{} for {truth}", hour.value);
    }
    let hours_above = |level: f64| true_hours.iter().filter(|hour| **hour > level).count() as f64;
    let true_excess = hours_above(LIMIT * (1.0 + TOLERANCE))..=hours_above(LIMIT * (1.0 - TOLERANCE));
    assert!(true_excess.contains(&second.of_month("excess_hours")));
    assert!(first.of_month("excess_hours") < *true_excess.start());

    let previewed = preview.lines().find_map(|line| line.strip_prefix("stack,mean,")).unwrap();
    for (cell, section) in previewed.split(',').zip(["before:month", "after:month"]) {
        let reported = second.rows(section, "mean")[0].value;
        assert!((cell.parse::<f64>().unwrap() - reported).abs() < 1e-6, "{previewed} for {reported}");
    }
    assert!(second.rows("reason", "hours")[0].note.contains("span-gas-had-expired"));
    let correction = &second.rows("correction", &format!("event {}", event_id.trim()))[0].note;
    assert!(correction.contains(right_id.trim()) && correction.contains("span-gas-had-expired"), "{correction}");

    assert_eq!(run("report get --month 2026-03 --revision 1"), first_text);
    run("report get --month 2026-03 --revision 1 -o again.html");
    assert_eq!(page("again.html"), page("first.html"));
    assert!(run("report list").contains("superseded,later_revision"));
    for report in [first, second] {
        run(&format!("verify --head {}", report.rows("report", "head")[0].note));
    }
    server.stop();
}
