use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::{Bus, Dbc, FrameKind, Id, Scanner};

fn parse(line: &str) -> Result<(Option<Micros>, String), Flaw> {
    line::parse(line.as_bytes(), &TimeZone::UTC).map(|entry| (entry.time, entry.frame.to_string()))
}

#[test]
fn every_form_of_candump_is_read() {
    for (line, time, frame) in [
        ("(1700000000.250000) can0 123#11AA\r\n", Some(1_700_000_000_250_000), "123#11AA"),
        ("(0000000001.000000999) can0 00000123#11aa R", Some(SECOND), "00000123#11AA"),
        ("(1.5) can0 123#1122334455667788_E", Some(1_500_000), "123#1122334455667788"),
        ("(1.0) can0 123##3112233445566778899AABBCC", Some(SECOND), "123##0112233445566778899AABBCC"),
        ("(1.0) can0 123#R4", Some(SECOND), "123#R"),
        ("(1.0) can0 123#", Some(SECOND), "123#"),
        ("  can0  123   [2]  11 AA   '..'", None, "123#11AA"),
        (" (000.000100)  can0  RX B -  1F334455  [02]  11 AA", Some(100), "1F334455##011AA"),
        (" (1970-01-01 00:01:00.500000)  can0  123   [4]  remote request", Some(60_500_000), "123#R"),
        ("  can0  123   {E}  11 22 33 44 55 66 77 88", None, "123#1122334455667788"),
        ("  can0  20000040   [8]  00 00 00 00 00 00 00 00   ERRORFRAME", None, "20000040#0000000000000000"),
    ] {
        assert_eq!(parse(line), Ok((time, frame.to_owned())), "{line}");
    }
}

#[test]
fn a_damaged_line_is_never_a_frame() {
    for line in [
        "(1.0) can0 123#11A",
        "(1.0) can0 123#11GG",
        "(1.0) can0 800#11",
        "(1.0) can0 123#112233445566778899",
        "(1.0) can0 123#11 (2.0) can0 123#22",
        "(1e3) can0 123#11",
        "(99999999999999.0) can0 123#11",
        "can0 123 [3] 11 22",
        "can0 123 [99] 11",
    ] {
        assert!(parse(line).is_err(), "{line}");
    }
}

fn random_frame(rng: &mut ChaCha8Rng) -> Frame {
    let id =
        if rng.random() { Id::Standard(rng.random_range(..0x800)) } else { Id::Extended(rng.random_range(..1 << 29)) };
    let data: [u8; 64] = rng.random();
    match rng.random_range(0..8) {
        0 => Frame::new(id, FrameKind::Remote, &[]),
        1 => Frame::new(Id::Extended(rng.random_range(1..512)), FrameKind::Error, &data[..8]),
        2 | 3 => Frame::new(id, FrameKind::Fd, &data[..rng.random_range(..=64)]),
        _ => Frame::new(id, FrameKind::Classic, &data[..rng.random_range(..=8)]),
    }
}

fn on_screen(time: Micros, frame: &Frame) -> String {
    let id = frame.to_string().split('#').next().unwrap().to_owned();
    let data: String = frame.data().iter().map(|byte| format!(" {byte:02X}")).collect();
    let rest = match (frame.kind, frame.data().len()) {
        (FrameKind::Remote, _) => " [3]  remote request".to_owned(),
        (FrameKind::Fd, length) => format!("[{length:02}] {data}"),
        (_, length) => format!(" [{length}] {data}"),
    };
    format!(" ({:03}.{:06})  can0  {id:>8}  {rest}", time / SECOND, time % SECOND)
}

#[test]
fn random_frames_survive_both_forms_and_random_damage_never_panics() {
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    for _ in 0..20_000 {
        let (time, frame) = (rng.random_range(0..1 << 52), random_frame(&mut rng));
        for line in [format_line(time, "can0", &frame), on_screen(time, &frame)] {
            let mut line = line.into_bytes();
            assert_eq!(line::parse(&line, &TimeZone::UTC), Ok(Entry { time: Some(time), interface: b"can0", frame }));
            let at = rng.random_range(..line.len());
            line[at] = if rng.random() { rng.random() } else { b"#()[]_ .R9"[rng.random_range(..10usize)] };
            line.truncate(rng.random_range(at..=line.len()));
            if let Ok(entry) = line::parse(&line, &TimeZone::UTC) {
                assert_eq!(parse_frame(entry.frame.to_string().as_bytes()).map(|frame| frame.id), Ok(entry.frame.id));
            }
        }
    }
}

fn scan_times(log: &str, start: Option<Micros>) -> Result<Vec<Micros>, LogError> {
    let scanner = Scanner::new(vec![Bus { dbc: Dbc::reference(), prefix: String::new() }], Vec::new(), None).unwrap();
    let mut scans = LogScans::new(LogReader::new(log.as_bytes(), TimeZone::UTC), scanner, Vec::new(), start);
    std::iter::from_fn(|| scans.next_scan().transpose()).map(|scan| Ok(scan?.time)).collect()
}

#[test]
fn error_frames_remarks_and_torn_lines_do_not_end_a_log() {
    let log = "# title\n(2.0) c 401#000000000000\n(3.0) c 20000004#0004000000000000\n\tcontroller-problem{}\n\
               (3.5) c 40\0\0\0\n(4.0) c 401#000000000000\n(6.0) c 401#0";
    assert_eq!(scan_times(log, None).unwrap(), [2 * SECOND, 4 * SECOND]);
}

#[test]
fn a_log_without_times_is_cut_where_a_message_comes_again() {
    let log = "c 401 [6] 00 00 00 00 00 00\nc 402 [6] 00 00 00 00 00 00\n".repeat(3);
    assert_eq!(scan_times(&log, Some(10 * SECOND)).unwrap(), [10 * SECOND, 12 * SECOND, 14 * SECOND]);
}

#[test]
fn logs_that_would_give_wrong_scans_are_refused() {
    let deltas = "(001.999000) c 401#000000000000\n(000.001000) c 402#000000000000\n".repeat(4);
    for (log, cause) in [
        ("", "no frames"),
        ("time,value\n1,2\n", "line 1"),
        ("(1.0) can0 401#000000000000\n(1.0) can1 401#000000000000", "both can0 and can1"),
        (&deltas, "-td"),
    ] {
        let error = scan_times(log, None).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
