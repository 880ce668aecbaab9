use std::{
    io::{BufRead, BufReader, Write},
    process::Stdio,
};

use crate::support::Desk;

const DBC: &str =
    "BO_ 1 Gas: 2 N\n SG_ ppm : 0|16@1+ (0.5,0) [0|0] \"\" N\nBO_ 2 Air: 1 N\n SG_ temp : 0|8@1- (1,0) [0|0] \"\" N\n";
const LOG: &str = "(1700000000.000100) can0 001#0300\n(1700000000.000600) can0 002#FB\n(1700000001.000000) can0 7FF#00\n\
                   (1700000060.000000) can0 002#14\n(1700000120.000000) can0 001#0400\n";

fn desk() -> Desk {
    let desk = Desk::new();
    desk.write("m.dbc", DBC);
    desk.write("bus.log", LOG);
    desk
}

#[test]
fn a_row_for_each_signal() {
    let expected = "time,message,signal,value\n1700000000.000100,Gas,ppm,1.5\n1700000000.000600,Air,temp,-5\n\
                    1700000060.000000,Air,temp,20\n1700000120.000000,Gas,ppm,2.0\n";
    assert_eq!(desk().run("can decode bus.log --dbc m.dbc"), expected);
}

#[test]
fn a_row_for_each_scan_with_nothing_carried_over() {
    let expected =
        "time,ppm,temp\n2023-11-14T22:13:20.0001Z,1.5,-5.0\n2023-11-14T22:14:20Z,,20.0\n2023-11-14T22:15:20Z,2.0,\n";
    assert_eq!(desk().run("can decode bus.log --dbc m.dbc --wide"), expected);
}

#[test]
fn rows_from_a_pipe_show_while_it_is_still_open() {
    let desk = desk();
    for (flag, first_row) in [("", "1700000000.000100,Gas"), ("--wide", "2023-11-14T22:13:20.0001Z,1.5")] {
        let mut command = desk.command(&format!("can decode - --dbc m.dbc {flag}"));
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        process.stdin.as_ref().unwrap().write_all(LOG.as_bytes()).unwrap();
        let row = BufReader::new(process.stdout.as_mut().unwrap()).lines().nth(1).unwrap().unwrap();
        assert!(row.starts_with(first_row), "{row}");
        assert!(process.wait().unwrap().success());
    }
}

#[test]
fn two_buses_of_the_same_modules_are_kept_apart() {
    let desk = desk();
    desk.write("two.log", "can0 002 [1] 01\ncan1 002 [1] 02\ncan0 002 [1] 03\n");
    desk.refuses("can decode two.log --dbc m.dbc --wide -o out.csv", 1, "both can0 and can1");
    let scans = desk
        .run("can decode two.log --dbc m.dbc --wide --interface can0=in_ --interface can1 --start 2026-01-01T00:00Z");
    assert_eq!(scans, "time,in_ppm,in_temp,ppm,temp\n2026-01-01T00:00:00Z,,1.0,,2.0\n2026-01-01T00:00:02Z,,3.0,,\n");
}

#[test]
fn the_reference_dbc_is_printed_and_loads() {
    let desk = desk();
    desk.write("reference.dbc", desk.run("can dbc"));
    desk.write("module.log", "(5.0) can0 401#102700000000\n");
    assert!(desk.run("can decode module.log --dbc reference.dbc").contains("5.000000,Gas1,mq135_1,1000.0\n"));
}

#[test]
fn bad_input_is_refused_by_name() {
    let desk = desk();
    desk.write("empty.log", "");
    desk.refuses("can decode bus.log", 2, "--dbc");
    desk.refuses("can decode bus.log --dbc m.dbc --period 5", 2, "--wide");
    desk.refuses("can decode gone.log --dbc m.dbc -o out.csv", 1, "gone.log");
    desk.refuses("can decode empty.log --dbc m.dbc -o out.csv", 1, "no frames");
    desk.refuses("can decode m.dbc --dbc m.dbc -o out.csv", 1, "not a candump log");
    desk.refuses("can decode bus.log --dbc bus.log -o out.csv", 1, "not a DBC");
}

#[test]
fn a_gateway_spools_a_log_and_gives_it_back() {
    let desk = desk();
    desk.write("g.toml", "site = 'north'\n[[can]]\ninterface = 'can0'\ndbc = 'm.dbc'");
    desk.run("gateway run --config g.toml --log bus.log");
    let dump = desk.run("gateway dump --config g.toml");
    let rows: Vec<_> = dump.lines().skip(1).map(|row| row.split_once(',').unwrap().1).collect();
    assert_eq!(
        rows[1..],
        ["0,2023-11-14T22:13:20.0001Z,temp,-5.0", "1,2023-11-14T22:14:20Z,temp,20.0", "2,2023-11-14T22:15:20Z,ppm,2.0"]
    );
}
