//! From frames to the spool. These run on threads of their own, so that neither the disk nor the uplink costs a frame.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use canbus::{Scan, Scanner};

use crate::{
    clock::Stamp,
    gateway::{Gateway, duration},
    socket::{Heard, Listener},
    spool::Record,
};

/// While the disk takes nothing, so many values wait in memory.
const MAX_WAITING_VALUES: usize = 100_000;

/// Feeds the scanner from one interface until `stop`.
pub fn listen(gateway: &Gateway, scanner: &Mutex<Scanner>, bus: usize, stop: &AtomicBool) {
    let interface = &gateway.config.can[bus].interface;
    let silence = duration(5 * gateway.config.period()).max(Duration::from_secs(90));
    let (mut listener, mut last_known, mut faulty) = (Listener::new(interface), Instant::now(), false);
    while !stop.load(Ordering::Relaxed) {
        match listener.listen() {
            Heard::Frame(time, frame) => {
                let mut scanner = scanner.lock().unwrap();
                if let Some(known) = scanner.identify(bus, &frame) {
                    scanner.add(time, known);
                    last_known = Instant::now();
                    if std::mem::take(&mut faulty) {
                        gateway.faults.clear(interface);
                    }
                    continue;
                }
            }
            Heard::Fault(fault) => {
                faulty = true;
                gateway.faults.set(interface, fault);
            }
            Heard::Nothing => {}
        }
        if !faulty && last_known.elapsed() > silence {
            faulty = true;
            gateway.faults.set(interface, "no module of the DBC file is heard");
        }
    }
    let tally = scanner.lock().unwrap().tallies()[bus].clone();
    let counts: Vec<_> = [format!("frames decoded: {}", tally.decoded)].into_iter().chain(tally.remarks()).collect();
    tracing::info!("{interface}: {}", counts.join("; "));
}

/// Spools the scanner's scans as they are completed, and on `stop` also those under way.
pub fn record(gateway: &Gateway, scanner: &Mutex<Scanner>, stop: &AtomicBool) {
    // Frames are read a little after the kernel timed them.
    let lag = (gateway.config.period() / 16).min(domain::time::SECOND / 8);
    let (mut waiting, mut stopping) = (Vec::new(), false);
    while !stopping {
        thread::sleep(duration(lag));
        stopping = stop.load(Ordering::Relaxed);
        let mut scanner = scanner.lock().unwrap();
        let now = gateway.moment();
        if stopping {
            scanner.flush()
        } else {
            scanner.advance(now.system - lag)
        }
        let scans: Vec<_> = std::iter::from_fn(|| scanner.next_scan()).collect();
        drop(scanner);
        if scans.is_empty() {
            continue;
        }
        let mut clock = gateway.clock.lock().unwrap();
        waiting.extend(scans.into_iter().map(|Scan { time, values }| {
            let (time, stamp) = clock.stamp(time, now);
            Record { time, stamp, values }
        }));
        let correction = clock.correction();
        drop(clock);
        let mut spool = gateway.spool.lock().unwrap();
        let written = spool.append(&mut waiting).and_then(|()| correction.map_or(Ok(()), |by| spool.date(by)));
        gateway.faults.note("spool", written.map_err(|error| format!("cannot write: {error}")));
        while waiting.first().is_some_and(|oldest| oldest.values.len() * waiting.len() > MAX_WAITING_VALUES) {
            waiting.remove(0);
            spool.skip(1);
        }
        gateway.spooled.send_replace(());
    }
}

/// A scan from a log, whose time is not for this box's clock to correct.
pub fn logged(Scan { time, values }: Scan) -> Record {
    Record { time, stamp: Stamp::Confirmed, values }
}
