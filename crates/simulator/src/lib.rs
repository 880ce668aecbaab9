//! Sensor arrays, carbon beds and rotor plants with known truth.

pub mod rotor;
pub mod array;
