//! Modbus TCP: plant state from the PLC, setpoints to it, and registers for it to read.

mod client;
mod codec;
mod config;
mod control;
mod guard;
mod registers;
mod server;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use canbus::Scanner;
pub use client::Plc;
pub use config::PlcConfig;
pub use control::Commander;
use control::Controller;
pub use registers::RegistersConfig;
pub use server::serve;
use tokio::time::{MissedTickBehavior, interval};

use crate::gateway::{Gateway, duration};

/// Polls and commands the PLC for ever, over one connection, since small PLCs accept few.
pub async fn link(gateway: Arc<Gateway>, scanner: Arc<Mutex<Scanner>>, commander: Option<Commander>) {
    let Some(config) = &gateway.config.plc else { return std::future::pending().await };
    let mut plc = Plc::new(config);
    let mut controller = Option::zip(config.control.as_ref(), commander)
        .map(|(control, commander)| Controller::new(&gateway, control, config.layout(), commander));
    // Beside CAN the modules set the pace, and two polls a period put one into each of their scans.
    let period = duration(gateway.config.period()) / if gateway.config.can.is_empty() { 1 } else { 2 };
    let [mut polls, mut beats] = [period, Duration::from_secs(1)].map(interval);
    [&mut polls, &mut beats].into_iter().for_each(|timer| timer.set_missed_tick_behavior(MissedTickBehavior::Skip));
    loop {
        let beat = tokio::select! {
            _ = polls.tick() => false,
            _ = beats.tick(), if controller.is_some() => true,
        };
        if let (true, Some(controller)) = (beat, &mut controller) {
            gateway.faults.note("control", controller.step(&mut plc).await);
        } else {
            let (values, outcome) = plc.poll().await;
            gateway.faults.note("PLC", outcome);
            if values.iter().any(|value| !value.is_nan()) {
                scanner.lock().unwrap().add_polled(domain::time::now(), values);
            }
        }
    }
}
