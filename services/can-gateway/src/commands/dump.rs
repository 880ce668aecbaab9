//! The spool as text, for a card that is read away from any centre.

use table::{CsvWriter, Output};

use crate::{config::Config, spool::Archive};

pub fn dump(config: &Config) -> anyhow::Result<()> {
    let archive = Archive::open(&config.spool.folder)?;
    let mut csv = CsvWriter::new(Output::create(None)?, &["epoch", "sequence", "time", "channel", "value"]);
    let mut next = archive.oldest();
    while let Some(from) = next.filter(|from| archive.after(*from) > 0) {
        let batch = archive.read(from, 256 << 10)?;
        let epoch = format!("{:016x}", batch.run.epoch);
        for (scan, sequence) in batch.run.scans.iter().zip(batch.run.first_sequence as i64..) {
            for (channel, value) in batch.run.channels.iter().zip(&scan.values).filter(|(_, value)| !value.is_nan()) {
                csv.verbatim(&epoch)
                    .integer(sequence)
                    .time(api::micros(scan.time))
                    .text(channel)
                    .number(*value)
                    .end_row()?;
            }
        }
        next = Some(batch.end());
    }
    Ok(csv.finish()?)
}
