//! The issued reports, and which of them are superseded.

use api::{request, timestamp, v1};
use domain::Micros;
use emissions::Span;
use runtime::Context;
use store::{Db, params};
use tonic::Status;

use super::{Owner, bases};

store::row!(
    pub(super) struct Listed {
        pub month: String,
        pub revision: u32,
        pub issued_by: String,
        pub written: Micros,
        pub changes: u32,
    }
);

impl Listed {
    /// Newest first.
    pub(super) async fn all(db: &Db, owner: &Owner) -> store::Result<Vec<Self>> {
        let sql = "SELECT {columns} FROM reports WHERE site_id = $1 ORDER BY month DESC, revision DESC";
        db.fetch(sql, params![owner.key()]).await
    }

    pub(super) fn last_of_each_month(all: &[Self]) -> Vec<&Self> {
        all.chunk_by(|report, next| report.month == next.month).map(|month| &month[0]).collect()
    }

    pub(super) fn describe(&self, owner: &Owner, superseded: v1::Superseded) -> v1::Report {
        v1::Report {
            scope: Some(owner.scope.clone()),
            month: self.month.clone(),
            revision: self.revision,
            issued_by: self.issued_by.clone(),
            issue_time: timestamp(self.written),
            changes: self.changes,
            superseded: superseded.into(),
        }
    }
}

pub async fn list(context: &Context, owner: &Owner, asked: &v1::ListReportsRequest) -> Result<Vec<v1::Report>, Status> {
    if asked.changed_start_time.is_none() && asked.changed_end_time.is_none() {
        return describe_all(context, owner, &Listed::all(&context.db, owner).await?).await;
    }
    if owner.is_group() {
        return Err(request::invalid("a change is to one site, not to a group"));
    }
    let changed = Span {
        start: request::time("changed_start_time", asked.changed_start_time)?,
        end: request::time("changed_end_time", asked.changed_end_time)?,
    };
    let mut reports = resting_on(context, owner, &owner.scope.site_id, changed).await?;
    for group in owner.groups(context).await? {
        reports.extend(resting_on(context, &group, &owner.scope.site_id, changed).await?);
    }
    Ok(reports)
}

/// `listed` has all revisions of its months, newest first.
pub(super) async fn describe_all(
    context: &Context,
    owner: &Owner,
    listed: &[Listed],
) -> Result<Vec<v1::Report>, Status> {
    let mut bases = bases::read(context, owner, &Listed::last_of_each_month(listed)).await?;
    bases::check(context, &mut bases).await?;
    let outdated = bases::outdated_months(&bases);
    let mut reports: Vec<v1::Report> = Vec::new();
    for report in listed {
        let superseded = if reports.last().is_some_and(|later| later.month == report.month) {
            v1::Superseded::LaterRevision
        } else if outdated.contains(report.month.as_str()) {
            v1::Superseded::NewerRecords
        } else {
            v1::Superseded::Unspecified
        };
        reports.push(report.describe(owner, superseded));
    }
    Ok(reports)
}

async fn resting_on(context: &Context, owner: &Owner, site_id: &str, hours: Span) -> Result<Vec<v1::Report>, Status> {
    let listed = Listed::all(&context.db, owner).await?;
    let last = Listed::last_of_each_month(&listed);
    let mut bases = bases::read(context, owner, &last).await?;
    bases.retain(|basis| basis.site_id == site_id && basis.span().overlaps(hours));
    bases::check(context, &mut bases).await?;
    let describe = |report: &Listed| {
        let basis = bases.iter().find(|basis| basis.month == report.month)?;
        let superseded = if basis.outdated { v1::Superseded::NewerRecords } else { v1::Superseded::Unspecified };
        Some(report.describe(owner, superseded))
    };
    Ok(last.into_iter().filter_map(describe).collect())
}
