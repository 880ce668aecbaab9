use std::{fs, io::Write, path::PathBuf};

use domain::time::timestamp;

use crate::*;

fn open(text: &str, options: &Options) -> Result<Table, Error> {
    Table::from_bytes("log.csv", text.into(), options)
}

/// The rows of columns `a` and `b`, as the writer prints them.
fn read(text: &str, options: &Options) -> Result<String, Error> {
    let mut rows = open(text, options)?.rows(&["a", "b"])?;
    let mut printed = CsvWriter::new(Vec::new(), &["time", "a", "b"]);
    while let Some(row) = rows.next_row()? {
        printed.time(row.time).number(row.values[0]).number(row.values[1]).end_row().unwrap();
    }
    Ok(String::from_utf8(printed.into_inner().unwrap()).unwrap())
}

fn refusal(text: &str) -> String {
    open(text, &Options::default()).and_then(|table| table.columns(&["a", "b"])).unwrap_err().to_string()
}

fn times(text: &str, options: &Options) -> Vec<String> {
    let columns = open(text, options).unwrap().columns(&["a"]).unwrap();
    columns.time.iter().map(|&time| timestamp(time).to_string()).collect()
}

#[test]
fn every_spelling_of_a_table_reads_the_same() {
    let clean = "time,a,b\n2026-03-13T14:30:00Z,1234.5,\n2026-03-13T14:31:00Z,-0.25,7.0\n";
    for text in [
        clean,
        "\u{feff} Time , A (ppm) ,B\r\n2026-03-13 14:30, 1234.5,NA\r\n\r\n2026-03-13 14:31,−0.25,7\r\n",
        "sep=;\nDate;Time;a;b;;\n13/03/2026;14.30.00;1.234,5;;;\n13/03/2026;14.31.00;-0,25;7;;\n;;;;;\n",
        "Booth 2, line 1, export, v2\nSerial,1234\n\ntime,a,b\nUTC,ppm,ppm\n3/13/2026 2:30 PM,\"1,234.5\",#N/A\n\
         3/13/2026 2:31 PM,-.25,7\nTotal,1234.25,7\n",
        "a\tb\tstamp\n1 234,5\t\t13.03.2026 15:30+01:00\npump on\n-0,25\t7\t13 Mar 2026 14:31 UTC\n",
        "# log\ntime|a|b\n1773412200|1.2345e3\ntime|a|b\n1773412260|-0.25|7",
        "time (UTC+9),a,b\r20260313T233000,1234.5,-\r2026/03/13 23:31,-0.25,7\r",
        "Time (UTC -5),a,b\n2026-03-13 09:30,1234.5,\n2026-03-13 09:31,-0.25,7\n",
        ",timestamp,a,b\n,,-,-\n0,1773412200000,1234.5,\n1,1773412260000,-0.25,7\n",
    ] {
        assert_eq!(read(text, &Options::default()).unwrap_or_else(|error| error.to_string()), clean, "{text}");
    }
}

#[test]
fn each_refusal_names_the_cause_and_the_flag() {
    for (text, expected) in [
        ("", "is empty"),
        ("time,a,b\n", "no rows"),
        ("1,2,3\n4,5,6\n", "no header row"),
        ("time,a,c\n2026-01-01,1,2\n", "no column \"b\"; the columns are \"time\", \"a\", \"c\""),
        ("time,a,b,b\n2026-01-01,1,2,3\n", "--column \"b=#3\""),
        ("a,b\n1,2\n", "--time"),
        ("time\ta\tb\tc\n2026-01-01\t1.234\t2\t2,5\n", "--decimal"),
        ("time,a,b,note\n2026-01-01,1,2,\"oops\n2026-01-02,1,2,\n", "line 2: a quote is left open"),
        ("Title\r\n\r\ntime,a,b\r\n2026-01-01,1,2\r\n\r\n2026-01-02,x,2\r\n", "line 6: "),
        ("Title\n\ntime,a,b\n2026-01-01,1,2\n\n2026-01-02,x,2\n", "line 6: "),
        ("time,a,b\n5,1,2\n", "--time-unit"),
        ("time,a,b\n10:30,1,2\n", "without dates"),
        ("time,a,b\n01/02/2026 10:00,1,2\n", "line 2: \"01/02/2026 10:00\" could have the day or the month first"),
        ("time;a;b\n2026-01-01;1.234;2\n", "--decimal"),
        ("time;a;b\n2026-01-01;1,5;2\n2026-01-02;1.5;2\n", "line 3: \"1.5\" in column \"a\""),
        ("time,a,b\n2026-01-01,1,2\n2026-01-02,1,5,2,5\n", "line 3: 5 cells under a header of 3"),
        ("time,a,b\n2026-01-01,1,2\n2026-01-02,ERR,2\n", "--missing \"ERR\""),
        ("time,a,b\n2026-01-01,1,2\n2026-02-30,1,2\n", "line 3: \"2026-02-30\" is not a time"),
        ("time,a,b\n2026-01-01,1,2\n2026-01-02,-200,2\n2026-01-03,3,2\n", "--missing -200"),
        ("time,a,b\n2026-01-01,1,2\n2026-01-02,4,9999\n2026-01-03,3,2\n", "--missing 9999"),
    ] {
        assert!(refusal(text).contains(expected), "{text}: {}", refusal(text));
    }
}

#[test]
fn a_header_of_numbers_is_named_by_its_line() {
    let options = Options { header_line: Some(3), ..Options::default() };
    assert_eq!(open("Title\n\n1,\"2\"\r\n3,4\n", &options).unwrap().headers(), ["1", "2"]);
}

#[test]
fn a_stream_that_runs_backwards_is_refused_though_its_times_repeat() {
    let rows: String = (0..10).map(|row| format!("2026-03-13 14:3{},1,2\n", 9 - row / 2)).collect();
    let refused = read(&format!("time,a,b\n{rows}"), &Options::default()).unwrap_err();
    assert!(refused.to_string().contains("run backwards"), "{refused}");
}

#[test]
fn no_damage_to_a_file_makes_the_reader_panic() {
    let text = "Log (UTC-05:00)\nDate;Time;a;b\n13/03/2026;2:30 PM;1.234,5;−2\n3 Mar 2026;14.31.00,5+01:00;1 234;NA\n";
    assert!(read(text, &Options::default()).is_ok());
    for (at, old) in text.char_indices() {
        for new in ["", "\"", ";", "\n", "é", "-", ".", ":", "99999999999999999", "1e308"] {
            let damaged = format!("{}{new}{}", &text[..at], &text[at + old.len_utf8()..]);
            if let Err(error) = read(&damaged, &Options::default()) {
                assert!(error.to_string().starts_with("log.csv"));
            }
        }
    }
}

#[test]
fn the_order_of_day_and_month_is_proven_or_given() {
    let none = Options::default();
    assert_eq!(times("time,a\n01/02/2026,1\n13/02/2026,1\n", &none)[0], "2026-02-01T00:00:00Z");
    assert_eq!(times("time,a\n01/02/26 23:00,1\n01/03/26 00:00,1\n", &none)[0], "2026-01-02T23:00:00Z");
    let given = Options { date_order: Some(DateOrder::MonthFirst), ..none };
    assert_eq!(times("time,a\n01/02/2026,1\n", &given), ["2026-01-02T00:00:00Z"]);
}

#[test]
fn summer_time_ends_by_row_order_and_its_skipped_hour_is_refused() {
    let rome = Options { timezone: Some(parse_timezone("Europe/Rome").unwrap()), ..Options::default() };
    let autumn = "time,a\n2026-10-25 01:00,1\n2026-10-25 02:00,1\n2026-10-25 02:00,1\n2026-10-25 03:00,1\n";
    let expected = ["2026-10-24T23:00:00Z", "2026-10-25T00:00:00Z", "2026-10-25T01:00:00Z", "2026-10-25T02:00:00Z"];
    assert_eq!(times(autumn, &rome), expected);
    assert!(read("time,a,b\n2026-03-29 02:30,1,2\n", &rome).unwrap_err().to_string().contains("--timezone +01"));
}

#[test]
fn markers_are_missing_however_they_are_spelled() {
    let text = "time;a;b\n2026-01-01;-200,0;err\n2026-01-02;-9999;2\n";
    let options = Options { missing: vec!["-200".into(), "ERR".into()], ..Options::default() };
    assert_eq!(read(text, &options).unwrap(), "time,a,b\n2026-01-01T00:00:00Z,,\n2026-01-02T00:00:00Z,,2.0\n");
    assert!(read(text, &Options { not_missing: vec![-9999.0], ..options }).unwrap().contains("-9999.0"));
}

#[test]
fn a_signal_that_passes_through_a_round_number_is_no_filler() {
    assert_eq!(filler::find(&(-200..50).map(f64::from).collect::<Vec<_>>()), None);
    assert_eq!(filler::find(&(0..=999).map(f64::from).collect::<Vec<_>>()), None);
}

#[test]
fn newest_first_is_sorted_for_learning_and_refused_as_a_stream() {
    let text = "time,a,b\n2026-01-04,4,0\n2026-01-03,3,0\n2026-01-02,2,0\n2026-01-01,1,0\n";
    assert_eq!(open(text, &Options::default()).unwrap().columns(&["a"]).unwrap().values, [[1.0, 2.0, 3.0, 4.0]]);
    assert!(read(text, &Options::default()).unwrap_err().to_string().contains("oldest first"));
}

#[test]
fn a_table_without_time_keeps_rows_whose_values_are_missing() {
    let table = open("case,a,b\nfirst,1,2\nsecond,,\nthird,NA,4\n", &Options::default()).unwrap();
    assert!(table.has("B") && !table.has("running"));
    assert_eq!(format!("{:?}", table.untimed().columns(&["b"]).unwrap().values), "[[2.0, NaN, 4.0]]");
}

#[test]
fn a_long_form_file_gives_the_named_quantity() {
    let text = "time,Param,Value
2026-01-01,O3,1
2026-01-01,PM2.5-88101,2
2026-01-02,O3,3
";
    let series = |name| open(text, &Options::default()).unwrap().series(name);
    assert_eq!(series("o3").unwrap().values, [1.0, 3.0]);
    assert!(series("PM2.5").unwrap_err().to_string().contains("did you mean \"PM2.5-88101\""));
}

#[test]
fn written_text_stays_text_and_floats_round_trip() {
    let mut writer = CsvWriter::new(Vec::new(), &["=1+1", "b"]);
    writer.text("say \"hi\", then").number(0.1 + 0.2).end_row().unwrap();
    assert_eq!(writer.into_inner().unwrap(), b"\"'=1+1\",b\n\"say \"\"hi\"\", then\",0.30000000000000004\n");
}

#[test]
fn written_text_cannot_steer_a_terminal() {
    let mut writer = CsvWriter::new(Vec::new(), &["a\u{1b}[2J", "\u{9b}b,\u{202e}", "\r=1"]);
    writer.text("two\r\nlines\tof m³").text("-a_1").text("a-1.b").end_row().unwrap();
    let expected = "a\\u001b[2J,\"\\u009bb,\\u202e\",\\u000d=1\n\"two\r\nlines\tof m³\",\"'-a_1\",a-1.b\n";
    assert_eq!(String::from_utf8(writer.into_inner().unwrap()).unwrap(), expected);
}

#[test]
fn an_unfinished_output_leaves_the_earlier_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("result.csv");
    write_atomic(&path, "earlier").unwrap();
    Output::create(Some(&path)).unwrap().write_all(b"half").unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), "earlier");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
#[ignore = "needs the shared data"]
fn published_files_read_as_they_are() {
    let data = PathBuf::from(std::env::var_os("VOCFLEET_TEST_DATA").expect("VOCFLEET_TEST_DATA"));
    let open = |name: &str, options: &Options| Table::open(&data.join(name), options).unwrap();

    let names = ["CO(GT)", "PT08.S1(CO)", "T"];
    let marked = Options { missing: vec!["-200".into()], ..Options::default() };
    let text = open("uci-air-quality/AirQualityUCI.csv", &marked).columns(&names).unwrap();
    let sheet = open("uci-air-quality/AirQualityUCI.xlsx", &marked).columns(&names).unwrap();
    assert_eq!((text.len(), timestamp(text.time[0]).to_string().as_str()), (9357, "2004-03-10T18:00:00Z"));
    assert_eq!(text.time, sheet.time);
    assert_eq!(format!("{:?}", text.values[0]), format!("{:?}", sheet.values[0]));
    let table = open("uci-air-quality/AirQualityUCI.csv", &marked);
    for name in &table.headers()[2..15] {
        let unmarked = open("uci-air-quality/AirQualityUCI.csv", &Options::default()).columns(&[name]);
        assert!(unmarked.unwrap_err().to_string().contains("--missing -200"), "{name}");
    }

    let eastern = Options { timezone: Some(parse_timezone("-05:00").unwrap()), ..Options::default() };
    let logger = open("epa-sensortoolkit/toco_toucan_RT01_raw.csv", &eastern).columns(&["O3", "temp"]).unwrap();
    assert_eq!(timestamp(logger.time[0]).to_string(), "2019-08-01T12:11:00Z");
    let reference = || open("epa-sensortoolkit/airnowtech_example_reference_data.csv", &eastern);
    assert!(reference().series("Value").unwrap_err().to_string().contains("--reference-where"));
    let ozone = reference().series("O3").unwrap();
    assert_eq!((ozone.time.len(), timestamp(ozone.time[0]).to_string().as_str()), (686, "2019-08-01T05:00:00Z"));

    for name in ["15gac0_5mLpers", "1_66gac0_5mlpers", "29.342gac0.467mLpers", "2gac0_466mLpers"] {
        let curve = open(&format!("breakthrough/cornell/{name}.xls"), &Options::default()).columns(&["#2"]).unwrap();
        assert!((4_900_000..5_100_000).contains(&(curve.time[2] - curve.time[1])), "{name}");
    }
}
