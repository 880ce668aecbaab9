//! A site's descriptions over time, so that a report says what held in its month and not what holds today.

use std::{collections::BTreeSet, sync::Arc};

use domain::{
    Measure, Micros,
    site::{DerivedPeriod, LimitPeriod, Point},
    time::DAY,
};
use emissions::{Month, Span};
use jiff::tz::TimeZone;
use runtime::{AppliedSite, Context};
use store::{Db, params};
use tonic::Status;

use super::Logbook;

store::row!(
    struct Applied {
        revision: i64,
        applied: Micros,
    }
);

/// A description, and when it was in force.
pub struct Term {
    pub span: Span,
    pub site: Arc<AppliedSite>,
}

pub struct Past {
    /// When the site was first described. Its data may be older.
    pub created: Micros,
    /// Oldest first.
    terms: Vec<Term>,
    /// Months from before the first description, each with the one that was in force when its data came.
    history: Vec<Term>,
    /// The descriptions that spans were restated under, in the order recorded, each with its point or an empty ID.
    restated: Vec<(String, Term)>,
}

/// Every description that a site has had, oldest first.
pub async fn revisions(context: &Context, site_id: &str) -> Result<Vec<Arc<AppliedSite>>, Status> {
    let sql = "SELECT {columns} FROM site_revisions WHERE site_id = $1 ORDER BY revision";
    context.sites.fetch(sql, params![site_id]).await
}

/// When the first of a site's hours within `span` was stored.
pub async fn first_written(db: &Db, site_id: &str, span: Span) -> store::Result<Option<Micros>> {
    let sql = "SELECT MIN(written) FROM hour_averages WHERE site_id = $1 AND start_time >= $2 AND start_time < $3";
    db.fetch_one(sql, params![site_id, span.start, span.end]).await
}

/// `terms` are all that the site has had.
async fn history(db: &Db, terms: &[Term], span: Span) -> store::Result<Vec<Term>> {
    let mut history = Vec::new();
    let [first, later @ ..] = terms else { return Ok(history) };
    let zone = &first.site.timezone;
    let mut start = span.start;
    while start < span.end.min(first.span.start) {
        let month = Month::of(start, zone).span(zone);
        if later.is_empty() {
            history.push(Term { span: month, site: first.site.clone() });
        } else if let Some(came) = first_written(db, &first.site.id, month).await? {
            let then = later.iter().rfind(|term| term.span.start < came).unwrap_or(first);
            history.push(Term { span: month, site: then.site.clone() });
        }
        start = month.end;
    }
    Ok(history)
}

impl Past {
    /// The revisions that were in force at some time within `span`, or all if it begins before the first.
    pub async fn read(context: &Context, site_id: &str, span: Span, logbook: &Logbook) -> Result<Self, Status> {
        let sql = "SELECT {columns} FROM site_revisions WHERE site_id = $1 ORDER BY revision";
        let revisions: Vec<Applied> = context.db.fetch(sql, params![site_id]).await?;
        let created = revisions.first().map_or(Micros::MAX, |first| first.applied);
        let mut terms = Vec::new();
        for (index, revision) in revisions.iter().enumerate() {
            let end = revisions.get(index + 1).map_or(Micros::MAX, |next| next.applied);
            let in_force = Span { start: revision.applied, end };
            if in_force.overlaps(span) || span.start < created {
                terms.push(Term { span: in_force, site: context.sites.revision(site_id, revision.revision).await? });
            }
        }
        let mut restated = Vec::new();
        for (point_id, corrected, revision) in logbook.restated_descriptions() {
            if corrected.overlaps(span) {
                let site = context.sites.revision(site_id, revision).await?;
                restated.push((point_id.to_owned(), Term { span: corrected, site }));
            }
        }
        let history = if span.start < created { history(&context.db, &terms, span).await? } else { Vec::new() };
        Ok(Self { created, terms, history, restated })
    }

    pub fn terms(&self) -> &[Term] {
        &self.terms
    }

    /// Each description that readings of the span may have been made under, the latest first.
    pub fn descriptions(&self) -> impl Iterator<Item = &Arc<AppliedSite>> {
        let restated = self.restated.iter().map(|(_, term)| term);
        self.terms.iter().chain(restated).rev().map(|term| &term.site)
    }

    /// The last that came into force before `end`. `None` if the site had neither a description nor data by then.
    pub fn last_before(&self, end: Micros) -> Option<&Arc<AppliedSite>> {
        self.history.iter().chain(&self.terms).rfind(|term| term.span.start < end).map(|term| &term.site)
    }

    /// The last of a month, whose own end depends on the zone that was in force.
    pub fn at_end_of(&self, month: Month) -> Option<&Arc<AppliedSite>> {
        let in_utc = month.span(&TimeZone::UTC);
        let near_the_end = self.last_before(in_utc.end - DAY).or(self.last_before(in_utc.end))?;
        self.last_before(month.span(&near_the_end.timezone).end)
    }

    /// As [`Self::last_before`], unless the point's time before `end` was restated under another.
    pub fn applying_to(&self, point_id: &str, end: Micros) -> Option<&Arc<AppliedSite>> {
        let mut restated = self.restated.iter().filter(|(id, _)| id.is_empty() || id == point_id);
        let restated = restated.rfind(|(_, term)| term.span.contains(end - 1));
        restated.map(|(_, term)| &term.site).or(self.last_before(end))
    }

    /// Those on which any of the descriptions gives the point a limit.
    pub fn derived_periods(&self, point_id: &str) -> BTreeSet<DerivedPeriod> {
        self.descriptions().filter_map(|site| site.point(point_id)).flat_map(Point::derived_periods).collect()
    }

    /// The limit on the mean of a period that ends at `end`.
    pub fn limit(&self, point_id: &str, period: impl Into<LimitPeriod>, end: Micros, measure: Measure) -> Option<f64> {
        let point = self.applying_to(point_id, end)?.point(point_id)?;
        Some(point.limit(period)? * point.measure().factor_to(measure))
    }

    pub fn mass_limit(&self, point_id: &str, end: Micros) -> Option<f64> {
        self.applying_to(point_id, end)?.point(point_id)?.mass_limit()
    }

    /// When the site was retired, or had no such point.
    pub fn out_of_service(&self, point_id: &str) -> Vec<Span> {
        let is_out = |term: &&Term| term.site.retired || term.site.point(point_id).is_none();
        self.terms.iter().filter(is_out).map(|term| term.span).collect()
    }
}
