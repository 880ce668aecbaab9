//! The gateway's own checks on advice. Pure: it is handed the time and what the PLC holds.

use api::v1::Advice;
use domain::Micros;

use super::{
    codec::Layout,
    config::{ControlConfig, Variable},
};
use crate::{clock::TOLERANCE, config::micros};

/// What the PLC holds at the moment of decision.
pub struct PlcState {
    pub remote: bool,
    /// One for each setpoint of the settings.
    pub setpoints: Vec<f64>,
}

/// The registers to write for each setpoint, or why none may be written.
pub fn vet(
    control: &ControlConfig,
    layout: Layout,
    advice: &Advice,
    plc: &PlcState,
    now: Micros,
) -> Result<Vec<Vec<u16>>, String> {
    vet_age(control, advice, now)?;
    let stranger = advice.setpoints.keys().find(|name| control.setpoints.iter().all(|known| known.name != **name));
    if !plc.remote {
        Err("the PLC is switched to local".to_owned())
    } else if let Some(name) = stranger {
        Err(format!("the gateway has no register for {name}"))
    } else {
        let setpoints = control.setpoints.iter().zip(&plc.setpoints);
        setpoints.map(|(setpoint, current)| vet_setpoint(setpoint, layout, advice, *current)).collect()
    }
}

pub fn vet_age(control: &ControlConfig, advice: &Advice, now: Micros) -> Result<(), String> {
    let age = now.saturating_sub(api::micros(advice.time));
    if advice.has_expired(now) {
        Err("it has expired".to_owned())
    } else if age > micros(control.max_age_seconds) {
        Err(format!("it is more than {} s old", control.max_age_seconds))
    } else if age < -TOLERANCE {
        Err("it is dated in the future".to_owned())
    } else {
        Ok(())
    }
}

fn vet_setpoint(setpoint: &Variable, layout: Layout, advice: &Advice, current: f64) -> Result<Vec<u16>, String> {
    let Variable { name, min, max, max_step, .. } = setpoint;
    let wanted = *advice.setpoints.get(name).ok_or_else(|| format!("it has no value for {name}"))?;
    // What a 32-bit float or a decimal scale does to a number.
    let noise = 1e-6 * min.abs().max(max.abs());
    let in_range = |value: f64| (min - noise..=max + noise).contains(&value);
    let in_reach = |value: f64| (value - current).abs() <= max_step + noise;
    let as_assumed =
        advice.assumed_state.get(name).is_some_and(|assumed| (assumed - current).abs() <= max_step / 10.0 + noise);
    if !in_range(wanted) {
        return Err(format!("{name} = {wanted} is outside {min} to {max}"));
    } else if !in_reach(wanted) {
        return Err(format!("{name} from {current} to {wanted} is a step of more than {max_step}"));
    } else if !as_assumed {
        return Err(format!("{name} stands at {current}, which is not what the advice assumed"));
    }
    // The limits hold for what the register will say. If the nearest count breaks one, the other neighbour may not.
    let half_count = if setpoint.kind.is_float() { 0.0 } else { 0.499 * setpoint.scale };
    let mut candidates =
        [0.0, -half_count, half_count].into_iter().filter_map(|nudge| setpoint.encode(wanted + nudge, layout));
    let allowed =
        |words: &Vec<u16>| in_range(setpoint.decode(words, layout)) && in_reach(setpoint.decode(words, layout));
    candidates
        .find(allowed)
        .ok_or_else(|| format!("the register of {name} has no value near {wanted} within its limits"))
}

#[cfg(test)]
mod tests {
    use domain::time::SECOND;

    use super::*;

    const CONTROL: &str = r#"
        plant = "p"
        remote = { register = 0 }
        heartbeat = 1
        setpoint = [
            { name = "rotor", register = 2, type = "f32", min = 2.0, max = 4.4, max_step = 0.2 },
            { name = "fan", register = 4, min = 30, max = 55, max_step = 2.6 },
        ]"#;

    fn vet_after(change: impl FnOnce(&mut Advice, &mut PlcState)) -> Result<Vec<Vec<u16>>, String> {
        let values = |rotor, fan| [("rotor".to_owned(), rotor), ("fan".to_owned(), fan)].into();
        let mut advice = Advice {
            time: api::timestamp(990 * SECOND),
            expire_time: api::timestamp(1010 * SECOND),
            setpoints: values(4.4, 42.6),
            assumed_state: values(4.2, 40.0),
            ..Advice::default()
        };
        let mut plc = PlcState { remote: true, setpoints: vec![4.2f32.into(), 40.0] };
        change(&mut advice, &mut plc);
        vet(&toml::from_str(CONTROL).unwrap(), Layout::default(), &advice, &plc, 1000 * SECOND)
    }

    #[test]
    fn advice_at_its_very_limits_is_written_and_rounding_never_passes_them() {
        assert_eq!(vet_after(|_, _| {}), Ok(vec![vec![0x408C, 0xCCCD], vec![42]]));
    }

    #[test]
    fn each_check_refuses_the_whole_advice() {
        fn set(advice: &mut Advice, name: &str, value: f64) {
            advice.setpoints.insert(name.to_owned(), value);
        }
        type Change = fn(&mut Advice, &mut PlcState);
        let cases: [(Change, &str); 13] = [
            (|advice, _| advice.expire_time = api::timestamp(1000 * SECOND), "expired"),
            (|advice, _| advice.expire_time = None, "expired"),
            (|advice, _| advice.time = api::timestamp(879 * SECOND), "120 s old"),
            (|advice, _| advice.time = api::timestamp(1011 * SECOND), "future"),
            (|_, plc| plc.remote = false, "local"),
            (|advice, _| set(advice, "burner", 1.0), "no register for burner"),
            (|advice, _| advice.setpoints.retain(|name, _| name != "fan"), "no value for fan"),
            (|advice, _| set(advice, "rotor", 4.401), "outside"),
            (|advice, _| set(advice, "fan", f64::NAN), "outside"),
            (|advice, _| set(advice, "fan", 37.3), "step"),
            (|_, plc| plc.setpoints[0] = f64::NAN, "step"),
            (|_, plc| plc.setpoints[1] = 41.0, "not what the advice assumed"),
            (|advice, _| advice.assumed_state.clear(), "not what the advice assumed"),
        ];
        for (change, cause) in cases {
            let refusal = vet_after(change).unwrap_err();
            assert!(refusal.contains(cause), "{refusal}");
        }
    }
}
