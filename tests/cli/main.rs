//! The built program, run as users run it. One binary, a module for each command.

mod calibration;
mod can;
mod demo;
mod report;
mod filter;
mod server;
mod support;
mod usage;
