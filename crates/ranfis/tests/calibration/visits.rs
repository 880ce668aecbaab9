use domain::time::{DAY, HOUR};
use ranfis::{Recalibration, Recording, Verdict, recalibrate};
use simulator::array::{Fault, SensorType::Mq135};

use crate::duct::{Duct, MODULES, MQ135, Point};

fn visit(point: &mut Point, earlier: &[Recording]) -> Recalibration {
    recalibrate(
        &point.duct.record(8 * HOUR),
        earlier,
        Some(ranfis::Rival { model: &point.model, state: point.model.start(), factor: 1.0 }),
    )
    .unwrap()
}

#[test]
fn a_sound_model_stays_and_is_confirmed() {
    let first_day = Duct::new(&[Mq135], 1).record(DAY);
    let outcome = visit(&mut MQ135.clone(), &[first_day]);
    assert_eq!((outcome.verdict, outcome.confirms_active, outcome.visits), (Verdict::NoBetter, true, 2), "{outcome}");
}

#[test]
fn changed_sensors_get_a_model_that_forgets_their_past() {
    let (first_day, mut point) = (Duct::new(&[Mq135], 1).record(DAY), MQ135.clone());
    point.break_sensors(0..MODULES, Mq135, Some(Fault::Gain(0.7)));
    let outcome = visit(&mut point, &[first_day]);
    assert_eq!((outcome.verdict, outcome.confirms_active, outcome.visits), (Verdict::Better, false, 1), "{outcome}");
    assert!(outcome.held_out.scores.rmse < 3.0, "{outcome}");
}
