//! Sensor arrays, carbon beds and rotor plants with known truth.

pub mod array;
pub mod rotor;

pub mod bed;
pub mod booth;
pub mod campaign;
pub mod frames;
