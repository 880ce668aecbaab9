//! A reference analyser's visit: from its export to a candidate, and perhaps to the model in force.

use std::ops::Range;

use api::{
    request::{at_most, invalid},
    v1::{HeldOutError, RecalibrateRequest, RecalibrateResponse, ReferenceVisited, event},
};
use domain::{Micros, Site};
use pipeline::Append;
use ranfis::{Alignment, HeldOut, LARGEST_OFFSET, Recalibration, Recording, Rival};
use readings::{Fitted, Timeline, Upkeep};
use runtime::aside;
use store::params;
use table::{Options, Table};
use tokio::sync::OwnedSemaphorePermit;
use tonic::Status;

use crate::{
    MODELS,
    calls::{Call, cannot},
    channels,
};

const FORMAT_VERSION: i64 = 1;
/// Older visits than these say more of the sensors' youth than of their present state.
const EARLIER_VISITS: usize = 7;
/// Every cell of the file is compared with each.
const MOST_MARKERS: usize = 32;
const LONGEST_NAME: usize = 1000;

store::row!(
    struct StoredVisit {
        event_id: i64,
        site_id: String,
        point_id: String,
        first_time: Micros,
        last_time: Micros,
        format_version: i64,
        recording: Vec<u8>,
    }
);

store::row!(
    struct ListedVisit {
        event_id: i64,
        first_time: Micros,
        last_time: Micros,
    }
);

struct EarlierVisit {
    packed: Vec<u8>,
    /// What turns its reference into the point's measure of today.
    factor: f64,
}

fn internal(cause: impl ToString) -> Status {
    Status::internal(cause.to_string())
}

fn options(site: &Site, asked: &RecalibrateRequest) -> Result<Options, Status> {
    at_most("markers of missing values", asked.missing.len() + asked.not_missing.len(), MOST_MARKERS)?;
    let names = [&asked.file_name, &asked.column, &asked.time_column, &asked.timezone, &asked.date_order];
    for text in names.into_iter().chain(&asked.missing) {
        at_most("bytes in a name or marker", text.len(), LONGEST_NAME)?;
    }
    let given = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
    let timezone = given(&asked.timezone).map(|zone| table::parse_timezone(&zone)).transpose().map_err(invalid)?;
    Ok(Options {
        time: given(&asked.time_column),
        timezone: timezone.or(Some(site.timezone.clone())),
        date_order: given(&asked.date_order).map(|order| order.parse()).transpose().map_err(invalid)?,
        missing: asked.missing.clone(),
        not_missing: asked.not_missing.clone(),
        ..Options::default()
    })
}

/// The point's latest visits, less any that a later upload covers again.
async fn earlier_visits(
    call: &Call<'_>,
    timeline: &Timeline,
    this: Range<Micros>,
) -> Result<Vec<EarlierVisit>, Status> {
    let (db, mut taken, mut visits) = (&call.context.db, vec![this], Vec::new());
    let list = "SELECT {columns} FROM calibration_visits
                WHERE site_id = $1 AND point_id = $2 AND format_version = $3 ORDER BY event_id DESC";
    for row in db.fetch::<ListedVisit>(list, params![&call.site.id, &call.point.id, FORMAT_VERSION]).await? {
        let span = row.first_time..row.last_time;
        if visits.len() < EARLIER_VISITS && taken.iter().all(|other| span.end < other.start || other.end < span.start) {
            let one = "SELECT recording FROM calibration_visits WHERE event_id = $1";
            let factor = call.subject().measure_at(timeline, row.event_id).await?.factor_to(call.point.measure());
            let packed = db.fetch_optional(one, params![row.event_id]).await?;
            visits.extend(packed.map(|packed| EarlierVisit { packed, factor }));
            taken.push(span);
        }
    }
    Ok(visits)
}

/// The analyser's values beside the point's scans.
async fn aligned(
    call: &Call<'_>,
    in_force: Option<&Fitted>,
    asked: RecalibrateRequest,
) -> Result<(Recording, Alignment), Status> {
    let (options, offset) = (options(call.site, &asked)?, asked.clock_offset.map(api::duration_micros));
    let series = aside(move || {
        let name = if asked.file_name.is_empty() { "the file" } else { &asked.file_name };
        Table::from_bytes(name, asked.file, &options).and_then(|table| table.series(&asked.column)).map_err(invalid)
    });
    let series = series.await?;
    let Some((first, last)) = series.time.first().zip(series.time.last()) else {
        return Err(invalid("the file has no rows"));
    };
    let shifted = |time: &Micros, by: Micros| time.saturating_add(offset.unwrap_or(0)).saturating_add(by);
    let times = shifted(first, -LARGEST_OFFSET)..shifted(last, LARGEST_OFFSET);

    let layout = channels::layout_of(call.point, in_force.map(|fitted| &fitted.model.layout));
    let (times, values) = channels::stored_scans(call.context, call.site, call.point, &layout, times).await?;
    let is_described = !call.point.arrays.is_empty();
    aside(move || {
        let mut recording = Recording::new(layout, &times, &values, &[]).map_err(cannot)?;
        if !is_described && !times.is_empty() {
            let silent = "none of the scans' channels is a known sensor; describe the point's arrays in the site file";
            recording = recording.without_silent_channels().ok_or_else(|| cannot(silent))?;
        }
        let samples: Vec<_> = series.time.into_iter().zip(series.values).collect();
        let alignment = recording.align(&samples, offset).map_err(cannot)?;
        Ok((recording.around_reference(), alignment))
    })
    .await
}

/// Trains and compares. Gives the outcome and the visit, packed for keeping.
fn learn(
    mut visit: Recording,
    packed_earlier: Vec<EarlierVisit>,
    timeline: &Timeline,
    in_force: Option<Fitted>,
) -> Result<(Recalibration, Vec<u8>), Status> {
    let packed = zstd::encode_all(&*postcard::to_stdvec(&visit).map_err(internal)?, 0).map_err(internal)?;
    let mut earlier = Vec::new();
    for EarlierVisit { packed, factor } in packed_earlier {
        let plain = zstd::decode_all(&*packed).map_err(internal)?;
        let mut recording: Recording = postcard::from_bytes(&plain).map_err(internal)?;
        recording.scale_reference(factor);
        earlier.push(recording);
    }
    // A swap since the visit reaches the new model when it is activated.
    let end = visit.reference_span().end;
    for (time, upkeep) in timeline.lasting_upkeep(end) {
        if let Upkeep::Replaced { channel } = upkeep {
            earlier.iter_mut().chain([&mut visit]).for_each(|recording| recording.forget_before(channel, time));
        }
    }
    let model = in_force.as_ref().map(|fitted| fitted.model.with_layout(fitted.layout.clone()));
    let rival = model.as_ref().zip(in_force);
    let rival = rival.map(|(model, fitted)| Rival { model, state: fitted.start(timeline, end), factor: fitted.factor });
    Ok((ranfis::recalibrate(&visit, &earlier, rival).map_err(cannot)?, packed))
}

pub async fn recalibrate(
    call: &Call<'_>,
    asked: RecalibrateRequest,
    turn: OwnedSemaphorePermit,
) -> Result<RecalibrateResponse, Status> {
    let Call { context, caller, site, point } = *call;
    if point.analyser.is_some() {
        return Err(cannot(format_args!("point {} is measured by an analyser, and needs no model", point.id)));
    }
    let may_activate = !asked.keep_active_model;
    let (timeline, in_force) = call.in_force(Micros::MAX - 1).await?;
    let active_id = in_force.as_ref().map(|fitted| fitted.model_id.clone());
    let (visit, alignment) = aligned(call, in_force.as_ref(), asked).await?;
    let span = visit.reference_span();
    let earlier = earlier_visits(call, &timeline, span.clone()).await?;
    // The turn goes with the work, which runs to its end even if the caller leaves.
    let (mut outcome, packed) = aside(move || (learn(visit, earlier, &timeline, in_force), turn).0).await?;
    outcome.candidate.measure = Some(point.measure());

    let model_id = context.models.store(&caller.who, &site.id, &MODELS, outcome.candidate.to_file().as_bytes()).await?;
    let visited = ReferenceVisited {
        start_time: api::timestamp(span.start),
        end_time: api::timestamp(span.end),
        candidate_model_id: model_id.clone(),
        confirmed_model_id: active_id.filter(|_| outcome.confirms_active).unwrap_or_default(),
    };
    let summary = format!("compared point {} with a reference analyser: {outcome}", point.id);
    let mut append = Append::begin(context, &[&site.id]).await?;
    let event = append.event(call.event(span.end, summary, event::Kind::ReferenceVisited(visited))).await?;
    let stored = StoredVisit {
        event_id: event.event_id,
        site_id: site.id.clone(),
        point_id: point.id.clone(),
        first_time: span.start,
        last_time: span.end,
        format_version: FORMAT_VERSION,
        recording: packed,
    };
    append.tx.insert("calibration_visits", vec![stored]).await?;
    append.commit().await?;

    let activated = may_activate && outcome.verdict.activates();
    if activated {
        pipeline::activate_model(context, &caller.who, site, &MODELS, &model_id, &point.id, Some(span.end)).await?;
    }
    let fate = if activated { "is now in force, from the end of the visit" } else { "was stored, and is not in force" };
    Ok(RecalibrateResponse {
        summary: format!("{alignment}; {outcome}; model {model_id} {fate}"),
        model_id,
        activated,
        candidate: Some(wire_error(outcome.held_out)),
        active: outcome.active_held_out.map(wire_error),
        clock_offset: Some(api::duration(alignment.offset)),
        visits: outcome.visits as u32,
    })
}

fn wire_error(HeldOut { scores, coverage }: HeldOut) -> HeldOutError {
    HeldOutError {
        rows: scores.rows as u64,
        rmse: scores.rmse,
        slope: scores.slope,
        intercept: scores.intercept,
        coverage,
    }
}
