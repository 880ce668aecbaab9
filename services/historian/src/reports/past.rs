//! A site's descriptions over time, so that a report says what held in its month and not what holds today.

use std::sync::Arc;

use domain::Micros;
use emissions::Span;
use runtime::{AppliedSite, Context};
use store::params;
use tonic::Status;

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
}

impl Past {
    /// The revisions that were in force at some time within `span`.
    pub async fn read(context: &Context, site_id: &str, span: Span) -> Result<Self, Status> {
        let sql = "SELECT {columns} FROM site_revisions WHERE site_id = $1 ORDER BY revision";
        let revisions: Vec<Applied> = context.db.fetch(sql, params![site_id]).await?;
        let mut terms = Vec::new();
        for (index, revision) in revisions.iter().enumerate() {
            let end = revisions.get(index + 1).map_or(Micros::MAX, |next| next.applied);
            let in_force = Span { start: revision.applied, end };
            if in_force.overlaps(span) {
                terms.push(Term { span: in_force, site: context.sites.revision(site_id, revision.revision).await? });
            }
        }
        Ok(Self { created: revisions.first().map_or(Micros::MAX, |first| first.applied), terms })
    }

    pub fn terms(&self) -> &[Term] {
        &self.terms
    }

    /// The last that came into force before `end`. `None` if the site had not been described by then.
    pub fn last_before(&self, end: Micros) -> Option<&Arc<AppliedSite>> {
        self.terms.iter().rfind(|term| term.span.start < end).map(|term| &term.site)
    }

    /// When the site was retired, or had no such point.
    pub fn out_of_service(&self, point_id: &str) -> Vec<Span> {
        let is_out = |term: &&Term| term.site.retired || term.site.point(point_id).is_none();
        self.terms.iter().filter(is_out).map(|term| term.span).collect()
    }
}
