//! The built program, run as users run it. One binary, a module for each command.

mod calibration;
mod can;
mod corrections;
mod demo;
mod filter;
mod plant_month;
mod report;
mod server;
mod support;
mod surrogate;
mod usage;
