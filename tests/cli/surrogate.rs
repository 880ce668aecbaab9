use std::fs;

use simulator::rotor::{self, Rotor};

use crate::support::Desk;

const CASES: &str = "rotor_speed,fan_speed,inlet_voc,outside_temp,outside_humidity\n\
                     3,40,60,22,50\n3,40,,22,50\n3,40,900,22,50\n";

fn desk() -> Desk {
    let desk = Desk::new();
    desk.write("plant.toml", rotor::PLANT_FILE);
    desk.write("records.csv", Rotor::new(1).trials_csv(169));
    desk.write("cases.csv", CASES);
    desk
}

#[test]
fn every_row_is_predicted_and_advised_on() {
    let desk = desk();
    let summary = desk.run("surrogate train records.csv --plant plant.toml -o model --report report.html --json");
    let summary: serde_json::Value = serde_json::from_str(&summary).unwrap();
    let reduction = &summary["comparison"][1];
    for yardstick in ["ridge", "neighbours", "forest"] {
        assert!(reduction["ensemble"]["rmse"].as_f64() < reduction[yardstick]["rmse"].as_f64());
    }
    assert!(fs::read_to_string(desk.path("report.html")).unwrap().contains("Predicted against actual"));

    let predicted = desk.run("surrogate predict model cases.csv");
    let lines: Vec<&str> = predicted.lines().collect();
    assert!(lines[0].starts_with("energy,energy_low,energy_high,reduction_rate,") && lines[0].ends_with(",supported"));
    assert_eq!((lines.len(), lines[2]), (4, ",,,,,,,,,,,,,,,0"));

    let advised = desk.run("optimize model cases.csv --plant plant.toml");
    let rows: Vec<Vec<&str>> = advised.lines().map(|line| line.split(',').collect()).collect();
    assert_eq!(rows[0][..3], ["rotor_speed", "fan_speed", "energy"]);
    assert_eq!(rows.iter().map(|row| row[7]).collect::<Vec<_>>(), ["verdict", "move", "ask_operator", "ask_operator"]);
    assert_eq!([rows[3][0], rows[3][1]].map(|cell| cell.parse::<f64>().unwrap()), rotor::MANUAL);
}

#[test]
fn the_model_is_kept_when_its_report_fails() {
    let desk = desk();
    desk.fails("surrogate train records.csv --plant plant.toml --method paper -o model --report no/page", 1, "no/page");
    assert_eq!(desk.run("surrogate predict model cases.csv").lines().count(), 4);
}

#[test]
fn bad_input_is_refused_by_name() {
    let desk = desk();
    desk.run("surrogate train records.csv --plant plant.toml --method paper -o model");
    let mut damaged = fs::read(desk.path("model")).unwrap();
    *damaged.last_mut().unwrap() ^= 1;
    desk.write("damaged", damaged);
    desk.write("few.csv", Rotor::new(1).trials_csv(5));
    desk.write("empty.csv", CASES.lines().next().unwrap());
    desk.write("other.toml", rotor::PLANT_FILE.replace("fan_speed", "blower"));
    desk.write("backwards.toml", rotor::PLANT_FILE.replace("max = 4.4", "max = 1"));

    desk.refuses("surrogate train few.csv --plant plant.toml -o new", 1, "at least 20 usable records");
    desk.refuses("surrogate train records.csv --plant other.toml -o new", 1, "blower");
    desk.refuses("surrogate train records.csv --plant backwards.toml -o new", 1, "min (2)");
    desk.refuses("surrogate train records.csv --plant plant.toml -o nowhere/new --report page", 1, "nowhere");
    desk.refuses("surrogate train records.csv --plant plant.toml --method best -o new", 2, "best");
    desk.refuses("surrogate predict damaged cases.csv -o out.csv", 1, "checksum");
    desk.refuses("surrogate predict plant.toml cases.csv", 1, "not a vocfleet surrogate model");
    desk.refuses("optimize model empty.csv --plant plant.toml -o out.csv", 1, "no rows");
    desk.refuses("optimize model cases.csv --plant other.toml -o out.csv", 1, "does not fit");
}
