//! The built program, run as users run it. One binary, a module for each command.

mod support;
mod usage;
