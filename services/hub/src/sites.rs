use api::{
    Message,
    request::{at_most, invalid, next_page, page_before, page_size},
    v1::{site_service_server::SiteService, *},
};
use domain::time::now;
use pipeline::{Append, NewEvent, SetAside};
use runtime::{Action, Caller, Context, StoredRevision};
use store::params;
use tonic::{Request, Response, Status};

use crate::moved;

const MOST_DESCRIPTION_BYTES: usize = 256 << 10;

store::row!(
    struct StoredSite {
        site_id: String,
        group_id: String,
        name: String,
        simulated: bool,
        retired: bool,
        revision: i64,
    }
);

store::row!(
    struct Current {
        revision: i64,
        description: String,
        group_id: String,
    }
);

/// What came of applying a description.
struct Applied {
    revision: i64,
    changed: bool,
    notes: Vec<String>,
}

pub struct Sites(pub Context);

impl Sites {
    /// Stores a new revision unless the description is the current one.
    async fn apply(&self, caller: &Caller, site: &domain::Site, description: &str) -> Result<Applied, Status> {
        let mut append = Append::begin(&self.0, &[&site.id]).await?;
        let current = "SELECT {columns} FROM sites JOIN site_revisions USING (site_id, revision) WHERE site_id = $1";
        let current = append.tx.fetch_optional(current, params![&site.id]).await?;
        let (revision, was, old_group): (i64, String, Option<String>) = match current {
            Some(Current { revision, description, group_id }) => (revision, description, Some(group_id)),
            None => Default::default(),
        };
        // Staying in its group, a site needs only to be in scope. Entering or leaving one takes that group.
        let has_moved = old_group.as_ref().is_some_and(|old| *old != site.group);
        let allowed = match old_group {
            Some(old) if old == site.group => caller.scope.covers(site),
            old => old.iter().chain([&site.group]).all(|group| caller.scope.covers_group(group)),
        };
        if !allowed {
            return Err(Status::permission_denied(format!(
                "the token may not put site {:?} in group {:?}",
                site.id, site.group
            )));
        }
        if was == description {
            return Ok(Applied { revision, changed: false, notes: Vec::new() });
        }

        let revision = revision + 1;
        let stored = StoredSite {
            site_id: site.id.clone(),
            group_id: site.group.clone(),
            name: site.name.clone(),
            simulated: site.simulated,
            retired: site.retired,
            revision,
        };
        append.tx.upsert("sites", &["site_id"], vec![stored]).await?;
        let description = description.to_owned();
        let stored = StoredRevision { site_id: site.id.clone(), revision, description, applied: now() };
        append.tx.insert("site_revisions", vec![stored]).await?;
        let notes =
            if has_moved { moved::end_old_access(&mut append.tx, &caller.who, &site.id).await? } else { Vec::new() };
        let mut summary = format!("applied revision {revision} of the site's description");
        if has_moved {
            summary += &format!(", which moves it to group {}", site.group);
        }
        let kind = event::Kind::SiteApplied(SiteApplied { revision });
        append
            .event(NewEvent { who: &caller.who, site_id: &site.id, subject_id: "", effective: None, summary, kind })
            .await?;
        append.commit().await?;
        self.0.catch_up().await?;
        Ok(Applied { revision, changed: true, notes })
    }
}

#[tonic::async_trait]
impl SiteService for Sites {
    async fn apply_site(&self, request: Request<ApplySiteRequest>) -> Result<Response<ApplySiteResponse>, Status> {
        let caller = Caller::of(&request, Action::Administer)?;
        let description = &request.get_ref().description;
        at_most("bytes of description", description.len(), MOST_DESCRIPTION_BYTES)?;
        let site = domain::Site::from_toml(description).map_err(invalid)?;
        if self.0.sites.current(&site.id).await?.is_some_and(|known| caller.scope.covers(&known)) {
            self.0.wait_for_turn_to_change(&site.id).await?;
        }
        let Applied { revision, changed, notes } = self.apply(&caller, &site, description).await?;
        let site = self.0.sites.revision(&site.id, revision).await?.describe();
        Ok(Response::new(ApplySiteResponse { site: Some(site), changed, notes }))
    }

    async fn resume_site(&self, request: Request<ResumeSiteRequest>) -> Result<Response<ResumeSiteResponse>, Status> {
        let (caller, site) = self.0.authorize(&request, Action::Administer, &request.get_ref().site_id).await?;
        let mut append = Append::begin(&self.0, &[&site.id]).await?;
        if !SetAside::allow_discarding(&mut append.tx, &site.id).await? {
            return Err(Status::failed_precondition(format!("site {:?} is not set aside", site.id)));
        }
        let resumed = NewEvent {
            who: &caller.who,
            site_id: &site.id,
            subject_id: "",
            effective: None,
            summary: "allowed the centre to give up records and states of the site that cannot be used".to_owned(),
            kind: event::Kind::SiteResumed(SiteResumed {}),
        };
        let event = append.event(resumed).await?;
        append.commit().await?;
        Ok(Response::new(ResumeSiteResponse { event: Some(event) }))
    }

    async fn get_site(&self, request: Request<GetSiteRequest>) -> Result<Response<GetSiteResponse>, Status> {
        let (_, site) = self.0.authorize(&request, Action::Read, &request.get_ref().site_id).await?;
        Ok(Response::new(GetSiteResponse { site: Some(site.describe()), description: site.description.clone() }))
    }

    async fn list_sites(&self, request: Request<ListSitesRequest>) -> Result<Response<ListSitesResponse>, Status> {
        let (caller, asked) = (Caller::of(&request, Action::Read)?, request.get_ref());
        let size = page_size(asked.page_size);
        let sites = self.0.sites.list(&caller.scope, &asked.group_id, &asked.page_token, size).await?;
        let next_page_token = next_page(&sites, size, |site| site.id.clone());
        Ok(Response::new(ListSitesResponse {
            sites: sites.iter().map(|site| site.describe()).collect(),
            next_page_token,
        }))
    }

    async fn list_events(&self, request: Request<ListEventsRequest>) -> Result<Response<ListEventsResponse>, Status> {
        let asked = request.get_ref();
        let (_, site) = self.0.authorize(&request, Action::Read, &asked.site_id).await?;
        let size = page_size(asked.page_size);
        let sql = "SELECT message FROM events WHERE site_id = $1 AND ($2 = '' OR subject_id = $2) AND event_id < $3
                   ORDER BY event_id DESC LIMIT $4";
        let values = params![&site.id, &asked.subject_id, page_before(&asked.page_token)?, size as i64];
        let mut events = Vec::new();
        for message in self.0.db.fetch::<Vec<u8>>(sql, values).await? {
            events.push(Event::decode(&message[..]).map_err(|_| Status::data_loss("a stored event is damaged"))?);
        }
        let next_page_token = next_page(&events, size, |event| event.event_id);
        Ok(Response::new(ListEventsResponse { events, next_page_token }))
    }
}
