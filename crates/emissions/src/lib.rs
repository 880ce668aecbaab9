//! Valid averages, availability, limits and alarms.
