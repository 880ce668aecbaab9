use std::{fmt::Write, fs};

use domain::time::{MINUTE, timestamp};
use simulator::array::{Air, Fault, Modules, SensorType};

use crate::support::Desk;

const TRAIN: &str = "calibration train log.csv --reference fid --array pid=p1,p2,p3,p4 --ambient rh -o model";

/// Four simulated PIDs, a row a minute. The last one sticks at row 500.
fn desk() -> Desk {
    let (mut modules, mut log) = (Modules::new(4, 1), "time,fid,p1,p2,p3,p4,rh\n".to_owned());
    for row in 0..600 {
        modules.set_fault(3, SensorType::Pid, (row >= 500).then_some(Fault::Stuck));
        let wave = |period: f64| (row as f64 / period).sin();
        let air =
            Air { ppm: 50.0 + 30.0 * wave(7.0) + 20.0 * wave(31.0), temperature: 20.0, humidity: 50.0 + wave(50.0) };
        let samples = modules.sample(MINUTE, air);
        let sensors: Vec<_> = samples.iter().map(|sample| sample.gas[2].to_string()).collect();
        let sensors = if row == 300 { ",,,".to_owned() } else { sensors.join(",") };
        writeln!(log, "{},{:.2},{sensors},{:.1}", timestamp(row * MINUTE), air.ppm, samples[0].humidity).unwrap();
    }
    let desk = Desk::new();
    desk.write("log.csv", log);
    desk
}

#[test]
fn apply_gives_a_row_for_each_row_and_never_looks_ahead() {
    let desk = desk();
    let log = fs::read_to_string(desk.path("log.csv")).unwrap();
    desk.write("short.csv", log.lines().take(200).collect::<Vec<_>>().join("\n"));
    for method in ["ranfis --epochs 2 --cutoff 0.9", "anfis --epochs 2", "auto"] {
        desk.run(&format!("{TRAIN} --method {method}"));
        let readings = desk.run("calibration apply model log.csv --health health.csv");
        assert!(readings.starts_with(&desk.run("calibration apply model short.csv")));
        let rows: Vec<_> = readings.lines().collect();
        assert_eq!((rows.len(), rows[0]), (601, "time,value,low,high,quality,reason"));
        assert_eq!(rows[301], "1970-01-01T05:00:00Z,,,,bad,no working sensor");
        let second = |row: &str| row.split(',').nth(1).unwrap().parse::<f64>().unwrap();
        assert!((second(rows[100]) - second(log.lines().nth(100).unwrap())).abs() < 4.0, "{method}: {}", rows[100]);
    }
    let health = fs::read_to_string(desk.path("health.csv")).unwrap();
    assert!(health.starts_with("time,sensor,status,reason\n1970-01-01T00:00:00Z,p1,ok,\n"));
    assert!(health.ends_with(",p4,failure,stuck at one value\n"), "{health}");
}

#[test]
fn the_report_compares_methods_and_keeps_names_as_text() {
    let desk = desk();
    let summary = desk.run(&format!("{} --report report.html --epochs 2 --json", TRAIN.replace("pid=", "<b>=")));
    let summary: serde_json::Value = serde_json::from_str(&summary).unwrap();
    assert!(summary["held_out"]["rmse"].as_f64().unwrap() < 1.0, "{summary}");
    let page = fs::read_to_string(desk.path("report.html")).unwrap();
    for part in ["ranfis on &lt;b&gt;", "MAPE", "Relative accuracy", "Residuals", "number of modules"] {
        assert!(page.contains(part), "{part}");
    }
    assert!(!page.contains("on <b>"));
}

#[test]
fn a_sensors_column_flag_says_nothing_of_the_reference_file() {
    let desk = desk();
    let log = fs::read_to_string(desk.path("log.csv")).unwrap();
    let train = |flags: &str| {
        desk.run(&format!("{} --reference-file station.csv {flags}", TRAIN.replace("--reference fid", "")));
        desk.run("calibration apply model log.csv")
    };
    desk.write("station.csv", &log);
    let expected = train("--reference fid");

    // The station has the gas under a sensor's name, and something else under the name of that sensor's column.
    desk.write("station.csv", log.replacen("time,fid,p1,p2,p3,p4,rh", "time,p1,a,b,c,d,raw", 1));
    desk.write("log.csv", log.replacen("p1", "raw", 1));
    let flags = "--reference-file station.csv --column p1=raw --reference p1";
    desk.run(&TRAIN.replace("--reference fid", flags));
    assert_eq!(desk.run("calibration apply model log.csv --column p1=raw"), expected);

    desk.write("log.csv", &log);
    assert_eq!(train("--reference fid --column fid=p1"), expected);
}

#[test]
fn the_model_is_kept_when_its_report_fails() {
    let desk = desk();
    desk.fails(&format!("{TRAIN} --epochs 2 --report nowhere/report.html"), 1, "nowhere");
    assert_eq!(desk.run("calibration apply model log.csv").lines().count(), 601);
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let desk = desk();
    desk.write("empty.csv", "time,fid,p1,p2,p3,p4,rh\n");
    desk.refuses(&TRAIN.replace("p4", "p9"), 1, "p9");
    desk.refuses(&TRAIN.replace("log.csv", "empty.csv"), 1, "no rows");
    desk.refuses(&TRAIN.replace("p4", "p1"), 2, "named twice");
    desk.refuses(&TRAIN.replace("p4", "fid"), 2, "both the reference and an input");
    desk.refuses(&TRAIN.replace("pid=", ""), 2, "expected a name");
    desk.refuses(&format!("{} --method ranfis", TRAIN.replace(",p3", " --array more=p3")), 2, "one array");
    desk.refuses(&format!("{TRAIN} --method anfis --memberships 8 --max-rules 99999"), 2, "consequents");

    desk.run(TRAIN);
    desk.refuses("calibration apply model empty.csv -o out.csv --health health.csv", 1, "no rows");
    desk.refuses("calibration apply model log.csv --replaced 1970-01-01=p9", 2, "no sensor \"p9\"");
    desk.refuses(
        "calibration apply model log.csv -o out.csv --check 1970-01-01T01:00..1970-01-01T01:10=5000",
        1,
        "span gas",
    );
    desk.write("damaged", fs::read_to_string(desk.path("model")).unwrap().replacen("\"gain\":", "\"gain\":1", 1));
    desk.refuses("calibration apply damaged log.csv", 1, "damaged");
}
