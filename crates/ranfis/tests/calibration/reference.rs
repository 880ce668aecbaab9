use domain::{
    Micros,
    time::{DAY, HOUR, MINUTE, SECOND},
};
use ranfis::{Error, Method, Recording, train};
use simulator::array::SensorType::Pid;

use crate::duct::{Duct, PERIOD, Point, air};

/// An analyser's log from the fourth hour on: means over `period`, stamped at their start by a clock that is `slow`.
fn analyser(period: Micros, duration: Micros, slow: Micros) -> Vec<(Micros, f64)> {
    let mean = |start| {
        (0..period / SECOND).map(|second| air(start + second * SECOND).ppm).sum::<f64>() / (period / SECOND) as f64
    };
    (0..duration / period).map(|row| 4 * HOUR + row * period).map(|start| (start - slow, mean(start))).collect()
}

fn scans(duct: &mut Duct, duration: Micros) -> Recording {
    let (times, values, _) = duct.log(duration);
    Recording::new(duct.layout(), &times, &values, &[]).unwrap()
}

#[test]
fn another_period_and_a_wrong_clock_are_found() {
    for (period, duration, slow) in [
        (SECOND, 8 * HOUR, 0),
        (SECOND, 8 * HOUR, -90 * SECOND),
        (MINUTE, 8 * HOUR, HOUR + 7 * MINUTE),
        (MINUTE, 8 * HOUR, -9 * HOUR),
        (15 * MINUTE, 2 * DAY, -15 * MINUTE),
    ] {
        let mut duct = Duct::new(&[Pid], 3);
        let mut recording = scans(&mut duct, duration + 8 * HOUR);
        let alignment = recording.align(&analyser(period, duration, slow), None).unwrap();
        assert_eq!(alignment.period, period);
        assert!((alignment.offset - slow).abs() <= PERIOD.max(period / 30), "{alignment:?} for {slow}");
        let model = train(&recording, &Method::Auto, &|_| ()).unwrap();
        let rmse = Point { duct, state: model.start(), model }.run(8 * HOUR).rmse();
        assert!(rmse < 2.5, "{alignment:?}: {rmse}");
    }
}

#[test]
fn a_log_from_another_week_is_refused_with_both_spans() {
    let error = scans(&mut Duct::new(&[Pid], 3), HOUR).align(&analyser(MINUTE, HOUR, -7 * DAY), None).unwrap_err();
    assert!(matches!(&error, Error::NoOverlap { reference, .. } if reference.starts_with("1970-01-08T04")), "{error}");
}
