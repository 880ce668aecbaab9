//! The words that every part shares: time, quality, units and a site's description.

mod places;
mod quality;
pub mod site;
mod solvent;
pub mod stats;
pub mod text;
pub mod time;
mod unit;

pub use places::Places;
pub use quality::{OperatingState, Quality, StateSource};
pub use site::Site;
pub use solvent::{Liquid, Solvent};
pub use time::Micros;
pub use unit::{Measure, Unit};
