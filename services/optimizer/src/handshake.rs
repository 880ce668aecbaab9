//! Accepting, claiming and reporting advice: each happens at most once, and never to advice that has lapsed.

use std::fmt;

use api::{
    request::{at_most, finite, invalid},
    v1::{self, ControlPath, PlantMode, Role, event},
};
use domain::{Micros, time::now};
use pipeline::{Append, Cursor, Entry, NewEvent, SetAside, history};
use runtime::{Caller, Context};
use store::{Transaction, params};
use tonic::Status;

use crate::{
    restore,
    stage::{self, Advising},
    switches,
};

/// Where in the journal the advice was made, which is where to find it again. The time sets it apart from what stood
/// there before a backup was restored.
pub struct AdviceId {
    cursor: Cursor,
    plant: usize,
    time: Micros,
}

impl AdviceId {
    pub fn new(entry: &Entry, plant: usize, time: Micros) -> Self {
        Self { cursor: entry.cursor(), plant, time }
    }
}

impl fmt::Display for AdviceId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}-{}-{}-{:x}", self.cursor.position, self.cursor.index, self.plant, self.time)
    }
}

struct Found {
    advice: v1::Advice,
    /// The plant's newest stored advice, which may be the same.
    latest: v1::Advice,
}

impl Found {
    async fn by_id(context: &Context, site_id: &str, advice_id: &str) -> Result<Self, Status> {
        let unknown = || Status::not_found(format!("site {site_id:?} has no advice {advice_id:.80}"));
        let position: i64 = advice_id.split('-').next().and_then(|digits| digits.parse().ok()).ok_or_else(unknown)?;
        let after = Cursor { position: position - 1, index: u32::MAX };
        // Mere advice is published up to a second before it is stored.
        for _ in 0..8 {
            let page = history::page::<v1::Advice>(context, &history::Query { after, ..history::Query::site(site_id) })
                .await?;
            let mut later = page.records.iter().map(|(_, advice)| advice);
            if let Some(advice) = later.find(|advice| advice.advice_id == advice_id) {
                let latest = later.rfind(|later| later.plant_id == advice.plant_id).unwrap_or(advice);
                return Ok(Self { advice: advice.clone(), latest: latest.clone() });
            }
            if page.records.last().is_some_and(|(cursor, _)| cursor.position > position) {
                break;
            }
            tokio::time::sleep(std::time::Duration::from_millis(250)).await;
        }
        Err(unknown())
    }

    fn has_expired(&self) -> bool {
        self.advice.has_expired(now())
    }

    /// Fails unless the advice is alive and changes a setpoint.
    fn require_a_move(&self) -> Result<(), Status> {
        let v1::Advice { setpoints, assumed_state, .. } = &self.advice;
        refuse_if(self.has_expired(), "the advice has expired")?;
        let stays = setpoints.iter().all(|(name, value)| assumed_state.get(name) == Some(value));
        refuse_if(stays, "the advice changes no setpoint")
    }
}

fn refuse_if(wrong: bool, cause: &str) -> Result<(), Status> {
    if wrong { Err(Status::failed_precondition(cause)) } else { Ok(()) }
}

/// Takes a step, and says whether this was the first time.
async fn step(
    tx: &mut Transaction,
    caller: &Caller,
    site_id: &str,
    advice_id: &str,
    step: &str,
) -> store::Result<bool> {
    let take = "INSERT INTO advice_steps (site_id, advice_id, step, who, time) VALUES ($1, $2, $3, $4, $5)
                ON CONFLICT DO NOTHING";
    Ok(tx.execute(take, params![site_id, advice_id, step, &caller.who, now()]).await? == 1)
}

fn once(first: bool, step: &str) -> Result<(), Status> {
    if first { Ok(()) } else { Err(Status::already_exists(format!("the advice was {step} before"))) }
}

pub async fn accept(context: &Context, caller: &Caller, asked: &v1::AcceptAdviceRequest) -> Result<(), Status> {
    let v1::AcceptAdviceRequest { site_id, advice_id, path } = asked;
    let found = Found::by_id(context, site_id, advice_id).await?;
    let mut append = Append::begin(context, &[site_id]).await?;
    once(step(&mut append.tx, caller, site_id, advice_id, "accepted").await?, "accepted")?;
    found.require_a_move()?;
    refuse_if(found.latest.mode() != PlantMode::Advise, "the plant is not in advise mode")?;
    let v1::Advice { plant_id, setpoints, .. } = found.advice;
    let summary = format!("accepted advice {advice_id} for plant {plant_id}");
    let kind = event::Kind::AdviceAccepted(v1::AdviceAccepted { advice_id: advice_id.clone(), path: *path, setpoints });
    append.event(NewEvent { who: &caller.who, site_id, subject_id: &plant_id, effective: None, summary, kind }).await?;
    Ok(append.commit().await?)
}

pub async fn claim(context: &Context, caller: &Caller, asked: &v1::ClaimAdviceRequest) -> Result<v1::Advice, Status> {
    let v1::ClaimAdviceRequest { site_id, advice_id } = asked;
    let found = Found::by_id(context, site_id, advice_id).await?;
    restore::require_made_since(context, &found.advice).await?;
    // Nobody would watch the move, or withdraw it.
    if let Some(aside) = SetAside::by_any(&context.db, &[stage::NAME], site_id).await? {
        return Err(Status::failed_precondition(aside.to_string()));
    }
    let plant_id = &found.advice.plant_id;
    let plants = pipeline::checkpointed_state::<Advising>(context, stage::NAME, site_id).await?;
    let applied_event = plants.get(plant_id).map_or(0, |plant| plant.event_id);
    let mut tx = context.db.begin().await?;
    once(step(&mut tx, caller, site_id, advice_id, "claimed").await?, "claimed or reported")?;
    found.require_a_move()?;
    refuse_if(found.latest.advice_id != *advice_id, "newer advice has replaced it")?;
    let is_switched = switches::is_waiting(&mut tx, site_id, plant_id, applied_event).await?;
    refuse_if(is_switched, "the plant's mode has just been switched")?;
    match (found.advice.apply_through(), caller.role) {
        (ControlPath::Unspecified, _) => refuse_if(true, "it is only advice: the plant is not in closed loop")?,
        (ControlPath::Gateway, role) => refuse_if(role == Role::Scada, "the gateway is to apply it")?,
        (ControlPath::Scada, role) => refuse_if(role == Role::Gateway, "SCADA is to apply it")?,
    }
    tx.commit().await?;
    Ok(found.advice)
}

pub async fn report(context: &Context, caller: &Caller, asked: v1::ReportAdviceRequest) -> Result<(), Status> {
    let v1::ReportAdviceRequest { site_id, advice_id, applied, read_back, reason } = asked;
    let site_id = &site_id;
    at_most("bytes of reason", reason.len(), 1000)?;
    let found = Found::by_id(context, site_id, &advice_id).await?;
    for (name, value) in &read_back {
        if !found.advice.setpoints.contains_key(name) {
            return Err(invalid(format_args!("the advice has no setpoint {name:.80}")));
        }
        finite(name, *value)?;
    }
    let mut append = Append::begin(context, &[site_id]).await?;
    once(step(&mut append.tx, caller, site_id, &advice_id, "reported").await?, "reported")?;
    let unclaimed = step(&mut append.tx, caller, site_id, &advice_id, "claimed").await?;
    refuse_if(applied && unclaimed && found.has_expired(), "the advice has expired, and must not be applied")?;
    let subject_id = &found.advice.plant_id;
    let summary = match applied {
        true => format!("applied advice {advice_id} to plant {subject_id}"),
        false => format!("refused advice {advice_id} for plant {subject_id}: {reason}"),
    };
    let kind = event::Kind::AdviceReported(v1::AdviceReported { advice_id, applied, read_back, reason });
    append.event(NewEvent { who: &caller.who, site_id, subject_id, effective: None, summary, kind }).await?;
    Ok(append.commit().await?)
}
