use super::*;
use crate::log::parse_frame;

fn load(text: &str) -> Dbc {
    Dbc::parse(text.as_bytes()).unwrap()
}

fn decode(dbc: &Dbc, frame: &str, tally: &mut Tally) -> Vec<(String, f64)> {
    let frame = parse_frame(frame.as_bytes()).unwrap();
    let message = dbc.identify(&frame, tally).map(|place| &dbc.messages()[place]);
    let signals = message.into_iter().flat_map(|message| message.present(&frame));
    signals.map(|(_, signal)| (signal.name.clone(), signal.value(&frame).to_f64())).collect()
}

#[track_caller]
fn assert_decodes(dbc: &Dbc, frame: &str, expected: &[(&str, f64)]) {
    let expected: Vec<_> = expected.iter().map(|(name, value)| (name.to_string(), *value)).collect();
    assert_eq!(decode(dbc, frame, &mut Tally::default()), expected);
}

#[test]
fn big_endian_signals_that_do_not_fill_bytes_are_not_mirrored() {
    let dbc = load("BO_ 1 M: 2 N\n SG_ a : 5|10@0+ (1,0) [0|0] \"\" N\n SG_ b : 11|4@0- (0.5,1) [0|0] \"\" N");
    assert_decodes(&dbc, "001#218E", &[("a", 536.0), ("b", 0.0)]);
}

#[test]
fn extended_and_standard_identifiers_are_told_apart() {
    let dbc = load(
        "BO_ 2147483939 E: 1 N\n SG_ e : 0|8@1+ (1,0) [0|0] \"\" N\nBO_ 291 S: 1 N\n SG_ s : 0|8@1+ (1,0) [0|0] \"\" N",
    );
    assert_decodes(&dbc, "00000123#07", &[("e", 7.0)]);
    assert_decodes(&dbc, "123#07", &[("s", 7.0)]);
}

#[test]
fn a_large_identifier_is_extended_even_without_its_flag() {
    let dbc = load("BO_ 65536 E: 4 N\n SG_ e : 0|32@1+ (1,0) [0|0] \"\" N\nSIG_VALTYPE_ 65536 e : 1;");
    assert_decodes(&dbc, "00010000#0000C03F", &[("e", 1.5)]);
    assert_decodes(&dbc, "000#0000C03F", &[]);
}

#[test]
fn a_degree_sign_and_both_exponents_load() {
    let dbc = Dbc::parse(b"BO_ 1 M: 1 N\r\n SG_ t : 0|8@1+ (1e-3,2E+1) [0|1E3] \"\xb0C\" N\r\n").unwrap();
    assert_eq!(dbc.channels()[0].unit, "°C");
    assert_decodes(&dbc, "001#FA", &[("t", 20.25)]);
}

#[test]
fn floats_are_floats_and_large_integers_stay_exact() {
    let dbc = load(
        "BO_ 1 M: 12 N\n SG_ f : 0|32@1- (2,0) [0|0] \"\" N\n SG_ n : 32|64@1+ (1,0) [0|0] \"\" N\nSIG_VALTYPE_ 1 f : 1;",
    );
    let frame = parse_frame(b"001##00000C03FFFFFFFFFFFFFFFFF").unwrap();
    let values: Vec<_> = dbc.messages()[0].signals.iter().map(|signal| signal.value(&frame)).collect();
    assert_eq!(values, [Value::Float(3.0), Value::Integer(u64::MAX.into())]);
}

const CASCADE: &str = r#"
BO_ 1 M: 3 N
 SG_ deep m5 : 16|8@1+ (1,0) [0|0] "" N
 SG_ inner m1M : 8|8@1+ (1,0) [0|0] "" N
 SG_ plain m0 : 8|16@1+ (1,0) [0|0] "" N
 SG_ outer M : 0|8@1+ (1,0) [0|0] "" N
SG_MUL_VAL_ 1 deep inner 5-6, 9-9;
SG_MUL_VAL_ 1 inner outer 1-1;
SG_MUL_VAL_ 1 plain outer 0-0;
"#;

#[test]
fn multiplexers_cascade_both_ways() {
    let dbc = load(CASCADE);
    let values = [("deep", 42.0), ("inner", 9.0), ("outer", 1.0)];
    assert_decodes(&dbc, "001#01092A", &values);
    assert_decodes(&load(&CASCADE.replace("m1M", "M")), "001#000500", &[("plain", 5.0), ("outer", 0.0)]);
    assert_decodes(&dbc, "001#000500", &[("plain", 5.0), ("outer", 0.0)]);
    let frame = dbc.messages()[0].encode(|signal| values.iter().find(|value| value.0 == signal.name).unwrap().1);
    assert_eq!(frame.to_string(), "001#01092A");
}

#[test]
fn frames_that_give_no_values_are_counted_by_cause() {
    let (dbc, mut tally) = (load(CASCADE), Tally::default());
    for frame in ["001#020000", "001#010700", "001#00", "002#00", "001#R", "20000040#0000000000000000"] {
        assert_eq!(decode(&dbc, frame, &mut tally), []);
    }
    let unknown_ids = [(Id::Standard(2), 1)].into();
    let expected =
        Tally { decoded: 0, unknown: 1, unknown_ids, too_short: 1, unknown_multiplexer: 2, remote: 1, error: 1 };
    assert_eq!(tally, expected);
}

#[test]
fn channels_take_their_message_name_only_where_they_must() {
    let message = |id, name, signal| format!("BO_ {id} {name}: 1 N\n SG_ {signal} : 0|8@1+ (1,0) [0|0] \"\" N\n");
    let stated = [(1, "A", "gas"), (2, "B", "gas"), (3, "C", "fan"), (4, "D", "time"), (5, "B", "gas")];
    let dbc = load(&stated.map(|(id, name, signal)| message(id, name, signal)).concat());
    let names: Vec<_> = dbc.channels().iter().map(|channel| &channel.name).collect();
    assert_eq!(names, ["A.gas", "B.gas", "fan", "D.time", "B.gas.2"]);
}

#[test]
fn only_a_named_value_outside_the_range_means_no_value() {
    let dbc = load("BO_ 1 M: 1 N\n SG_ a : 0|8@1+ (1,0) [0|100] \"\" N\nVAL_ 1 a 0 \"off\"\n 255 \"not available\";");
    let measure = |frame: &str| dbc.messages()[0].signals[0].measurement(&parse_frame(frame.as_bytes()).unwrap());
    assert_eq!(["001#00", "001#FE", "001#FF"].map(measure), [Some(0.0), Some(254.0), None]);
}

#[test]
fn dialects_of_what_decoding_does_not_need_do_no_harm() {
    let dbc = load(
        "NS_ :\n\tVAL_\n\tBA_\nBU_:A,B\nBO_ 1 M: 1 N // note\n SG_ a : 0|8@1+ (1,0) [0|0] \"\"\n\
         CM_ SG_ 1 a \"say \\\"hi;\nBO_ 2 Fake: 1 N\n\";\nBA_DEF_ \"X\" ENUM ;\nVENDOR_ 1 2 3;\n\
         BA_ \"SystemSignalLongSymbol\" SG_ 1 a \"a_long_name\";",
    );
    assert_eq!(dbc.messages().len(), 1);
    assert_decodes(&dbc, "001#03", &[("a_long_name", 3.0)]);
}

#[test]
fn a_bad_file_is_refused_with_its_cause() {
    for (text, cause) in [
        ("time,value\n1,2", "not a DBC"),
        ("VERSION \"\"\n\nBO_ 1 M: 1 N\n SG_ a : 0|8@2+ (1,0) [0|0] \"\" N", "4:"),
        ("BO_ 1 M: 2 N\n SG_ a : 0|16@1+ (1,0) [0|0] \"\" N\nSIG_VALTYPE_ 1 a : 1;", "float of 16 bits"),
        ("BO_ 1 M: 1 N\n SG_ a m1 : 0|8@1+ (1,0) [0|0] \"\" N", "no multiplexer"),
        ("BO_ 1 M: 1 N\n SG_ a m1M : 0|8@1+ (1,0) [0|0] \"\" N\nSG_MUL_VAL_ 1 a a 1-1;", "circle"),
    ] {
        let error = Dbc::parse(text.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
