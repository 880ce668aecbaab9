//! Brings a point's limit alarms into line with its restated averages.

use domain::{
    Micros,
    site::Period,
    time::{DAY, SECOND},
};
use emissions::{
    Basis, Span,
    alarm::{Change, LIMIT_EXCEEDED},
    replay::{Replay, pair},
};
use serde::{Deserialize, Serialize};
use store::Transaction;

use super::{
    Selection,
    point::{At, PointState},
};
use crate::alarms::{Desk, Revisions, StoredAlarm};

/// A restatement comes in pieces, and is judged once none has come for this long.
const QUIET: Micros = 2 * SECOND;
const HOURS_IN_A_WINDOW: i64 = 168;
/// One checkpoint judges about so many averages, and leaves the rest to the next.
const MOST_AVERAGES: usize = 100_000;
/// An alarm that was raised longer than this before the restated time keeps its beginning.
pub(super) const LONGEST_LOOK_BACK: Micros = 7 * DAY;
/// An hour bears on alarms until its day has ended, on any clock.
const BEARS_ON: Micros = 2 * DAY;

/// Restated time whose alarms have yet to follow.
#[derive(Serialize, Deserialize)]
pub struct Unjudged {
    span: Span,
    /// It includes the latest hour, so what has been judged live no longer holds.
    pub reaches_present: bool,
    due: Micros,
}

impl Unjudged {
    pub fn extend(unjudged: &mut Option<Self>, span: Span, reaches_present: bool, now: Micros) {
        let unjudged = unjudged.get_or_insert(Self { span, reaches_present, due: now });
        unjudged.span = unjudged.span.join(span);
        unjudged.reaches_present |= reaches_present;
        unjudged.due = now + QUIET;
    }

    pub fn is_due(&self, now: Micros) -> bool {
        self.reaches_present || now >= self.due
    }
}

pub(super) fn span_of(raised: Micros, cleared: Option<Micros>) -> Span {
    Span { start: raised, end: cleared.unwrap_or(Micros::MAX) }
}

impl PointState {
    /// The point's averages and the desk's changes must have been stored.
    pub async fn rejudge(&mut self, tx: &mut Transaction, at: At<'_>, desk: &mut Desk) -> store::Result<()> {
        let Some(unjudged) = self.unjudged.take() else { return Ok(()) };
        let reason = self.last_restated.as_ref().map(|restated| restated.reason.clone()).unwrap_or_default();
        let mut revisions = Revisions::new(at.site, at.point_id, &reason);
        self.analyser.recheck(tx, at, &mut revisions, desk).await?;
        if self.derived.has_had_limits() {
            self.rejudge_derived(tx, at, unjudged.span, &mut revisions, desk).await?;
            if unjudged.reaches_present {
                self.mark_derived_judged(at);
            }
        }
        if self.has_had_limits {
            self.rejudge_limits(tx, at, unjudged, &mut revisions, desk).await?;
        }
        revisions.finish(tx).await
    }

    async fn rejudge_limits(
        &mut self,
        tx: &mut Transaction,
        at: At<'_>,
        unjudged: Unjudged,
        revisions: &mut Revisions<'_>,
        desk: &mut Desk,
    ) -> store::Result<()> {
        let restated = unjudged.span;
        let mut recorded = revisions.recorded(tx, LIMIT_EXCEEDED, restated.start).await?;
        let first_raised = recorded.first().map_or(Micros::MAX, |alarm| alarm.raised);
        let news = desk.first_news(restated.start, at.now);
        let from = news.min(first_raised).max(restated.start - LONGEST_LOOK_BACK);
        let quiet_from = restated.end.saturating_add(BEARS_ON);
        if from >= quiet_from && !unjudged.reaches_present {
            return Ok(());
        }

        let today = Basis::of_point(at.site, at.point_id);
        let mut replay = Replay::new(at.setting(&self.grid), &today, self.averager.edge());
        let mut rest = replay.hours_for(from);
        let first_judged = rest.start;
        let mut judged = 0;
        // `None` once it has reached the present.
        let stopped_at = loop {
            let select = |period, span| Selection::new(&at.site.id, at.point_id, period, span);
            let hours = Selection { most: HOURS_IN_A_WINDOW, ..select(Period::Hour, rest) }.fetch_in(tx).await?;
            let window = replay.window(rest.start, &hours, (hours.len() as i64) < HOURS_IN_A_WINDOW);
            let minutes = match window.minutes() {
                Some(span) => select(Period::Minute, span).fetch_in(tx).await?,
                None => Vec::new(),
            };
            judged += hours.len() + minutes.len();
            rest.start = window.span.end;
            let is_last = window.is_last;
            replay.judge(window, minutes);
            if is_last {
                replay.reach_present(self.latest);
                break None;
            }
            let was_alarmed = |alarm: &StoredAlarm| span_of(alarm.raised, alarm.cleared).contains(rest.start);
            let is_calm = replay.is_calm() && !recorded.iter().any(was_alarmed);
            if is_calm && rest.start >= quiet_from && !unjudged.reaches_present {
                break Some(rest.start);
            }
            if is_calm && judged >= MOST_AVERAGES {
                let span = Span { start: rest.start, end: restated.end.max(rest.start) };
                self.unjudged = Some(Unjudged { span, ..unjudged });
                break Some(rest.start);
            }
        };

        let mut outcome = replay.finish();
        outcome.found.retain(|alarm| alarm.cleared.is_none_or(|cleared| cleared > restated.start && cleared >= from));
        recorded.retain(|alarm| stopped_at.is_none_or(|end| alarm.raised < end));
        if stopped_at.is_none() {
            self.limits = outcome.watch;
            desk.replace(LIMIT_EXCEEDED, at.point_id, outcome.alarms);
        }
        let scope = Scope { first_judged, changed: Span { end: quiet_from, ..restated } };
        reconcile(tx, at, scope, outcome.found, recorded, revisions, desk).await
    }
}

pub(super) struct Scope {
    pub first_judged: Micros,
    /// Only here can an alarm be new, or have lost its cause.
    pub changed: Span,
}

/// Makes the `recorded` alarms say what has been `found`. Both are oldest first.
pub(super) async fn reconcile(
    tx: &mut Transaction,
    at: At<'_>,
    scope: Scope,
    found: Vec<Change>,
    recorded: Vec<StoredAlarm>,
    revisions: &mut Revisions<'_>,
    desk: &mut Desk,
) -> store::Result<()> {
    let found_spans: Vec<_> = found.iter().map(|alarm| span_of(alarm.raised, alarm.cleared)).collect();
    let recorded_spans: Vec<_> = recorded.iter().map(|alarm| span_of(alarm.raised, alarm.cleared)).collect();
    let mut unpaired: Vec<_> = recorded.into_iter().map(Some).collect();
    let pairs = pair(&found_spans, &recorded_spans).into_iter();
    let partners: Vec<_> = pairs.map(|index| unpaired[index?].take()).collect();

    // Only one alarm of a point can be open, so those that end come first.
    for alarm in unpaired.into_iter().flatten() {
        if alarm.raised <= scope.first_judged {
            // Its beginning has not been judged again, and stands.
            let cleared = Some(scope.changed.start.max(alarm.raised));
            let ended = Change { message: alarm.message.clone(), raised: alarm.raised, cleared, ..Change::default() };
            revisions.revise(tx, alarm, &ended).await?;
        } else if alarm.cleared.is_none() || alarm.raised < scope.changed.end {
            revisions.withdraw(tx, alarm).await?;
        }
    }
    for (mut alarm, partner) in found.into_iter().zip(partners) {
        let may_have_changed = alarm.cleared.is_none() || alarm.raised < scope.changed.end;
        match partner {
            Some(partner) if may_have_changed || partner.cleared.is_none() => {
                if partner.raised <= scope.first_judged {
                    alarm.raised = partner.raised;
                }
                revisions.revise(tx, partner, &alarm).await?;
            }
            None if may_have_changed && !at.site.retired => desk.raise_found(alarm, at.now),
            _ => {}
        }
    }
    Ok(())
}
