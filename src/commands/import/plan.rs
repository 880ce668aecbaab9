//! What will be sent where, and what stands in the way.

use std::io;

use api::Connection;
use domain::{Micros, time::timestamp};
use table::{names, quoted};

use super::{
    Import,
    channels::{Naming, Stored, meant_by},
    findings::Findings,
    fleet::Fleet,
    inputs::{Inputs, Layouts},
    read::{Contents, LeftOut, Source},
    scans::{Scans, Tally},
    spool::Spool,
    targets,
};
use crate::commands::remote::stored_site;

/// A few rows of a file may be out of step with the rest. More than one in so many show that it is being misread.
const ROWS_PER_ODD_ROW: u64 = 5;
/// A short file says too little for that.
const ODD_ROWS_ALLOWED: u64 = 3;

/// One source of the spool on its way to a gateway.
pub struct GatewayImport {
    pub site_id: String,
    pub gateway_id: String,
    pub source: usize,
    pub rows: u64,
    /// How long a tag keeps its value.
    pub hold: Micros,
    /// Whether an empty cell says nothing, as a missing row of a long table does.
    pub skips_empty_cells: bool,
    /// One for each of the source's channels; `None` for those that are left out.
    pub channels: Vec<Option<Stored>>,
}

#[derive(Default)]
pub struct Plan {
    pub imports: Vec<GatewayImport>,
    pub findings: Findings,
}

impl Plan {
    pub async fn make(hub: &Connection, flags: &Import, fleet: &Fleet, contents: &Contents) -> anyhow::Result<Self> {
        let Contents { shape, sources, .. } = contents;
        let options = &flags.table.options();
        let Self { mut imports, mut findings } = Self::default();
        let mut layouts = Layouts::default();
        let mut taken = Vec::new();
        for (site_id, indices) in targets::by_site(sources, fleet, flags.force, &mut findings) {
            let site = stored_site(hub, &site_id).await?;
            let layouts = layouts.of_site(hub, &site).await?;
            for &index in &indices {
                let source = &sources[index];
                let gateway_id = match targets::gateway(&site, source, flags.gateway.as_deref(), indices.len() == 1) {
                    Ok(Some(gateway_id)) => gateway_id.to_owned(),
                    Ok(None) => {
                        findings.note(None, format!("the rows of gateway {} are left out", quoted(&source.gateway)));
                        continue;
                    }
                    Err(problem) => {
                        findings.problem(None, problem);
                        continue;
                    }
                };
                let inputs = &Inputs::new(&site, &gateway_id, &layouts);
                let ignored = &flags.shape.ignore;
                let naming =
                    Naming { site_id: &site_id, source, inputs, shape, options, ignored, is_forced: flags.force };
                let channels = naming.decide(&mut findings);
                taken.push(source);
                if source.rows > 0 {
                    let import = GatewayImport {
                        site_id: site_id.clone(),
                        gateway_id,
                        source: index,
                        rows: source.rows,
                        hold: flags.hold.unwrap_or(0),
                        skips_empty_cells: flags.hold.is_some() && shape.tag.is_none(),
                        channels,
                    };
                    check_scans(&import, &contents.spool, flags.force || shape.is_export(), &mut findings)?;
                    imports.push(import);
                }
            }
        }
        check_times(&taken, flags.force || shape.is_export(), &mut findings);
        check_names(flags, contents, &mut findings);
        check_quality(flags, contents, &mut findings);
        if contents.has_site_times {
            findings.note(None, "times without an offset are read on their site's own clock; see --timezone");
        }
        Ok(Self { imports, findings })
    }
}

/// Goes through the sorted rows once without sending them.
fn check_scans(import: &GatewayImport, spool: &Spool, is_forced: bool, findings: &mut Findings) -> io::Result<()> {
    let mut scans = Scans::new(spool, import)?;
    while scans.advance()?.is_some() {}
    let Tally { file_rows, scans, conflicts, first_conflict, partial_scans } = scans.tally;
    let site = Some(import.site_id.as_str());
    let are_many = |odd: u64, all: u64| odd > ODD_ROWS_ALLOWED && odd * ROWS_PER_ODD_ROW > all;
    if let Some(first) = first_conflict.map(timestamp) {
        let text = format!("{conflicts} of {file_rows} rows repeat a time with other values, first {first}");
        if are_many(conflicts, file_rows) {
            let advice = "if the file holds several series, see --site-column, --tag-column and --where";
            findings.doubt(site, &format!("{text}; {advice}"), is_forced, "takes the last row of each time");
        } else {
            findings.note(site, format!("{text}; the last row of each time stands"));
        }
    }
    if partial_scans > 0 {
        let text = format!("at {partial_scans} of {scans} times, some tag has a row and a sensor's tag has none");
        if are_many(partial_scans, scans) {
            let advice =
                "join tags that are logged moments apart with --round 1m, or at their own rates with --hold 1h";
            findings.doubt(site, &format!("{text}; {advice}"), is_forced, "stores scans without that sensor");
        } else {
            findings.note(site, format!("{text}; unless it is stored already, it has no value then"));
        }
    }
    Ok(())
}

fn check_quality(flags: &Import, Contents { shape, quality, .. }: &Contents, findings: &mut Findings) {
    let Some(column) = shape.quality.map(|column| quoted(&shape.headers[column])) else {
        if !flags.shape.good.is_empty() {
            findings.problem(None, "--good needs a column of quality; name it with --quality-column");
        }
        return;
    };
    if let Some(codes) = quality.unclear_codes() {
        let advice = format!("name each that marks a good value with --good, or pass --ignore {column}");
        findings.problem(None, format!("the column {column} holds {codes}; {advice}"));
    } else if quality.bad_rows > 0 {
        let rows = quality.bad_rows;
        findings.note(None, format!("the column {column} marks {rows} of the rows as bad; they get no value"));
    }
}

/// Tells of rows that are not in the spool. An impossible date may mean that all the others are misread too.
fn check_times(sources: &[&Source], is_forced: bool, findings: &mut Findings) {
    let describe = |left_out: fn(&Source) -> &LeftOut, what: &str| {
        let rows: u64 = sources.iter().map(|source| left_out(source).rows).sum();
        let first = sources.iter().filter_map(|source| left_out(source).first).min()?;
        let place = format!("line {} ({})", first.line, timestamp(first.time));
        Some(if rows == 1 { format!("{place} is {what}") } else { format!("{place} and {} more are {what}", rows - 1) })
    };
    if let Some(text) = describe(|source| &source.in_the_future, "dated in the future") {
        findings.doubt(None, &format!("{text}; check --timezone and --date-order"), is_forced, "leaves such rows out");
    }
    if let Some(text) = describe(|source| &source.in_1970, "dated in 1970 or before, as by a clock that was not set") {
        findings.doubt(None, &format!("{text}; check --time and --time-unit"), is_forced, "leaves such rows out");
    }
    if let Some(text) = describe(|source| &source.in_either_hour, "in the hour that repeats when summer time ends") {
        let advice = "put them in the order logged, or give their times an offset";
        let text = format!("{text}, and the order of the rows does not tell which pass; {advice}");
        findings.doubt(None, &text, is_forced, "leaves such rows out");
    }
}

/// Refuses flags that name nothing in the file, and tells of columns that were not read.
fn check_names(flags: &Import, Contents { shape, sources, .. }: &Contents, findings: &mut Findings) {
    let aliases = flags.table.options().aliases;
    for name in aliases.iter().map(|(_, column)| column).chain(&flags.shape.ignore) {
        let is_column = !names::matches(&shape.headers, name).is_empty();
        if !is_column && sources.iter().all(|source| meant_by(name, source, shape).is_empty()) {
            let columns = names::listed(&shape.headers);
            findings
                .problem(None, format!("the file has no column or tag {}; its columns are {columns}", quoted(name)));
        }
    }
    if !shape.unread.is_empty() {
        let unread: Vec<_> = shape.unread.iter().map(|&column| shape.headers[column].clone()).collect();
        let columns = names::listed(&unread);
        findings.note(None, format!("these columns are not read: {columns}. --where chooses rows by one of them"));
    }
}
