//! The built program, run as users run it. One binary, a module for each command.

mod calibration;
mod can;
mod demo;
mod filter;
mod report;
mod server;
mod support;
mod plant_month;
mod surrogate;
mod usage;
