//! CAN frames, candump logs, DBC signals and the assembly of scans.
//!
//! A [`Frame`] comes from a socket or a [`log`]. A [`Dbc`] says which signals it holds. The [`Scanner`] gathers the
//! frames of one round into a [`Scan`].

mod assembler;
pub mod dbc;
mod frame;
pub mod log;
mod scanner;
mod tally;

pub use dbc::Dbc;
pub use frame::{Frame, FrameKind, Id};
pub use scanner::{Bus, Channel, DEFAULT_PERIOD, Scan, Scanner};
pub use tally::Tally;
