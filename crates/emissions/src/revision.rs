//! From additions and the stored averages to new revisions.

use std::collections::{BTreeMap, BTreeSet};

use domain::{Measure, Micros, site::Period};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Additions, Average, Basis, Counted, Grid, HourTally, Span, Status, Terms,
    additions::{Cleared, Part},
    basis::factor,
    limits::JudgedHour,
};

/// The first byte of a stored tally. What a release adds goes at the end, where earlier ones pass over it.
pub const TALLY_VERSION: u8 = 1;
/// Zeros are read as the defaults of the fields that an earlier release did not write. This many cover them all.
const PADDING: [u8; 32] = [0; 32];
/// Why a period is revised that no restatement accounts for.
pub const LATE_READINGS: &str = "late readings";

/// One revision of an average.
#[derive(Clone, Debug, PartialEq)]
pub struct Revision {
    pub average: Average,
    pub number: u32,
    /// Why it took the place of the one before.
    pub reason: String,
    /// The period no longer has any readings.
    pub is_withdrawn: bool,
    pub measure: Measure,
    /// The calibration that made the last of its readings.
    pub model_id: String,
    /// Only days have one.
    pub availability: Option<f64>,
    /// What the next revision adds to.
    pub tally: Vec<u8>,
}

impl Revision {
    /// A period's first.
    pub fn new(average: Average, measure: Measure) -> Self {
        Self {
            average,
            number: 1,
            reason: String::new(),
            is_withdrawn: false,
            measure,
            model_id: String::new(),
            availability: None,
            tally: Vec::new(),
        }
    }

    pub fn in_measure(&self, measure: Measure) -> Average {
        self.average.clone().scaled(factor(self.measure, measure))
    }

    /// An hour, for judging. `today` stands in for the terms that an earlier release did not store.
    pub(crate) fn judged(&self, today: &Basis) -> JudgedHour {
        let (terms, mut tally) = self.decode().unwrap_or((today.hour, HourTally::default()));
        if tally.further_terms().is_none() {
            tally.set_further_terms(today.further_in(self.measure));
        }
        let mut hour = JudgedHour::new(self.average.span, &tally, &terms, self.measure);
        hour.measured.average = self.average.clone();
        hour
    }

    fn decode<T: DeserializeOwned>(&self) -> Option<(Terms, T)> {
        postcard::from_bytes(&[self.tally.get(1..)?, &PADDING].concat()).ok()
    }

    fn says_the_same_as(&self, last: &Self) -> bool {
        // A tally of an earlier release lacks the end.
        (&self.average, self.availability, self.measure) == (&last.average, last.availability, last.measure)
            && (self.is_withdrawn, &self.model_id) == (last.is_withdrawn, &last.model_id)
            && self.tally.starts_with(&last.tally)
    }

    fn withdrawal(span: Span, measure: Measure) -> Self {
        let average = Average::of_minute(span, &Default::default(), &Terms::default());
        debug_assert_eq!(average.status, Status::NoData);
        Self { is_withdrawn: true, ..Self::new(average, measure) }
    }
}

fn encode(terms: Terms, tally: impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(&(TALLY_VERSION, terms, tally)).expect("a tally is plain data")
}

/// The last revisions of some periods, withdrawn ones too, by their start.
pub type Stored = BTreeMap<Micros, Revision>;

/// Works out one point's new revisions: first minutes and hours, and then the days of those hours.
pub struct Reviser<'a> {
    additions: Additions,
    grid: &'a Grid,
    /// The latest restatement, whose last hour may go on after a checkpoint.
    latest: Option<(Span, &'a str)>,
    /// Stored tallies that could not be read, and were begun anew.
    pub damaged: usize,
}

impl<'a> Reviser<'a> {
    pub fn new(additions: Additions, grid: &'a Grid, latest: Option<(Span, &'a str)>) -> Self {
        Self { additions, grid, latest, damaged: 0 }
    }

    /// The spans in which minutes or hours may change, oldest first. Their stored revisions are needed.
    pub fn touched(&self, period: Period) -> Vec<Span> {
        let mut spans: Vec<_> = self.additions.cleared.iter().map(|cleared| cleared.span).collect();
        if period == Period::Minute {
            spans.extend(self.additions.minutes.keys());
        } else {
            spans.extend(self.additions.hours.keys());
        }
        spans.sort_unstable();
        spans
    }

    /// The spans whose stored hours are needed, oldest first: the whole of each day that may change. `waiting_day`
    /// has not been stored, and is not worked out until it has ended.
    pub fn hours_needed(&self, waiting_day: Option<Span>) -> Vec<Span> {
        let mut spans: Vec<_> = self.additions.days.iter().copied().collect();
        let mut days = Span::default();
        for span in self.touched(Period::Hour) {
            if waiting_day.is_some_and(|day| day.contains(span.start) && span.end <= day.end) {
                spans.push(span);
            } else if !days.contains(span.start) || days.end < span.end {
                days = self.grid.span(Period::Day, span.start).join(self.grid.span(Period::Day, span.end - 1));
                spans.push(days);
            }
        }
        spans.sort_unstable();
        spans
    }

    /// Brings `stored` minutes or hours up to date, and gives the revisions that are new.
    pub fn revise(&mut self, period: Period, stored: &mut Stored) -> Vec<Revision> {
        if period == Period::Minute {
            let minutes = std::mem::take(&mut self.additions.minutes);
            return self.add(minutes, stored);
        }
        let hours = std::mem::take(&mut self.additions.hours);
        self.add(hours, stored)
    }

    /// The days that have ended, and those that hold one of `times`.
    pub fn days(&self, times: impl IntoIterator<Item = Micros>) -> BTreeSet<Span> {
        let mut days = self.additions.days.clone();
        let mut day = Span::default();
        for time in times {
            if !day.contains(time) {
                day = self.grid.span(Period::Day, time);
                days.insert(day);
            }
        }
        days
    }

    /// A day's new revision, if it has changed. `hours` must hold all of its hours.
    pub fn revise_day(&self, day: Day, hours: &Stored, last: Option<&Revision>) -> Option<Revision> {
        let Day { span, first_hour, is_open, today } = day;
        let last_standing = last.filter(|last| !last.is_withdrawn);
        if is_open && last_standing.is_none() && !self.additions.days.contains(&span) {
            return None;
        }
        let within = hours.range(span.start..span.end).map(|(_, hour)| hour);
        let hours: Vec<_> = within.filter(|hour| !hour.is_withdrawn).collect();
        let Some((first, latest)) = hours.first().zip(hours.last()) else {
            return self.succeed(Revision::withdrawal(span, last?.measure), last);
        };
        let (terms, measure) = day_terms(first, last_standing, today);
        let averages: Vec<_> = hours.iter().map(|hour| hour.in_measure(measure)).collect();
        let counted = self.grid.count(&averages, span.after(first_hour));
        let revision = Revision {
            model_id: latest.model_id.clone(),
            availability: counted.availability(),
            tally: encode(terms, ()),
            ..Revision::new(Average::of_hours(span, &averages, &counted, &terms), measure)
        };
        self.succeed(revision, last)
    }

    fn add<T: Counted>(&mut self, parts: BTreeMap<Span, Part<T>>, stored: &mut Stored) -> Vec<Revision> {
        let mut drafts = BTreeMap::new();
        for (span, mut part) in parts {
            let last = stored.get(&span.start).filter(|last| !last.is_withdrawn && self.cleared(span).is_none());
            match last.map(|last| (last, last.decode())) {
                Some((last, Some((terms, tally)))) => {
                    let mut earlier = Part { terms, measure: last.measure, model_id: String::new(), tally };
                    earlier.merge(part);
                    part = earlier;
                }
                Some((_, None)) => self.damaged += 1,
                None => {}
            }
            let first = Revision::new(part.tally.average(span, &part.terms), part.measure);
            let tally = encode(part.terms, part.tally);
            drafts.insert(span.start, Revision { model_id: part.model_id, tally, ..first });
        }
        for Cleared { span, .. } in &self.additions.cleared {
            for (start, last) in stored.range(span.start..span.end) {
                drafts.entry(*start).or_insert_with(|| Revision::withdrawal(last.average.span, last.measure));
            }
        }
        let mut revisions = Vec::new();
        for (start, draft) in drafts {
            if let Some(revision) = self.succeed(draft, stored.get(&start)) {
                stored.insert(start, revision.clone());
                revisions.push(revision);
            }
        }
        revisions
    }

    /// Numbers a draft that differs from the last revision, and gives it its reason.
    fn succeed(&self, draft: Revision, last: Option<&Revision>) -> Option<Revision> {
        let Some(last) = last else { return Some(draft) };
        if draft.says_the_same_as(last) {
            return None;
        }
        let span = draft.average.span;
        let cleared = &self.additions.cleared;
        // A day also changes when a restatement of another moves the point's first hour.
        let cause = cleared.iter().rfind(|cleared| cleared.span.overlaps(span));
        let cause = cause.or(cleared.last().filter(|_| draft.availability != last.availability));
        let continued = self.latest.filter(|latest| latest.0.overlaps(span)).map(|latest| latest.1);
        let reason = cause.map(|cleared| cleared.reason.as_str()).or(continued).unwrap_or(LATE_READINGS);
        Some(Revision { number: last.number + 1, reason: reason.to_owned(), ..draft })
    }

    fn cleared(&self, period: Span) -> Option<&Cleared> {
        self.additions.cleared.iter().find(|cleared| cleared.span.contains(period.start))
    }
}

/// A day to work out.
#[derive(Clone, Copy)]
pub struct Day<'a> {
    pub span: Span,
    /// The start of the point's first hour. Time before it is no downtime.
    pub first_hour: Micros,
    /// It is that of the latest reading, and so waits for its end unless it is stored already.
    pub is_open: bool,
    pub today: &'a Basis,
}

/// Those of the day's first hour or, where an earlier release stored that, those that the day has had.
fn day_terms(first_hour: &Revision, last: Option<&Revision>, today: &Basis) -> (Terms, Measure) {
    let measure = first_hour.measure;
    let (terms, tally) = first_hour.decode().unwrap_or((today.hour, HourTally::default()));
    if let Some(further) = tally.further_terms() {
        return (Terms { limit: further.day_limit, ..terms }, measure);
    }
    match last.and_then(|last| Some((last.decode::<()>()?.0, last.measure))) {
        Some(kept) => kept,
        None => (Terms { limit: today.further_in(measure).day_limit, ..terms }, measure),
    }
}
