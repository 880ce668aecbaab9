//! The rules behind a report's figures, in words.

use domain::site::{Permit, ValidHour};

pub const GENERAL: &str = "Days and the month are means of valid hours, and ≥ marks a mean that may be higher. Emitted mass \
    is that of the time with readings. vocfleet is not a certified emission monitor.";

/// Those that differ between permits.
pub fn of(permit: &Permit) -> String {
    let valid_hour = match permit.valid_hour {
        ValidHour::Quarters => {
            "An hour is valid with a valid reading in each quarter in which the plant ran or may have \
            run; around maintenance or a check, with two readings 15 minutes apart."
                .to_owned()
        }
        ValidHour::Share => {
            format!("An hour is valid with {}% of the readings expected while the plant ran.", permit.least_readings)
        }
    };
    let left_out =
        if permit.start_up_counts { "Idle time is left out." } else { "Idle time and start-up are left out." };
    let maintenance = if permit.maintenance_is_downtime {
        "Maintenance while the plant runs is downtime of the monitor."
    } else {
        "So is maintenance."
    };
    let uncertain =
        if permit.uncertain_counts { "Uncertain readings count." } else { "Uncertain readings do not count." };
    [&valid_hour, left_out, maintenance, uncertain].join(" ")
}
