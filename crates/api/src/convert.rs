//! Between the domain's types and their forms on the wire.

use domain::{Micros, OperatingState, Quality, StateSource, time::SECOND};
use prost_types::{Duration, Timestamp};

use crate::v1;

/// A time as a message field, which is always optional.
pub fn timestamp(time: Micros) -> Option<Timestamp> {
    Some(Timestamp { seconds: time.div_euclid(SECOND), nanos: time.rem_euclid(SECOND) as i32 * 1000 })
}

/// The time in a field that vocfleet itself filled; 0 if it is absent. A caller's times go through [`crate::request`].
pub fn micros(time: Option<Timestamp>) -> Micros {
    time.map_or(0, |time| time.seconds.saturating_mul(SECOND).saturating_add(i64::from(time.nanos) / 1000))
}

pub fn duration(length: Micros) -> Duration {
    Duration { seconds: length / SECOND, nanos: (length % SECOND) as i32 * 1000 }
}

pub fn duration_micros(Duration { seconds, nanos }: Duration) -> Micros {
    micros(Some(Timestamp { seconds, nanos }))
}

/// Converts both ways between two enums with the same variants. The wire's "unspecified" becomes `$absent`.
macro_rules! same_variants {
    ($name:ident, $absent:ident, $($variant:ident),+) => {
        impl From<$name> for v1::$name {
            fn from(value: $name) -> Self {
                match value { $($name::$variant => Self::$variant),+ }
            }
        }

        impl From<v1::$name> for $name {
            fn from(value: v1::$name) -> Self {
                match value { v1::$name::Unspecified => Self::$absent, $(v1::$name::$variant => Self::$variant),+ }
            }
        }
    };
}

same_variants!(Quality, Bad, Good, Uncertain, Bad);
same_variants!(OperatingState, Unknown, Running, Idle, StartUp, Maintenance, Unknown);
same_variants!(StateSource, Inferred, FanCurrent, Plc, Schedule, Operator, Inferred);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_come_back_on_either_side_of_1970() {
        for time in [0, 1, -1, -1_500_000, 1_798_761_600_123_456] {
            assert_eq!(micros(timestamp(time)), time);
            assert!(timestamp(time).unwrap().nanos >= 0);
        }
    }
}
