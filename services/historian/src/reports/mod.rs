//! Monthly reports: drafted from the stored records, and frozen when issued.

mod figures;
mod gather;
mod page;
mod past;

use std::sync::Arc;

use api::{request, timestamp, v1};
use domain::{Micros, time::now};
use emissions::{
    Month,
    report::{Figure, differences},
};
use runtime::{AppliedSite, Caller, Context, audit};
use store::params;
use tonic::Status;

use crate::{
    calls::sites_of_group,
    chain::{Head, ledger},
};
use gather::SiteMonth;

const MOST_SITES: usize = 2000;
/// Of the stored figures, which the next issue is compared with.
const FIGURES_VERSION: u32 = 1;

/// The site or group that a report is about.
#[derive(Clone)]
pub struct Owner {
    scope: v1::ReportScope,
    sites: Vec<Arc<AppliedSite>>,
}

impl Owner {
    pub async fn find(context: &Context, caller: &Caller, scope: Option<v1::ReportScope>) -> Result<Self, Status> {
        let scope = scope.unwrap_or_default();
        let sites = match (scope.site_id.as_str(), scope.group_id.as_str()) {
            ("", "") => Vec::new(),
            ("", group) => sites_of_group(context, caller, group, MOST_SITES + 1).await?,
            (site, _) => vec![context.site_for(caller, site).await?],
        };
        if scope.site_id.is_empty() == scope.group_id.is_empty() {
            return Err(request::invalid("name either a site or a group"));
        }
        Ok(Self { scope, sites })
    }

    #[cfg(test)]
    pub fn of_site(site: Arc<AppliedSite>) -> Self {
        Self { scope: v1::ReportScope { site_id: site.id.clone(), group_id: String::new() }, sites: vec![site] }
    }

    fn is_group(&self) -> bool {
        self.scope.site_id.is_empty()
    }

    /// As in the tables.
    fn key(&self) -> String {
        if self.is_group() { ledger::of_group(&self.scope.group_id) } else { self.scope.site_id.clone() }
    }

    fn month(&self, asked: &str) -> Result<Month, Status> {
        let running = |site: &Arc<AppliedSite>| Month::of(now(), &site.timezone);
        let month = if asked.is_empty() {
            running(&self.sites[0]).previous()
        } else {
            asked.parse().map_err(request::invalid)?
        };
        let begun = self.sites.iter().any(|site| month <= running(site));
        if begun { Ok(month) } else { Err(request::invalid(format_args!("{} has not begun", month.name()))) }
    }

    fn describe(&self, row: Listed) -> v1::Report {
        v1::Report {
            scope: Some(self.scope.clone()),
            month: row.month,
            revision: row.revision,
            issued_by: row.issued_by,
            issue_time: timestamp(row.written),
            changes: row.changes,
        }
    }
}

store::row!(
    struct Listed {
        month: String,
        revision: u32,
        issued_by: String,
        written: Micros,
        changes: u32,
    }
);

store::row!(
    struct StoredReport {
        site_id: String,
        report_id: i64,
        written: Micros,
        month: String,
        revision: u32,
        issued_by: String,
        changes: u32,
        figures: Vec<u8>,
        html: Vec<u8>,
        csv: Vec<u8>,
    }
);

store::row!(
    struct StoredFile {
        revision: u32,
        packed: Vec<u8>,
    }
);

impl StoredReport {
    fn listed(&self) -> Listed {
        let Self { revision, written, changes, .. } = *self;
        Listed { month: self.month.clone(), revision, issued_by: self.issued_by.clone(), written, changes }
    }
}

/// All that a report says.
struct Report {
    owner: Owner,
    month: Month,
    sites: Vec<SiteMonth>,
    figures: Vec<Figure>,
    /// None for a draft.
    issue: Option<Issue>,
}

struct Issue {
    revision: u32,
    by: String,
    time: Micros,
    /// One for each site.
    heads: Vec<Head>,
    /// The figures of the revision before, if there is one.
    before: Option<Vec<Figure>>,
}

impl Report {
    async fn draft(context: &Context, owner: &Owner, month: Month) -> Result<Self, Status> {
        if owner.sites.len() > MOST_SITES {
            return Err(request::invalid(format_args!("a group's report can cover at most {MOST_SITES} sites")));
        }
        let (mut sites, mut figures) = (Vec::new(), Vec::new());
        for site in &owner.sites {
            let gathered = SiteMonth::gather(context, site, month, !owner.is_group()).await?;
            figures.extend(figures::of(&gathered));
            sites.push(gathered);
        }
        Ok(Self { owner: owner.clone(), month, sites, figures, issue: None })
    }

    fn render(&self, format: v1::ReportFormat) -> std::io::Result<Vec<u8>> {
        if format == v1::ReportFormat::Csv { figures::csv(self) } else { Ok(page::render(self).into_bytes()) }
    }
}

/// Runs work that takes a large group seconds.
async fn aside<T: Send + 'static>(work: impl FnOnce() -> anyhow::Result<T> + Send + 'static) -> Result<T, Status> {
    let failed = |error| Status::internal(format!("the report cannot be made or read: {error:#}"));
    runtime::aside(move || work().map_err(failed)).await
}

pub async fn issue(
    context: &Context,
    owner: &Owner,
    month: &str,
    who: &str,
) -> Result<v1::IssueReportResponse, Status> {
    let (month, key) = (owner.month(month)?, owner.key());
    let ends = owner.sites.iter().map(|site| (site.id.as_str(), month.span(&site.timezone).end)).collect();
    pipeline::wait_for_scans(context, crate::averages::STAGE, &ends).await?;
    let last = "SELECT {columns} FROM reports WHERE site_id = $1 AND month = $2 ORDER BY revision DESC LIMIT 1";
    let last: Option<StoredReport> = context.db.fetch_optional(last, params![&key, month.to_string()]).await?;
    let (last, packed) = last.map(|last| (owner.describe(last.listed()), last.figures)).unzip();
    let before = aside(move || packed.as_deref().map(unpack_figures).transpose()).await?;

    let mut report = Report::draft(context, owner, month).await?;
    if let Some(gap) = report.sites.iter().find_map(|site| site.incomplete.as_ref()) {
        return Err(Status::failed_precondition(format!("the report would be incomplete: {gap}")));
    }
    let changes = before.as_ref().map(|before| differences(before, &report.figures).len() as u32);
    if changes == Some(0) {
        return Ok(v1::IssueReportResponse { report: last, issued: false });
    }
    // Sealed after the figures were read, so the heads vouch for all that went into them.
    let mut heads = Vec::new();
    for site in &owner.sites {
        heads.push(ledger::seal(context, &site.id).await?);
    }
    let (revision, time) = (last.map_or(1, |last| last.revision + 1), now());
    report.issue = Some(Issue { revision, by: who.to_owned(), time, heads, before });
    let files = aside(move || {
        let figures = serde_json::to_vec(&(FIGURES_VERSION, &report.figures))?;
        let pack = |file: Vec<u8>| zstd::encode_all(&file[..], 0);
        Ok([
            pack(figures)?,
            pack(report.render(v1::ReportFormat::Html)?)?,
            pack(report.render(v1::ReportFormat::Csv)?)?,
        ])
    });
    let [figures, html, csv] = files.await?;

    let mut tx = context.db.begin().await?;
    let mut links = ledger::open(&mut tx, &[&key]).await?;
    let id = ledger::REPORT.next_id(&mut tx, &key).await?;
    let frozen = StoredReport {
        site_id: key.clone(),
        report_id: id,
        written: links.written,
        month: month.to_string(),
        revision,
        issued_by: who.to_owned(),
        changes: changes.unwrap_or(0),
        figures,
        html,
        csv,
    };
    let listed = frozen.listed();
    if tx.insert_new("reports", vec![frozen]).await? == 0 {
        return Err(Status::aborted("somebody else has just issued this report"));
    }
    ledger::REPORT.note(&mut tx, &mut links, &key, id).await?;
    links.finish(&mut tx).await?;
    let summary = &format!("issued revision {revision} of the report for {month} of {key}");
    audit::log(&mut tx, audit::Change { who, site_id: &owner.scope.site_id, summary, ..Default::default() }).await?;
    tx.commit().await?;
    Ok(v1::IssueReportResponse { report: Some(owner.describe(listed)), issued: true })
}

fn unpack_figures(packed: &[u8]) -> anyhow::Result<Vec<Figure>> {
    let (version, figures): (u32, _) = serde_json::from_slice(&zstd::decode_all(packed)?)?;
    anyhow::ensure!(version == FIGURES_VERSION, "its last issue is from a later release");
    Ok(figures)
}

pub async fn list(context: &Context, owner: &Owner) -> store::Result<Vec<v1::Report>> {
    let sql = "SELECT {columns} FROM reports WHERE site_id = $1 ORDER BY month DESC, revision DESC";
    Ok(context.db.fetch(sql, params![owner.key()]).await?.into_iter().map(|row| owner.describe(row)).collect())
}

/// A file's name and content.
pub async fn download(
    context: &Context,
    owner: &Owner,
    asked: &v1::DownloadReportRequest,
) -> Result<(String, Vec<u8>), Status> {
    let (month, format, key) = (owner.month(&asked.month)?, asked.format(), owner.key());
    let extension = if format == v1::ReportFormat::Csv { "csv" } else { "html" };
    let name = |version: &str| format!("{}-{month}-{version}.{extension}", key.replace(':', "-"));
    let frozen = format!(
        "SELECT revision, {extension} AS packed FROM reports WHERE site_id = $1 AND month = $2 AND $3 IN (0, revision)
         ORDER BY revision DESC LIMIT 1"
    );
    match context.db.fetch_optional(&frozen, params![&key, month.to_string(), asked.revision]).await? {
        Some(StoredFile { revision, packed }) if !asked.draft => {
            Ok((name(&format!("r{revision}")), aside(move || Ok(zstd::decode_all(&packed[..])?)).await?))
        }
        None if !asked.draft && asked.revision > 0 => {
            Err(Status::not_found(format!("the report for {month} has no revision {}", asked.revision)))
        }
        _ => {
            let draft = Report::draft(context, owner, month).await?;
            Ok((name("draft"), aside(move || Ok(draft.render(format)?)).await?))
        }
    }
}
