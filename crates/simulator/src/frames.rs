//! Simulated values as the frames that the reference modules would send.

use std::sync::LazyLock;

use canbus::{Channel, Dbc, Frame, dbc::Message, log::format_line};
use domain::Micros;

use crate::array::ModuleSample;

pub const MODULES: usize = 8;
/// A frame takes about half a millisecond at 250 kbit/s.
const FRAME_SPACING: Micros = 500;

static DBC: LazyLock<Dbc> = LazyLock::new(Dbc::reference);

/// What one duct's bus carries in one scan. A module that is `None` sends nothing; a sensor that is NaN
/// says that it has no value.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct BusValues {
    pub modules: [Option<ModuleSample>; MODULES],
    /// In amperes.
    pub fan_current: Option<f64>,
    /// Across the filter, in pascals.
    pub diff_pressure: Option<f64>,
}

/// The reference DBC's channels: `mq135_1`, `mq138_1`, `pid_1`, `temp_1`, `rh_1`, the same for modules 2 to 8, then
/// `fan_current` and `diff_pressure`.
pub fn channels() -> &'static [Channel] {
    DBC.channels()
}

impl BusValues {
    pub fn frames(&self) -> Vec<Frame> {
        self.encode().map(|(_, frame)| frame).collect()
    }

    /// The frames as lines of a candump log, the first at `time`.
    pub fn log(&self, time: Micros, interface: &str) -> String {
        let times = (time..).step_by(FRAME_SPACING as usize);
        self.encode().zip(times).map(|((_, frame), time)| format_line(time, interface, &frame) + "\n").collect()
    }

    /// What a gateway decodes from the frames: a value for each of [`channels`], NaN where there is none.
    pub fn heard(&self) -> Vec<f64> {
        let mut values = vec![f64::NAN; channels().len()];
        for (message, frame) in self.encode() {
            message.measurements(&frame).for_each(|(channel, value)| values[channel] = value);
        }
        values
    }

    fn encode(&self) -> impl Iterator<Item = (&'static Message, Frame)> {
        let of_module = |module: &Option<ModuleSample>| match *module {
            Some(it) => [it.gas[0], it.gas[1], it.gas[2], it.temperature, it.humidity].map(Some),
            None => [None; 5],
        };
        let values: Vec<_> =
            self.modules.iter().flat_map(of_module).chain([self.fan_current, self.diff_pressure]).collect();
        DBC.messages().iter().filter_map(move |message| {
            let value = |signal: &canbus::dbc::Signal| values[signal.channel?];
            message.signals.iter().find_map(value)?;
            Some((message, message.encode(|signal| value(signal).unwrap_or(f64::NAN))))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_cross_the_wire_under_their_names_and_saturate() {
        let mut bus = BusValues { fan_current: Some(12.5), ..BusValues::default() };
        bus.modules[2] = Some(ModuleSample { gas: [1250.0, f64::NAN, 9000.0], temperature: -5.0, humidity: 40.0 });
        let log = "(0000000001.000000) can0 403#D430FFFFFEFF\n(0000000001.000500) can0 413#0CFEA00F\n\
                   (0000000001.001000) can0 420#E2040080\n";
        assert_eq!(bus.log(1_000_000, "can0"), log);
        let heard = channels().iter().zip(bus.heard()).filter(|(_, value)| !value.is_nan());
        let heard: Vec<_> = heard.map(|(channel, value)| format!("{} {value:.1}", channel.name)).collect();
        assert_eq!(heard, ["mq135_3 1250.0", "pid_3 6553.4", "temp_3 -5.0", "rh_3 40.0", "fan_current 12.5"]);
    }
}
