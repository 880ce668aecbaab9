use domain::{Micros, time::HOUR};

pub const LIMIT_EXCEEDED: &str = "limit_exceeded";
pub const HALF_HOUR_LIMIT_EXCEEDED: &str = "half_hour_limit_exceeded";
pub const ROLLING_LIMIT_EXCEEDED: &str = "rolling_limit_exceeded";
pub const ANNUAL_LIMIT_EXCEEDED: &str = "annual_limit_exceeded";
/// Each can stay open for long, and so does not share the alarm of minutes, hours and days.
pub const DERIVED_LIMIT_KINDS: [&str; 3] = [HALF_HOUR_LIMIT_EXCEEDED, ROLLING_LIMIT_EXCEEDED, ANNUAL_LIMIT_EXCEEDED];
pub const SENSOR_FAILED: &str = "sensor_failed";
pub const SITE_SILENT: &str = "site_silent";
pub const CENTRAL_OUTAGE: &str = "central_outage";
pub const SITE_SET_ASIDE: &str = "site_set_aside";
/// It names tokens, so only those who may see the whole fleet are shown it.
pub const BACKUP_RESTORED: &str = "backup_restored";

/// How long a cause must last to raise its alarm, and be gone to clear it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    /// Whoever reports it has made sure already.
    AtOnce,
    /// It can flicker.
    Delayed(Micros),
    /// It has no end. Repeats join the open alarm, which clears an hour after the last.
    Momentary,
}

impl Timing {
    pub fn of(kind: &str, delay: Micros) -> Self {
        match kind {
            SENSOR_FAILED | "calibration_out_of_range" | "limits_infeasible" => Self::Delayed(delay),
            "scans_lost" | "scan_conflict" | "clock_wrong" => Self::Momentary,
            _ => Self::AtOnce,
        }
    }

    pub(super) fn to_raise(self) -> Micros {
        if let Self::Delayed(delay) = self { delay } else { 0 }
    }

    pub(super) fn to_clear(self) -> Micros {
        if self == Self::Momentary { HOUR } else { self.to_raise() }
    }
}

pub fn is_critical(kind: &str) -> bool {
    matches!(
        kind,
        LIMIT_EXCEEDED
            | HALF_HOUR_LIMIT_EXCEEDED
            | ROLLING_LIMIT_EXCEEDED
            | ANNUAL_LIMIT_EXCEEDED
            | SITE_SILENT
            | CENTRAL_OUTAGE
            | SITE_SET_ASIDE
            | BACKUP_RESTORED
            | "replace_carbon"
            | "limits_infeasible"
    )
}

/// "Sensor failed", for `sensor_failed`.
pub fn title(kind: &str) -> String {
    let mut title = kind.replace('_', " ");
    if let Some(first) = title.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    title
}
