//! `vocfleet import`: reads and checks the whole file first, and only then sends each site's rows, oldest first.

mod channels;
mod findings;
mod fleet;
mod inputs;
mod plan;
mod quality;
mod read;
mod scans;
mod send;
mod shape;
mod spool;
mod summary;
mod targets;
mod units;

use std::{fs, path::PathBuf};

use anyhow::Context;
use domain::{
    Micros,
    time::{DAY, SECOND},
};
use jiff::SignedDuration;
use table::Table;

use super::{
    files::{JsonFlag, TableFlags, progress},
    remote::RemoteFlags,
    usage,
};
use fleet::Fleet;
use plan::Plan;
use read::Contents;
use shape::{Shape, ShapeFlags};
use summary::Summary;

const TIMEZONE_HELP: &str =
    "The zone or offset of times that state none, such as Europe/Rome or -05:00 [default: each site's own]";
const COLUMN_HELP: &str = "Take the file's column or tag COL as the channel NAME; may be repeated";

#[derive(clap::Args)]
#[command(mut_arg("timezone", |flag| flag.help(TIMEZONE_HELP)), mut_arg("column", |flag| flag.help(COLUMN_HELP)))]
pub struct Import {
    /// A table with a column for each channel, or with a tag and a value in each row; - for standard input
    file: PathBuf,
    /// The site's ID. Of a file of several sites, only this one's rows are taken [default: each row's own]
    #[arg(long)]
    site: Option<String>,
    /// The gateway whose scans the rows become [default: the site's only one, or each row's own]
    #[arg(long)]
    gateway: Option<String>,
    #[command(flatten)]
    shape: ShapeFlags,
    /// Round each time to the nearest multiple of this, such as 1s or 1m, so that tags logged together share a scan
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    round: Option<Micros>,
    /// Let each channel keep its last value for this long, and make scans only where a sensor has a new one
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    hold: Option<Micros>,
    /// Check the file and count what would change, but store nothing
    #[arg(long)]
    dry_run: bool,
    /// Go on where the file is in doubt, in the way that the message says, in place of stopping
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    json: JsonFlag,
    #[command(flatten)]
    table: TableFlags,
    #[command(flatten)]
    remote: RemoteFlags,
}

fn duration(text: &str) -> Result<Micros, &'static str> {
    let micros = text.parse::<SignedDuration>().ok().and_then(|duration| duration.as_micros().try_into().ok());
    micros.filter(|micros| (SECOND..=366 * DAY).contains(micros)).ok_or("expected 1s to 8784h, such as 30s, 10m or 24h")
}

impl Import {
    pub fn run(self) -> anyhow::Result<()> {
        let fleet = self.remote.call(async |hub| Fleet::fetch(&hub, self.site.as_deref()).await)?;
        let (contents, plan) = self.prepare(&fleet).context("nothing was stored")?;
        let mut summary = Summary::new(self.dry_run);
        let sent = self.remote.call(async |hub| send::send(&hub, &contents.spool, &plan.imports, &mut summary).await);
        if sent.is_err() && !self.dry_run {
            return sent.context(summary.cut_short());
        }
        sent?;
        if let Some(note) = summary.retention_note() {
            table::tell!("note: {note}");
        }
        self.json.print(&summary, &summary)
    }

    fn prepare(&self, fleet: &Fleet) -> anyhow::Result<(Contents, Plan)> {
        let contents = self.read(fleet)?;
        let plan = self.remote.call(async |hub| Plan::make(&hub, self, fleet, &contents).await)?;
        for note in &plan.findings.notes() {
            table::tell!("note: {note}");
        }
        plan.findings.require_no_problem()?;
        anyhow::ensure!(!plan.imports.is_empty(), "the file has no rows that can be imported");
        Ok((contents, plan))
    }

    fn read(&self, fleet: &Fleet) -> anyhow::Result<Contents> {
        let bar = progress(fs::metadata(&self.file).map_or(0, |file| file.len()), "reading");
        let mut table = Table::open_through(&self.file, &self.table.options(), |bytes| bar.wrap_read(bytes))?;
        let shape = Shape::find(&mut table, &self.shape, fleet)?;
        if self.site.is_none() && shape.site.is_none() {
            return Err(usage("say whose rows these are: pass --site, or name a column of sites with --site-column"));
        }
        read::read(table, shape, fleet, self)
    }
}
