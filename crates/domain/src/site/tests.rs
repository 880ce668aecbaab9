use super::*;

#[test]
fn a_small_site_gets_its_defaults() {
    let site = Site::from_toml("\u{feff}id = 'north'\r\n[[gateway]]\nid = 'box'\n[[point]]\nid = 'stack'").unwrap();
    assert_eq!((site.name.as_str(), site.group.as_str()), ("north", "default"));
    assert_eq!(site.subject(Subject::Point, ""), Ok("stack"));
    assert_eq!(site.subject(Subject::Bed, "").unwrap_err(), "site \"north\" has no bed");
    assert!(site.subject(Subject::Point, "box").unwrap_err().contains("it has stack"));
}

#[test]
fn all_problems_are_reported_at_once() {
    let text = "id = 'a b'\n[[point]]\nid = 'x'\ngateway = 'gone'\n[[bed]]\nid = 'x'\noutlet = 'nowhere'";
    let message = Site::from_toml(text).unwrap_err().to_string();
    for cause in ["\"a b\"", "used twice", "no gateway", "nowhere"] {
        assert!(message.contains(cause), "{message}");
    }
}

/// One of everything. Each test changes one piece of it.
const WHOLE: &str = r#"
id = "s"
name = "Shop"
[[gateway]]
id = "g"
[[point]]
id = "p"
airflow = 6000
start_up_minutes = 5
warm_up_minutes = 30
check_days = 90
modules = 4
arrays = { pid = "pid_{n}", mos = ["mos_1"] }
ambients = ["temp"]
running = { by = "fan_current", channel = "amps", above = 0.5 }
limit = [{ value = 75 }]
[[point]]
id = "q"
analyser = "fid"
running = { by = "schedule", days = ["mon"], from = "08:00", to = "16:00" }
[[bed]]
id = "b"
outlet = "p"
carbon_kg = 400
airflow = 5000
work = { duty = 0.6 }
[[plant]]
id = "r"
setpoint = [{ name = "fan", unit = "Hz", min = 30, max = 55, max_step = 2, move_penalty = 3, channel = "plc.fan" }]
ambient = [{ name = "voc", unit = "ppm" }]
outcome = [{ name = "energy", cost = 1, at_least = 6, at_most = 7, penalty = 8 }]
"#;

fn changed(old: &str, new: &str) -> String {
    assert_eq!(WHOLE.matches(old).count(), 1, "{old}");
    WHOLE.replace(old, new)
}

/// Why `text` cannot be applied. Once stored, it must still be read.
fn refusal(text: &str) -> String {
    Site::from_stored(text).unwrap();
    Site::from_toml(text).expect_err(text).to_string()
}

fn repeated(count: usize, part: impl Fn(usize) -> String) -> String {
    (0..count).map(part).collect()
}

#[test]
fn no_text_may_hold_a_control_character_or_run_on() {
    let texts = ["Shop", "pid_{n}", "mos_1", "temp", "amps", "fid", "fan", "Hz", "plc.fan", "voc", "ppm", "energy"];
    for text in texts {
        let with = |new: &str| changed(&format!("\"{text}\""), &format!("\"{text}{new}\""));
        for code in ["0000", "0009", "000A", "001B", "007F", "009B", "202E", "2066"] {
            let message = refusal(&with(&format!("\\u{code}")));
            assert!(message.contains(&format!("control character U+{code}")), "{message}");
            assert!(!message.contains(crate::text::is_control), "{message:?}");
        }
        Site::from_toml(&with(" 도장 m³")).unwrap();
        Site::from_toml(&with(&"x".repeat(200 - text.len()))).unwrap();
        assert!(refusal(&with(&"x".repeat(201 - text.len()))).contains("longer than 200 characters"));
    }
    assert!(refusal(&changed("mos =", r#""m\u0000s" ="#)).contains(r#"the key point.arrays."m\0s" holds"#));
    assert_eq!(refusal("id = 's'\n# \u{9b}2J"), "line 2 holds the control character U+009B");
    assert!(Site::from_toml("id = 's'\n# \0").is_err());
}

#[test]
fn every_number_has_a_range() {
    let numbers = [
        "airflow = 6000",
        "above = 0.5",
        "value = 75",
        "carbon_kg = 400",
        "airflow = 5000",
        "duty = 0.6",
        "min = 30",
        "max = 55",
        "max_step = 2",
        "move_penalty = 3",
        "cost = 1",
        "at_least = 6",
        "at_most = 7",
        "penalty = 8",
    ];
    for old in numbers {
        let (key, _) = old.split_once(" = ").unwrap();
        for value in ["1e308", "-1e308", "inf", "nan"] {
            let message = refusal(&changed(old, &format!("{key} = {value}")));
            assert!(message.contains("must be from") && message.len() < 300, "{key} = {value}: {message}");
        }
    }
    for (old, new, cause) in [
        ("airflow = 6000", "airflow = 1e308", "airflow of point \"p\" must be from 0.01 to 10000000, not 1e308"),
        ("value = 75", "value = 1e-300", "must be from 1e-6 to 1e9"),
        ("cost = 1", "cost = -1e-300", "cost must be 0, or at least 1e-12 in size"),
        ("min = 30, max = 55", "min = 0, max = 1e-300", "at least 1e-12 apart"),
        ("max_step = 2", "dead_band = 1e308", "dead_band of setpoint"),
        ("start_up_minutes = 5", "start_up_minutes = 10081", "from 0 to 10080"),
        ("warm_up_minutes = 30", "warm_up_minutes = 10081", "from 0 to 10080"),
        ("check_days = 90", "check_days = 3651", "from 1 to 3650"),
        ("modules = 4", "modules = 65", "from 1 to 64"),
        ("[\"mon\"]", "['mon', 'tue', 'wed', 'thu', 'fri', 'sat', 'sun', 'mon']", "more than 7 days"),
    ] {
        let message = refusal(&changed(old, new));
        assert!(message.contains(cause), "{new}: {message}");
    }
}

#[test]
fn parts_are_taken_up_to_their_limit() {
    let plant = "setpoint = [{ name = 'a', min = 0, max = 1 }]\noutcome = [{ name = 'b' }]";
    for (kind, present, most, keys) in [
        ("gateway", 1, 16, ""),
        ("point", 1, 100, ""),
        ("bed", 0, 50, "outlet = 'p'"),
        ("plant", 0, 16, plant),
        ("point.limit", 0, 16, "value = 1"),
    ] {
        let site = |count: usize| {
            let parts = repeated(count - present, |index| match kind {
                "point.limit" => format!("[[{kind}]]\n{keys}\n"),
                _ => format!("[[{kind}]]\nid = 'x{index}'\n{keys}\n"),
            });
            format!("id = 's'\n[[gateway]]\nid = 'g'\n[[point]]\nid = 'p'\ngateway = 'g'\n{parts}")
        };
        Site::from_toml(&site(most)).unwrap();
        assert!(refusal(&site(most + 1)).ends_with(&format!("may have up to {most}")), "{kind}");
    }
}

#[test]
fn a_refusal_is_short_whatever_the_description() {
    let long = "é".repeat(120_000);
    let ambients = repeated(20_000, |_| "{name=''},".to_owned());
    for text in [
        format!("id = '{long}'\n{}", repeated(100, |index| format!("[[point]]\nid = 'p{index}'\n"))),
        format!("id = 's'\n{}", repeated(8000, |index| format!("[[bed]]\nid='{index}'\noutlet='x'\n"))),
        format!("id = 's'\n[[plant]]\nambient = [{ambients}]"),
        format!("id = 's'\n[[point]]\nid = 'p'\nmodules = 255\narrays.a = '{long}'"),
        format!("id = 's'\n'{long}' = 1"),
        format!("id = 's'\n\"{}\" = 1", "\\n\\u001b".repeat(30_000)),
        format!("id = 's'\nname = '{long}\u{1b}[2J"),
        format!("id = {}", "[".repeat(200_000)),
    ] {
        let message = Site::from_toml(&text).unwrap_err().to_string();
        assert!(message.len() < 2700, "{} bytes: {message:.300}", message.len());
        assert_eq!(crate::text::printable(&message), message);
    }
    let points = repeated(100, |index| format!("[[point]]\nid = 'p{index}'\n"));
    assert!(refusal(&format!("id = 's'\n{points}")).ends_with("has no gateway; and 44 more"));
}

#[test]
fn an_id_used_twice_is_one_problem() {
    assert_eq!(refusal(&changed("id = \"q\"", "id = \"p\"")), "the ID \"p\" is used twice");
}
