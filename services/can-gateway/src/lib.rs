//! At the site: frames and PLC registers to scans, kept on disk; setpoints to the PLC.
//!
//! ```text
//! socket ─┐
//!         ├─▶ recorder ─▶ spool ─▶ uplink ─▶ each centre
//! plc ────┘                                      │
//!  ▲ ◀──────────────── answers ◀─────────────────┘
//! ```

mod answers;
mod centre;
mod clock;
mod commands;
mod config;
mod durable;
mod faults;
mod gateway;
mod plc;
mod recorder;
mod socket;
mod spool;
mod uplink;

pub use commands::{Command, ConfigFlag, LogFlags, RunFlags};
