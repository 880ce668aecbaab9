//! Whole models, on simulated sensors and on Jang's published data.

mod duct;
mod faults;
mod jang;
mod reference;
mod training;
mod upkeep;
mod visits;
