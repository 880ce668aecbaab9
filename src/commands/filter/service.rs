//! The filter commands that talk to a hub.

use api::{
    Connection,
    v1::{filter_service_client::FilterServiceClient, *},
};
use clap::{Args, Subcommand};
use domain::Micros;

use crate::commands::{
    files::OutputFlag,
    remote::{ApiCells, FleetListing, RemoteFlags, each_page, parse_time},
};

#[derive(Subcommand)]
pub enum Command {
    /// List the fleet's filters, soonest due first
    List(FleetListing),
    /// Print a bed's efficiency in this campaign and its forecast: time,efficiency,low,high,kind
    Curve {
        #[command(flatten)]
        output: OutputFlag,
        #[command(flatten)]
        at: BedFlags,
    },
    /// Record a filter change, also after the fact
    Change {
        /// When it was done: RFC 3339, or a date or a date and time in UTC [default: now]
        #[arg(long, value_name = "TIME", value_parser = parse_time)]
        time: Option<Micros>,
        /// How much carbon went in [default: the usual amount]
        #[arg(long, value_name = "KG")]
        carbon_kg: Option<f64>,
        /// Who did the work [default: the token's holder]
        #[arg(long, value_name = "NAME")]
        by: Option<String>,
        #[command(flatten)]
        at: BedFlags,
    },
    /// Record a spot measurement of a bed's efficiency
    Measure {
        /// 100 × (1 − outlet / inlet), during a job
        #[arg(value_name = "PERCENT")]
        efficiency: f64,
        /// When it was measured [default: now]
        #[arg(long, value_name = "TIME", value_parser = parse_time)]
        time: Option<Micros>,
        #[command(flatten)]
        at: BedFlags,
    },
    /// Take back a filter change or a measurement
    Undo {
        /// Its event's ID [default: the filter change that was recorded last]
        #[arg(long, value_name = "ID", value_parser = clap::value_parser!(i64).range(1..))]
        event: Option<i64>,
        /// Why, for the record
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        #[command(flatten)]
        at: BedFlags,
    },
    /// Withdraw the verdict "replace"
    Clear {
        /// Why, for the record
        #[arg(long, value_name = "TEXT")]
        reason: String,
        #[command(flatten)]
        at: BedFlags,
    },
    /// Say that the carbon was not changed, when the outlet looks as if it was
    Deny(BedFlags),
}

#[derive(Args)]
pub struct BedFlags {
    /// The site's ID
    #[arg(long)]
    site: String,
    /// The bed's ID, where the site has several
    #[arg(long)]
    bed: Option<String>,
    #[command(flatten)]
    remote: RemoteFlags,
}

type Client = FilterServiceClient<Connection>;

impl BedFlags {
    fn call<T>(
        self,
        call: impl AsyncFnOnce(Client, String, String) -> Result<tonic::Response<T>, tonic::Status>,
    ) -> anyhow::Result<T> {
        self.remote
            .call(async |hub| Ok(call(Client::new(hub), self.site, self.bed.unwrap_or_default()).await?.into_inner()))
    }
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        let event = match self {
            Self::List(listing) => return list(listing),
            Self::Curve { output, at } => return curve(&output, at),
            Self::Change { time, carbon_kg, by, at } => {
                let (time, changed_by) = (time.and_then(api::timestamp), by.unwrap_or_default());
                let request =
                    |site_id, bed_id| RecordFilterChangeRequest { site_id, bed_id, time, carbon_kg, changed_by };
                at.call(async |mut client, site, bed| client.record_filter_change(request(site, bed)).await)?.event
            }
            Self::Measure { efficiency, time, at } => {
                let (time, efficiency) = (time.and_then(api::timestamp), Some(efficiency));
                let request = |site_id, bed_id| RecordEfficiencyRequest { site_id, bed_id, time, efficiency };
                at.call(async |mut client, site, bed| client.record_efficiency(request(site, bed)).await)?.event
            }
            Self::Undo { event, reason, at } => {
                let (event_id, reason) = (event.unwrap_or(0), reason.unwrap_or_default());
                let request = |site_id, bed_id| UndoFilterEventRequest { site_id, bed_id, event_id, reason };
                at.call(async |mut client, site, bed| client.undo_filter_event(request(site, bed)).await)?.event
            }
            Self::Clear { reason, at } => {
                let request = |site_id, bed_id| ClearVerdictRequest { site_id, bed_id, reason };
                at.call(async |mut client, site, bed| client.clear_verdict(request(site, bed)).await)?.event
            }
            Self::Deny(at) => {
                let request = |site_id, bed_id| DenyFilterChangeRequest { site_id, bed_id };
                at.call(async |mut client, site, bed| client.deny_filter_change(request(site, bed)).await)?.event
            }
        };
        event.into_iter().for_each(|event| table::tell!("event {}: {}", event.event_id, event.summary));
        Ok(())
    }
}

fn list(FleetListing { group: group_id, output, remote }: FleetListing) -> anyhow::Result<()> {
    let headers = "site bed due due_low due_high cause replace order efficiency target time quality reason simulated";
    let mut rows = output.csv(&headers.split(' ').collect::<Vec<_>>())?;
    remote.call(async |hub| {
        let mut client = Client::new(hub);
        each_page(async |page_token| {
            let request = ListFiltersRequest { group_id: group_id.clone(), page_size: 0, page_token };
            let page = client.list_filters(request).await?.into_inner();
            for ListedFilter { site_id, simulated, status, .. } in page.filters {
                let status = status.unwrap_or_default();
                rows.text(&site_id).text(&status.bed_id);
                rows.timestamp(status.due_time).timestamp(status.due_low_time).timestamp(status.due_high_time);
                if status.quality() == Quality::Bad {
                    rows.text("").text("").text("").text("").text("");
                } else {
                    rows.variant(status.due_cause()).integer(status.replace.into()).integer(status.order_carbon.into());
                    rows.number(status.efficiency.unwrap_or(f64::NAN)).number(status.target);
                }
                rows.timestamp(status.time)
                    .variant(status.quality())
                    .text(&status.reason)
                    .integer(simulated.into())
                    .end_row()?;
            }
            Ok(page.next_page_token)
        })
        .await
    })?;
    Ok(rows.finish()?)
}

fn curve(output: &OutputFlag, at: BedFlags) -> anyhow::Result<()> {
    let curve = at.call(async |mut client, site_id, bed_id| {
        client.get_filter_curve(GetFilterCurveRequest { site_id, bed_id }).await
    })?;
    let mut rows = output.csv(&["time", "efficiency", "low", "high", "kind"])?;
    for (kind, points) in
        [("estimate", curve.history), ("measurement", curve.measurements), ("forecast", curve.forecast)]
    {
        for point in points {
            rows.timestamp(point.time)
                .number(point.efficiency)
                .number(point.low)
                .number(point.high)
                .verbatim(kind)
                .end_row()?;
        }
    }
    Ok(rows.finish()?)
}
