//! Monthly reports: drafted from the stored records, and frozen when issued.

mod figures;
mod gather;
mod page;

use std::sync::Arc;

use api::{request, timestamp, v1};
use domain::{Micros, time::now};
use emissions::{
    Month,
    report::{Figure, differences},
};
use runtime::{AppliedSite, Caller, Context, audit};
use store::{Row, params};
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

    /// From a row of [`LISTED`].
    fn describe(&self, row: &Row) -> store::Result<v1::Report> {
        Ok(v1::Report {
            scope: Some(self.scope.clone()),
            month: row.get(0)?,
            revision: row.get::<i64>(1)? as u32,
            issued_by: row.get(2)?,
            issue_time: timestamp(row.get(3)?),
            changes: row.get::<i64>(4)? as u32,
        })
    }
}

const LISTED: &str = "month, revision, issued_by, written, changes";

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
    let last = format!(
        "SELECT {LISTED}, figures FROM reports WHERE site_id = $1 AND month = $2 ORDER BY revision DESC LIMIT 1"
    );
    let last = context.db.fetch_optional(&last, params![&key, month.to_string()]).await?;
    let packed = last.as_ref().map(|row| row.get::<Vec<u8>>(5)).transpose()?;
    let before = aside(move || packed.as_deref().map(unpack_figures).transpose()).await?;
    let last = last.map(|row| owner.describe(&row)).transpose()?;

    let mut report = Report::draft(context, owner, month).await?;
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
        let files = [figures, report.render(v1::ReportFormat::Html)?, report.render(v1::ReportFormat::Csv)?];
        Ok(files.iter().map(|file| zstd::encode_all(&file[..], 0)).collect::<Result<Vec<_>, _>>()?)
    });
    let files = files.await?;

    let mut tx = context.db.begin().await?;
    let mut links = ledger::open(&mut tx, &[&key]).await?;
    let id = ledger::REPORT.next_id(&mut tx, &key).await?;
    let mut row = params![&key, id, links.written, month.to_string(), revision, who, changes.unwrap_or(0)];
    row.extend(files.into_iter().map(Into::into));
    let freeze = format!(
        "INSERT INTO reports VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) ON CONFLICT DO NOTHING RETURNING {LISTED}"
    );
    let frozen = tx.fetch_optional(&freeze, row).await?;
    let frozen = frozen.ok_or_else(|| Status::aborted("somebody else has just issued this report"))?;
    ledger::REPORT.note(&mut tx, &mut links, &key, id).await?;
    links.finish(&mut tx).await?;
    let summary = &format!("issued revision {revision} of the report for {month} of {key}");
    audit::log(&mut tx, audit::Change { who, site_id: &owner.scope.site_id, summary, ..Default::default() }).await?;
    tx.commit().await?;
    Ok(v1::IssueReportResponse { report: Some(owner.describe(&frozen)?), issued: true })
}

fn unpack_figures(packed: &[u8]) -> anyhow::Result<Vec<Figure>> {
    let (version, figures): (u32, _) = serde_json::from_slice(&zstd::decode_all(packed)?)?;
    anyhow::ensure!(version == FIGURES_VERSION, "its last issue is from a later release");
    Ok(figures)
}

pub async fn list(context: &Context, owner: &Owner) -> store::Result<Vec<v1::Report>> {
    let sql = format!("SELECT {LISTED} FROM reports WHERE site_id = $1 ORDER BY month DESC, revision DESC");
    context.db.fetch(&sql, params![owner.key()]).await?.iter().map(|row| owner.describe(row)).collect()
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
        "SELECT revision, {extension} FROM reports WHERE site_id = $1 AND month = $2 AND $3 IN (0, revision)
         ORDER BY revision DESC LIMIT 1"
    );
    match context.db.fetch_optional(&frozen, params![&key, month.to_string(), asked.revision]).await? {
        Some(row) if !asked.draft => {
            let (revision, packed): (i64, Vec<u8>) = (row.get(0)?, row.get(1)?);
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
