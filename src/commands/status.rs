use api::v1::{live_service_client::LiveServiceClient, *};
use table::CsvWriter;

use super::remote::{ApiCells, FleetListing, each_page, snake_case};

pub fn run(FleetListing { group, output, remote }: FleetListing) -> anyhow::Result<()> {
    remote.call(async |hub| {
        let headers = ["site", "kind", "subject", "time", "value", "unit", "state", "reason", "simulated"];
        let mut csv = output.csv(&headers)?;
        let mut live = LiveServiceClient::new(hub).max_decoding_message_size(api::MAX_FILE_MESSAGE_BYTES);
        each_page(async |page_token| {
            let asked = ListSiteStatusRequest { group_id: group.clone(), page_size: 0, page_token };
            let page = live.list_site_status(asked).await?.into_inner();
            page.sites.into_iter().try_for_each(|status| write(&mut csv, status))?;
            Ok(page.next_page_token)
        })
        .await?;
        Ok(csv.finish()?)
    })
}

/// A row for each gateway, point, bed and plant, also for those not yet heard from.
fn write(csv: &mut CsvWriter, status: SiteStatus) -> std::io::Result<()> {
    let site = status.site.unwrap_or_default();
    let mut rows = Vec::new();
    for id in &site.gateway_ids {
        let latest = status.gateways.iter().find(|gateway| gateway.gateway_id == *id).map(|gateway| {
            let state = if gateway.problems.is_empty() { "ok" } else { "problem" }.to_owned();
            (
                gateway.arrival_time,
                Some(gateway.backlog_scans as f64),
                "scans waiting",
                state,
                gateway.problems.join("; "),
            )
        });
        rows.push(("gateway", id, latest));
    }
    for id in &site.point_ids {
        let latest = status.readings.iter().find(|reading| reading.point_id == *id).map(|reading| {
            (reading.time, reading.value, reading.unit.as_str(), snake_case(reading.quality()), reading.reason.clone())
        });
        rows.push(("point", id, latest));
    }
    for id in &site.bed_ids {
        let latest = status.filters.iter().find(|filter| filter.bed_id == *id).map(|filter| {
            let state = match (filter.quality(), filter.replace) {
                (_, true) => "replace",
                (Quality::Bad, false) => "unknown",
                (_, false) => "keep",
            };
            (filter.time, Some(filter.remaining_hours), "hours left", state.to_owned(), filter.reason.clone())
        });
        rows.push(("bed", id, latest));
    }
    for id in &site.plant_ids {
        let latest = status.advice.iter().find(|advice| advice.plant_id == *id).map(|advice| {
            let expired = advice.has_expired(domain::time::now());
            let state = if expired { "expired".to_owned() } else { snake_case(advice.verdict()) };
            (advice.time, None, "", state, advice.reason.clone())
        });
        rows.push(("plant", id, latest));
    }
    for (kind, id, latest) in rows {
        let (time, value, unit, state, reason) =
            latest.unwrap_or((None, None, "", "unknown".to_owned(), String::new()));
        let state = if status.stale_ids.contains(id) { format!("{state} (stale)") } else { state };
        csv.text(&site.site_id).text(kind).text(id).timestamp(time).number(value.unwrap_or(f64::NAN)).text(unit);
        csv.text(&state).text(&reason).integer(site.simulated.into()).end_row()?;
    }
    Ok(())
}
