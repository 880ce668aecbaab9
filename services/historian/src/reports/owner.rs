//! The site or group that a report is about, and the sites that a group had in a month.

use std::sync::Arc;

use api::{request, v1};
use domain::{Micros, time::now};
use emissions::Month;
use runtime::{AppliedSite, Caller, Context, Scope};
use store::params;
use tonic::Status;

use super::past;
use crate::chain::ledger;

const MOST_SITES: usize = 2000;

#[derive(Clone)]
pub struct Owner {
    pub(super) scope: v1::ReportScope,
    /// As they are described today, by ID. A group's include some that were in it earlier.
    sites: Vec<Arc<AppliedSite>>,
    /// The caller's.
    allowed: Scope,
}

/// The sites of one month's report.
#[derive(Default)]
pub struct Members {
    /// Each with its last description in the group, so that the report shows nothing of where it went.
    pub sites: Vec<Arc<AppliedSite>>,
    /// How many of `sites` have left the group and the caller's scope.
    pub beyond_scope: usize,
}

impl Owner {
    pub async fn find(context: &Context, caller: &Caller, scope: Option<v1::ReportScope>) -> Result<Self, Status> {
        let scope = scope.unwrap_or_default();
        let sites = match (scope.site_id.as_str(), scope.group_id.as_str()) {
            ("", "") => Vec::new(),
            ("", group) => sites_ever_in(context, caller, group).await?,
            (site, _) => vec![context.site_for(caller, site).await?],
        };
        if scope.site_id.is_empty() == scope.group_id.is_empty() {
            return Err(request::invalid("name either a site or a group"));
        }
        Ok(Self { scope, sites, allowed: caller.scope.clone() })
    }

    #[cfg(test)]
    pub fn of_site(site: Arc<AppliedSite>) -> Self {
        let scope = v1::ReportScope { site_id: site.id.clone(), group_id: String::new() };
        Self { scope, sites: vec![site], allowed: Scope::default() }
    }

    pub(super) fn is_group(&self) -> bool {
        self.scope.site_id.is_empty()
    }

    /// As in the tables.
    pub(super) fn key(&self) -> String {
        if self.is_group() { ledger::of_group(&self.scope.group_id) } else { self.scope.site_id.clone() }
    }

    /// The groups that a site has been in, as far as the caller covers them. Each holds only this site.
    pub(super) async fn groups(&self, context: &Context) -> Result<Vec<Self>, Status> {
        let mut groups: Vec<Self> = Vec::new();
        for described in past::revisions(context, &self.scope.site_id).await? {
            let group = &described.group;
            if self.allowed.covers_group(group) && !groups.iter().any(|known| known.scope.group_id == *group) {
                let scope = v1::ReportScope { site_id: String::new(), group_id: group.clone() };
                groups.push(Self { scope, ..self.clone() });
            }
        }
        Ok(groups)
    }

    pub(super) fn month(&self, asked: &str) -> Result<Month, Status> {
        let running = |site: &Arc<AppliedSite>| Month::of(now(), &site.timezone);
        let month = if asked.is_empty() {
            running(&self.sites[0]).previous()
        } else {
            asked.parse().map_err(request::invalid)?
        };
        let begun = self.sites.iter().any(|site| month <= running(site));
        if begun { Ok(month) } else { Err(request::invalid(format_args!("{} has not begun", month.name()))) }
    }

    /// Every site of the month, whether or not the caller may see it.
    pub(super) async fn sites_in(&self, context: &Context, month: Month) -> Result<Vec<Arc<AppliedSite>>, Status> {
        if !self.is_group() {
            return Ok(self.sites.clone());
        }
        let mut sites = Vec::new();
        for today in &self.sites {
            sites.extend(as_member(context, today, &self.scope.group_id, month).await?);
        }
        Ok(sites)
    }

    pub(super) async fn members(&self, context: &Context, month: Month) -> Result<Members, Status> {
        let group = &self.scope.group_id;
        let mut sites = self.sites_in(context, month).await?;
        let count = sites.len();
        if count == 0 {
            return Err(Status::not_found(format!("group {group:?} had no site in {}", month.name())));
        }
        if count > MOST_SITES {
            return Err(request::invalid(format_args!("a group's report can cover at most {MOST_SITES} sites")));
        }
        let is_allowed = |id: &str| {
            let today = self.sites.binary_search_by(|today| today.id.as_str().cmp(id));
            today.is_ok_and(|index| self.allowed.covers(&self.sites[index]))
        };
        sites.retain(|site| is_allowed(&site.id));
        let members = Members { beyond_scope: count - sites.len(), sites };
        if members.sites.is_empty() {
            members.require_all()?;
        }
        Ok(members)
    }
}

impl Members {
    /// Why sites are missing, if any are.
    pub fn gap(&self) -> Option<String> {
        let count = self.beyond_scope;
        (count > 0).then(|| format!("the token no longer covers {count} of the month's sites, which left the group"))
    }

    pub fn require_all(&self) -> Result<(), Status> {
        let Some(gap) = self.gap() else { return Ok(()) };
        Err(Status::permission_denied(format!("{gap}; this report needs a token that covers them too")))
    }
}

/// The groups in the caller's scope that have issued reports.
pub async fn reporting_groups(context: &Context, caller: &Caller) -> store::Result<Vec<String>> {
    let prefix = ledger::of_group("");
    let sql = "SELECT DISTINCT site_id FROM reports WHERE site_id LIKE $1 ORDER BY site_id";
    let keys: Vec<String> = context.db.fetch(sql, params![format!("{prefix}%")]).await?;
    let groups = keys.iter().filter_map(|key| key.strip_prefix(&prefix));
    Ok(groups.filter(|group| caller.scope.covers_group(group)).map(str::to_owned).collect())
}

async fn sites_ever_in(context: &Context, caller: &Caller, group: &str) -> Result<Vec<Arc<AppliedSite>>, Status> {
    let (mut sites, missing) = match crate::calls::sites_of_group(context, caller, group, usize::MAX).await {
        Ok(sites) => (sites, None),
        Err(status) if status.code() == tonic::Code::NotFound && domain::site::is_valid_id(group) => {
            (Vec::new(), Some(status))
        }
        Err(status) => return Err(status),
    };
    // A description names its group, unless that is the default. This spares parsing those of all other sites.
    let pattern = if group == domain::site::DEFAULT_GROUP { "%".to_owned() } else { format!("%{group}%") };
    let sql = "SELECT DISTINCT site_id FROM sites JOIN site_revisions USING (site_id)
               WHERE group_id <> $1 AND site_revisions.revision < sites.revision AND description LIKE $2";
    for site_id in context.db.fetch::<String>(sql, params![group, pattern]).await? {
        let mut revisions = past::revisions(context, &site_id).await?;
        if revisions.iter().any(|described| described.group == group) {
            sites.extend(revisions.pop());
        }
    }
    sites.sort_by(|site, other| site.id.cmp(&other.id));
    sites.dedup_by(|site, other| site.id == other.id);
    match missing {
        Some(status) if sites.is_empty() => Err(status),
        _ => Ok(sites),
    }
}

/// A site's last description in `group`, if it was in that group at the end of `month`.
async fn as_member(
    context: &Context,
    today: &Arc<AppliedSite>,
    group: &str,
    month: Month,
) -> Result<Option<Arc<AppliedSite>>, Status> {
    let span = month.span(&today.timezone);
    if today.revision == 1 || today.applied < span.end {
        return Ok((today.group == group).then(|| today.clone()));
    }
    let revisions = past::revisions(context, &today.id).await?;
    let mut decisive = span.end;
    let has_moved = revisions.iter().any(|described| described.group != today.group);
    if has_moved && revisions.first().is_some_and(|first| first.applied >= span.end) {
        // A month from before the site was described belongs to the group that had the site when its data came.
        decisive = past::first_written(&context.db, &today.id, span).await?.unwrap_or(Micros::MAX);
    }
    let then = revisions.iter().rfind(|described| described.applied < decisive).unwrap_or(today);
    if then.group != group {
        return Ok(None);
    }
    Ok(revisions.iter().rfind(|described| described.group == group).cloned())
}
