use std::io::Write;

use api::{
    Connection,
    v1::{historian_service_client::HistorianServiceClient, site_service_client::SiteServiceClient, *},
};
use domain::site::LimitPeriod;

use super::{
    files::OutputFlag,
    remote::{ApiCells, RemoteFlags, each_page, stored_site},
    span::{Span, SpanFlags},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Freeze a month's report and print it; issuing it again lists what changed
    Issue(File),
    /// Print an issued report, or a draft if there is none
    Get {
        #[command(flatten)]
        file: File,
        /// [default: the last]
        #[arg(long, value_name = "N")]
        revision: Option<u32>,
        /// From today's records, even if the month has been issued
        #[arg(long, conflicts_with = "revision")]
        draft: bool,
    },
    /// List the issued reports, newest first, and say which are superseded
    List {
        #[command(flatten)]
        scope: ScopeFlags,
        #[command(flatten)]
        output: OutputFlag,
        #[command(flatten)]
        remote: RemoteFlags,
    },
    /// Print a point's averages
    Averages(Averages),
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct ScopeFlags {
    /// The site's ID
    #[arg(long)]
    site: Option<String>,
    /// All sites of this group
    #[arg(long)]
    group: Option<String>,
}

impl ScopeFlags {
    /// Whether the month has yet to end at the site, or at any site of the group.
    async fn is_running(&self, hub: &Connection, month: &str) -> anyhow::Result<bool> {
        let mut zones = Vec::new();
        if let Some(site_id) = &self.site {
            zones.push(stored_site(hub, site_id).await?.timezone);
        } else {
            let asked = ListSitesRequest {
                group_id: self.group.clone().unwrap_or_default(),
                page_size: u32::MAX,
                ..Default::default()
            };
            let sites = SiteServiceClient::new(hub.clone()).list_sites(asked).await?.into_inner().sites;
            zones.extend(sites.iter().filter_map(|site| table::parse_timezone(&site.timezone).ok()));
        }
        let running_month = |zone| jiff::Timestamp::now().to_zoned_datetime(zone).strftime("%Y-%m").to_string();
        Ok(zones.into_iter().any(|zone| *running_month(zone) <= *month))
    }

    fn scope(&self) -> Option<ReportScope> {
        Some(ReportScope {
            site_id: self.site.clone().unwrap_or_default(),
            group_id: self.group.clone().unwrap_or_default(),
        })
    }
}

#[derive(clap::Args)]
pub struct File {
    #[command(flatten)]
    scope: ScopeFlags,
    /// Such as 2026-03 [default: last month]
    #[arg(long)]
    month: Option<String>,
    /// [default: html for -o FILE.html, otherwise csv]
    #[arg(long, value_parser = ["html", "csv"])]
    format: Option<String>,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    remote: RemoteFlags,
}

impl File {
    fn request(&self) -> DownloadReportRequest {
        let extension = self.output.output.as_ref().and_then(|path| path.extension()?.to_str());
        let format = match self.format.as_deref().or(extension).map(str::to_lowercase).as_deref() {
            Some("html" | "htm") => ReportFormat::Html,
            _ => ReportFormat::Csv,
        };
        let month = self.month.clone().unwrap_or_default();
        DownloadReportRequest { scope: self.scope.scope(), month, format: format.into(), ..Default::default() }
    }
}

async fn download(hub: Connection, request: DownloadReportRequest, mut output: table::Output) -> anyhow::Result<()> {
    let mut pieces = HistorianServiceClient::new(hub).download_report(request).await?.into_inner();
    let mut content = Vec::new();
    while let Some(piece) = pieces.message().await? {
        if let Some(report) = &piece.report {
            tell_if_superseded(report);
        }
        content.extend(piece.content);
    }
    // An issued report never changes, so it may hold a name with control characters. Only a file gets those.
    if output.is_file() {
        output.write_all(&content)?;
    } else {
        output.write_all(domain::text::printable(&String::from_utf8_lossy(&content)).as_bytes())?;
    }
    Ok(output.finish()?)
}

fn tell_if_superseded(report: &Report) {
    let cause = match report.superseded() {
        Superseded::Unspecified => return,
        Superseded::LaterRevision => "a later revision has been issued",
        Superseded::NewerRecords => "the month's records have changed since; issue the month again",
    };
    table::tell!("note: revision {} for {} is superseded: {cause}", report.revision, report.month);
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Issue(file) => file.remote.call(async |hub| {
                let (request, output) = (file.request(), file.output.create()?);
                let asked = IssueReportRequest { scope: request.scope.clone(), month: request.month.clone() };
                let answer = HistorianServiceClient::new(hub.clone()).issue_report(asked).await?.into_inner();
                let Report { month, revision, changes, .. } = answer.report.unwrap_or_default();
                match (answer.issued, revision) {
                    (false, _) => table::tell!("nothing has changed since revision {revision} for {month}"),
                    (true, 1) => table::tell!("issued the report for {month}"),
                    (true, _) => {
                        table::tell!("issued revision {revision} for {month}, in which {changes} figures changed")
                    }
                }
                if file.scope.is_running(&hub, &month).await? {
                    table::tell!("note: the month has not ended; issue it again once it has");
                }
                download(hub, DownloadReportRequest { month, revision, ..request }, output).await
            }),
            Self::Get { file, revision, draft } => file.remote.call(async |hub| {
                let request = DownloadReportRequest { revision: revision.unwrap_or(0), draft, ..file.request() };
                download(hub, request, file.output.create()?).await
            }),
            Self::List { scope, output, remote } => remote.call(async |hub| {
                let asked = ListReportsRequest { scope: scope.scope(), ..Default::default() };
                let listed = HistorianServiceClient::new(hub).list_reports(asked).await?;
                let mut csv =
                    output.csv(&["month", "revision", "issued", "issued_by", "changes", "status", "cause"])?;
                for report in listed.into_inner().reports {
                    csv.text(&report.month).integer(report.revision.into()).timestamp(report.issue_time);
                    csv.text(&report.issued_by).integer(report.changes.into());
                    match report.superseded() {
                        Superseded::Unspecified => csv.text("current").text("").end_row()?,
                        cause => csv.text("superseded").variant(cause).end_row()?,
                    }
                }
                Ok(csv.finish()?)
            }),
            Self::Averages(averages) => {
                let span = averages.span.at(&averages.remote, &averages.site)?;
                averages.remote.call(async |hub| averages.print(hub, span).await)
            }
        }
    }
}

#[derive(clap::Args)]
pub struct Averages {
    /// The site's ID
    #[arg(long)]
    site: String,
    /// Needed where the site has several
    #[arg(long, value_name = "ID")]
    point: Option<String>,
    /// minute, half_hour, hour, day, year, or a rolling mean such as rolling_3h or rolling_30d
    #[arg(long, default_value = "hour")]
    period: LimitPeriod,
    /// ppm, ppb, ppmC, mg/m3, mg/Nm3 or mgC/Nm3 [default: the point's]
    #[arg(long)]
    unit: Option<String>,
    #[command(flatten)]
    span: SpanFlags,
    /// Also the revisions that later ones replaced
    #[arg(long)]
    all_revisions: bool,
    /// As --all-revisions, with why each was made and whether it left the period without readings
    #[arg(long)]
    reasons: bool,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    remote: RemoteFlags,
}

impl Averages {
    async fn print(&self, hub: Connection, span: Span) -> anyhow::Result<()> {
        let wire_name = format!("PERIOD_{}", self.period.to_string().to_uppercase());
        let request = ListAveragesRequest {
            site_id: self.site.clone(),
            point_id: self.point.clone().unwrap_or_default(),
            period: Period::from_str_name(&wire_name).unwrap_or_default().into(),
            limit_period: self.period.to_string(),
            start_time: span.start,
            end_time: span.end,
            unit: self.unit.clone().unwrap_or_default(),
            all_revisions: self.all_revisions || self.reasons,
            page_token: String::new(),
        };
        let headers = "time,end,mean,unit,status,at_least,limit,exceeds,values,uncertain_values,emitted_kg,revision";
        let of_revisions = if self.reasons { &["withdrawn", "reason"][..] } else { &[] };
        let mut csv = self.output.csv(&headers.split(',').chain(of_revisions.iter().copied()).collect::<Vec<_>>())?;
        let (mut historian, or_empty) =
            (HistorianServiceClient::new(hub), |value: Option<f64>| value.unwrap_or(f64::NAN));
        each_page(async |page_token| {
            let page =
                historian.list_averages(ListAveragesRequest { page_token, ..request.clone() }).await?.into_inner();
            for average in page.averages {
                csv.timestamp(average.start_time).timestamp(average.end_time).number(or_empty(average.mean));
                csv.text(&page.unit).variant(average.status()).integer(average.at_least.into());
                csv.number(or_empty(average.limit)).integer(average.exceeds.into()).integer(average.values.into());
                csv.integer(average.uncertain_values.into()).number(or_empty(average.emitted_kg));
                csv.integer(average.revision.into());
                if self.reasons {
                    csv.integer(average.withdrawn.into()).text(&average.reason);
                }
                csv.end_row()?;
            }
            Ok(page.next_page_token)
        })
        .await?;
        Ok(csv.finish()?)
    }
}
