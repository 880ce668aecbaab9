//! The crate as a whole: on simulated campaigns with known truth, and on published measurements.
//!
//! `cargo test -p carbon --test campaigns -- --include-ignored --nocapture` prints the figures in docs/filter-life.md.

mod cold_start;
mod disturbances;
mod published;
mod support;
mod trained;
