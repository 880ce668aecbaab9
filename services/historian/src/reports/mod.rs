//! Monthly reports: drafted from the stored records, and frozen when issued.

mod bases;
mod derived;
mod figures;
mod gather;
mod listing;
mod logbook;
mod owner;
mod page;
mod past;
mod reissue;
mod rules;
mod settling;

use api::v1;
use domain::{Micros, time::now};
use emissions::{
    Month,
    report::{Figure, differences},
};
use runtime::{Context, audit};
use store::params;
use tonic::Status;

use crate::chain::{Head, ledger};
use bases::{Basis, Cause};
use gather::SiteMonth;
use listing::Listed;
pub use listing::list;
pub use logbook::Logbook;
use owner::Members;
pub use owner::{Owner, reporting_groups};
pub use past::{Past, revisions};

/// Of the stored figures, which the next issue is compared with.
const FIGURES_VERSION: u32 = 1;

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
    /// Why sites of the group are missing from a draft.
    gap: Option<String>,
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
    /// Why hours have been written since that revision, each with its site's ID.
    causes: Vec<(String, Cause)>,
}

impl Report {
    async fn draft(context: &Context, owner: &Owner, month: Month, members: &Members) -> Result<Self, Status> {
        let (mut sites, mut figures) = (Vec::new(), Vec::new());
        for site in &members.sites {
            let gathered = SiteMonth::gather(context, site, month, !owner.is_group()).await?;
            figures.extend(figures::of(&gathered));
            sites.push(gathered);
        }
        Ok(Self { owner: owner.clone(), month, sites, gap: members.gap(), figures, issue: None })
    }

    fn bases(&self, revision: u32) -> Vec<Basis> {
        let basis = |gathered: &SiteMonth| Basis {
            owner: self.owner.key(),
            month: self.month.to_string(),
            site_id: gathered.site.id.clone(),
            revision,
            start_time: gathered.rests_on.start,
            end_time: gathered.rests_on.end,
            sequence: gathered.sequence,
            event_id: gathered.last_event_id,
            outdated: false,
        };
        self.sites.iter().map(basis).collect()
    }

    /// The figures, the page and the CSV, as they are stored.
    fn pack(&self) -> anyhow::Result<[Vec<u8>; 3]> {
        let figures = serde_json::to_vec(&(FIGURES_VERSION, &self.figures))?;
        let pack = |file: Vec<u8>| zstd::encode_all(&file[..], 0);
        Ok([pack(figures)?, pack(self.render(v1::ReportFormat::Html)?)?, pack(self.render(v1::ReportFormat::Csv)?)?])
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
    let members = owner.members(context, month).await?;
    members.require_all()?;
    let ends = members.sites.iter().map(|site| (site.id.as_str(), month.span(&site.timezone).end)).collect();
    pipeline::wait_for_scans(context, crate::averages::STAGE, &ends).await?;
    let last = "SELECT {columns} FROM reports WHERE site_id = $1 AND month = $2 ORDER BY revision DESC LIMIT 1";
    let last: Option<StoredReport> = context.db.fetch_optional(last, params![&key, month.to_string()]).await?;
    let (last, packed) = last.map(|last| (last.listed(), last.figures)).unzip();
    let before = aside(move || packed.as_deref().map(unpack_figures).transpose()).await?;

    let mut report = Report::draft(context, owner, month, &members).await?;
    if let Some(gap) = report.sites.iter().find_map(|site| site.incomplete.as_ref()) {
        return Err(Status::failed_precondition(format!("the report would be incomplete: {gap}")));
    }
    let issued = Listed::all(&context.db, owner).await?;
    let mut checked = bases::read(context, owner, &Listed::last_of_each_month(&issued)).await?;
    bases::check(context, &mut checked).await?;
    let changes = before.as_ref().map(|before| differences(before, &report.figures).len() as u32);
    if let Some(last) = last.as_ref().filter(|_| changes == Some(0)) {
        // Its figures hold for today's records too, so it is superseded no longer.
        let mut tx = context.db.begin().await?;
        ledger::open(&mut tx, &[&key]).await?;
        bases::store(&mut tx, report.bases(last.revision), checked).await?;
        tx.commit().await?;
        let report = Some(last.describe(owner, v1::Superseded::Unspecified));
        return Ok(v1::IssueReportResponse { report, issued: false });
    }
    let mut causes = Vec::new();
    for basis in checked.iter().filter(|basis| basis.outdated && basis.month == month.to_string()) {
        causes.extend(basis.causes(&context.db).await?.into_iter().map(|cause| (basis.site_id.clone(), cause)));
    }
    // Sealed after the figures were read, so the heads vouch for all that went into them.
    let mut heads = Vec::new();
    for site in &members.sites {
        heads.push(ledger::seal(context, &site.id).await?);
    }
    let revision = last.map_or(1, |last| last.revision + 1);
    let fresh = report.bases(revision);
    report.issue = Some(Issue { revision, by: who.to_owned(), time: now(), heads, before, causes });
    let [figures, html, csv] = aside(move || report.pack()).await?;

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
    bases::store(&mut tx, fresh, checked).await?;
    let summary = &format!("issued revision {revision} of the report for {month} of {key}");
    audit::log(&mut tx, audit::Change { who, site_id: &owner.scope.site_id, summary, ..Default::default() }).await?;
    tx.commit().await?;
    Ok(v1::IssueReportResponse { report: Some(listed.describe(owner, v1::Superseded::Unspecified)), issued: true })
}

fn unpack_figures(packed: &[u8]) -> anyhow::Result<Vec<Figure>> {
    let (version, figures): (u32, _) = serde_json::from_slice(&zstd::decode_all(packed)?)?;
    anyhow::ensure!(version == FIGURES_VERSION, "its last issue is from a later release");
    Ok(figures)
}

pub struct File {
    pub name: String,
    /// `None` for a draft.
    pub report: Option<v1::Report>,
    pub content: Vec<u8>,
}

pub async fn download(context: &Context, owner: &Owner, asked: &v1::DownloadReportRequest) -> Result<File, Status> {
    let (month, format, key) = (owner.month(&asked.month)?, asked.format(), owner.key());
    let extension = if format == v1::ReportFormat::Csv { "csv" } else { "html" };
    let name = |version: &str| format!("{}-{month}-{version}.{extension}", key.replace(':', "-"));
    let frozen = format!(
        "SELECT revision, {extension} AS packed FROM reports WHERE site_id = $1 AND month = $2 AND $3 IN (0, revision)
         ORDER BY revision DESC LIMIT 1"
    );
    match context.db.fetch_optional(&frozen, params![&key, month.to_string(), asked.revision]).await? {
        Some(StoredFile { revision, packed }) if !asked.draft => {
            let mut issued = Listed::all(&context.db, owner).await?;
            issued.retain(|report| report.month == month.to_string());
            let issued = listing::describe_all(context, owner, &issued).await?;
            Ok(File {
                name: name(&format!("r{revision}")),
                report: issued.into_iter().find(|report| report.revision == revision),
                content: aside(move || Ok(zstd::decode_all(&packed[..])?)).await?,
            })
        }
        None if !asked.draft && asked.revision > 0 => {
            Err(Status::not_found(format!("the report for {month} has no revision {}", asked.revision)))
        }
        _ => {
            let members = owner.members(context, month).await?;
            let is_settled = settling::wait_briefly(context, &members.sites, month).await?;
            let mut draft = Report::draft(context, owner, month, &members).await?;
            for site in draft.sites.iter_mut().filter(|_| !is_settled) {
                site.incomplete.get_or_insert_with(|| "scans of this month are still being worked through".to_owned());
            }
            Ok(File { name: name("draft"), report: None, content: aside(move || Ok(draft.render(format)?)).await? })
        }
    }
}
