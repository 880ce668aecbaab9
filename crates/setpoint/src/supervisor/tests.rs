use domain::time::{DAY, HOUR, MINUTE, SECOND, hours};
use simulator::rotor::{self, Rotor};
use surrogate::{Options, Records};

use super::*;
use crate::fixture;

/// A rotor whose PLC applies what it is told to, with a scan each minute.
struct Rig {
    rotor: Rotor,
    planner: Planner,
    supervisor: Supervisor,
    time: Micros,
    obeys: bool,
    effects: Vec<Effect>,
    moves: Vec<Micros>,
    kwh_saved: f64,
    hours_out: f64,
}

impl Rig {
    fn closed_loop() -> Self {
        let mut supervisor = Supervisor::default();
        supervisor.set_mode(Mode::ClosedLoop(Path::Scada));
        Self {
            rotor: Rotor::new(fixture::SEED),
            planner: Planner::new(&rotor::plant(), fixture::planner().model()).unwrap(),
            supervisor,
            time: 0,
            obeys: true,
            effects: Vec::new(),
            moves: Vec::new(),
            kwh_saved: 0.0,
            hours_out: 0.0,
        }
    }

    fn feed(&mut self, time: Micros, values: &[f64], good: bool) -> Option<Issued> {
        let (plant, planner) = (self.planner.plant(), &self.planner);
        let new = self.supervisor.observe(plant, Some(planner), Sample { time, arrived: self.time, values, good });
        let issued = new.then(|| self.supervisor.advise(plant, Ok(planner), self.time, Prompt::Push))?;
        self.effects.extend(self.supervisor.take_effects());
        issued
    }

    fn run(&mut self, duration: Micros) {
        for _ in 0..duration / MINUTE {
            self.time += MINUTE;
            let state = self.rotor.step(self.time);
            let mut outcomes = self.planner.plant().outcomes.iter().zip(state.truth);
            self.hours_out += f64::from(outcomes.any(|(outcome, value)| !outcome.allows(value))) * hours(MINUTE);
            self.kwh_saved += (self.rotor.steady(rotor::MANUAL, state.ambients)[0] - state.truth[0]) * hours(MINUTE);
            let Issued { advice, apply_through, .. } = self.feed(self.time, &state.values(), true).unwrap();
            if apply_through.is_some() && advice.setpoints != state.setpoints {
                if self.obeys {
                    self.rotor.set([advice.setpoints[0], advice.setpoints[1]]);
                }
                self.supervisor.reported(self.planner.plant(), Ok(()));
                self.moves.push(self.time);
            }
        }
    }

    fn challenge(&self) -> surrogate::Challenge {
        let records = self.effects.iter().filter_map(|effect| match effect {
            Effect::Record { time, values } => Some((*time, values.clone())),
            _ => None,
        });
        let ((times, rows), plant): ((Vec<Micros>, Vec<_>), _) = (records.unzip(), self.planner.plant());
        let first = times[0];
        let recent = Records::new(plant, rows.concat()).unwrap().timed(times);
        surrogate::challenge(plant, self.planner.model(), &recent, first, &Options::default()).unwrap()
    }
}

#[test]
fn a_sound_plant_stays_in_closed_loop_and_its_ledger_is_right() {
    let mut rig = Rig::closed_loop();
    rig.run(3 * DAY);
    assert_eq!(rig.supervisor.fallback(), None);
    assert!(rig.moves.len() > 10 && rig.moves.windows(2).all(|pair| pair[1] - pair[0] >= 20 * MINUTE));
    let sum = |part: fn(&Saving) -> f64| -> f64 {
        rig.effects.iter().map(|effect| if let Effect::Saving(saving) = effect { part(saving) } else { 0.0 }).sum()
    };
    assert!((sum(|saving| saving.hours) - 72.0).abs() < 0.1);
    let (saved, doubt) = (sum(|saving| saving.saved), sum(|saving| saving.doubt));
    assert!((saved - rig.kwh_saved).abs() < doubt && doubt < 0.2 * saved, "{saved} ± {doubt}: {}", rig.kwh_saved);
}

#[test]
fn slow_ageing_is_allowed_for_and_then_learnt() {
    let mut rig = Rig::closed_loop();
    rig.rotor.wear_per_day = 0.015;
    rig.run(6 * DAY);
    assert!(
        rig.supervisor.fallback().is_none() && rig.hours_out < 12.0,
        "{:?} {}",
        rig.supervisor.fallback(),
        rig.hours_out
    );
    assert!(rig.supervisor.is_drifting() && rig.effects.iter().any(|effect| matches!(effect, Effect::Retrain(_))));

    let result = rig.challenge();
    assert!(result.won, "{}", result.summary);
    // It has learnt the wear, and has not forgotten settings that only the first trials saw.
    let (setpoints, ambients) = ([3.0, 45.0], [80.0, 22.0, 50.0]);
    let [old, new] = [rig.planner.model(), &result.challenger].map(|model| {
        model.predict(&[&setpoints[..], &ambients].concat())[1].mean - rig.rotor.steady(setpoints, ambients)[1]
    });
    assert!(new.abs() < 0.6 * old.abs(), "{new} against {old}");
    assert!(result.challenger.supports(&[4.2, 52.0, 110.0, 15.0, 70.0]));
    assert!(result.challenger.supports(&[3.0, 40.0, 58.0, 22.0, 50.0]));
}

#[test]
fn a_challenger_that_learnt_from_a_faulty_meter_loses() {
    let mut rig = Rig::closed_loop();
    rig.run(DAY);
    for effect in &mut rig.effects {
        if let Effect::Record { values, .. } = effect {
            values[6] += 2.0;
        }
    }
    rig.run(9 * HOUR);
    assert!(!rig.challenge().won);
}

#[test]
fn a_sudden_change_ends_closed_loop_until_an_operator_returns() {
    let mut rig = Rig::closed_loop();
    rig.run(3 * HOUR);
    rig.rotor.wear = 0.3;
    rig.run(HOUR);
    assert!(rig.supervisor.mode() == Mode::Advise && rig.supervisor.fallback().unwrap().contains("reduction_rate"));
    assert!(
        rig.effects.iter().any(|effect| matches!(effect, Effect::Alarm { alarm: Alarm::FellBack, active: true, .. }))
    );
    let moves = rig.moves.len();
    rig.rotor.wear = 0.0;
    rig.run(6 * HOUR);
    assert_eq!(rig.moves.len(), moves);
}

#[test]
fn a_plant_that_does_not_move_ends_closed_loop() {
    let mut rig = Rig { obeys: false, ..Rig::closed_loop() };
    rig.run(2 * HOUR);
    assert!(rig.moves.len() == 3 && rig.supervisor.fallback().unwrap().contains("did not make"));
}

#[test]
fn a_broken_limit_ends_closed_loop_though_the_load_never_holds_still() {
    let mut rig = Rig::closed_loop();
    rig.rotor.wear = 0.8;
    for minute in 0..120 {
        rig.time += MINUTE;
        let (setpoints, ambients) = ([3.0, 48.0], [if minute % 2 == 0 { 45.0 } else { 85.0 }, 22.0, 50.0]);
        rig.feed(rig.time, &[&setpoints[..], &ambients, &rig.rotor.steady(setpoints, ambients)].concat(), true);
    }
    assert!(rig.supervisor.fallback().unwrap().contains("was broken"));
    assert!(!rig.effects.iter().any(|effect| matches!(effect, Effect::Record { .. })));
}

#[test]
fn doubtful_state_commands_nothing() {
    let values = Rotor::new(fixture::SEED).step(0).values();
    let without = |column: usize| [&values[..column], &[f64::NAN], &values[column + 1..]].concat();
    for (age, values, good, cause) in [
        (121 * SECOND, values.clone(), true, "stale"),
        (0, values.clone(), false, "quality"),
        (0, without(2), true, "inlet_voc has no fresh value"),
        (0, without(6), true, "reduction_rate has no fresh value"),
    ] {
        let issued = Rig::closed_loop().feed(-age, &values, good).unwrap();
        assert_eq!((issued.advice.verdict, issued.apply_through), (Verdict::Hold, None));
        assert!(issued.advice.reason.contains(cause), "{}", issued.advice.reason);
    }

    // A state from the future is passed over and does not block the present, which may come in parts.
    let mut rig = Rig::closed_loop();
    assert_eq!(rig.feed(DAY, &values, true), None);
    rig.feed(-SECOND, &without(2), true);
    assert_eq!(rig.feed(0, &without(3), true).unwrap().advice.verdict, Verdict::Move);
}

#[test]
fn frozen_values_teach_nothing() {
    let mut rig = Rig::closed_loop();
    let values = rig.rotor.trial().values();
    for _ in 0..400 {
        rig.time += 5 * MINUTE;
        rig.feed(rig.time, &values, true);
    }
    assert_eq!(
        rig.effects.iter().filter(|effect| matches!(effect, Effect::Record { .. } | Effect::Retrain(_))).count(),
        1
    );
}

#[test]
fn the_first_trials_are_remembered_through_generations() {
    let mut rig = Rig::closed_loop();
    for _ in 0..2 {
        rig.run(DAY);
        rig.planner = Planner::new(rig.planner.plant(), &rig.challenge().challenger).unwrap();
    }
    assert!(rig.planner.model().supports(&[4.2, 52.0, 110.0, 15.0, 70.0]));
}
