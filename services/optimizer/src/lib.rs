//! Plant state to setpoint advice.
