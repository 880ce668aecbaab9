//! The built program, run as users run it. One binary, a module for each command.

mod can;
mod server;
mod support;
mod usage;
