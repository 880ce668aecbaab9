use api::{
    Message,
    request::{at_most, invalid, next_page, page_before, page_size},
    v1::{site_service_server::SiteService, *},
};
use domain::time::now;
use pipeline::{Append, NewEvent};
use runtime::{Action, Caller, Context};
use store::params;
use tonic::{Request, Response, Status};

const MOST_DESCRIPTION_BYTES: usize = 256 << 10;

pub struct Sites(pub Context);

impl Sites {
    /// Stores a new revision unless the description is the current one, and gives the revision in force.
    async fn apply(&self, caller: &Caller, site: &domain::Site, description: &str) -> Result<(i64, bool), Status> {
        let mut append = Append::begin(&self.0, &[&site.id]).await?;
        let current = "SELECT revision, description, group_id FROM sites JOIN site_revisions USING (site_id, revision)
                       WHERE site_id = $1";
        let current = append.tx.fetch_optional(current, params![&site.id]).await?;
        let (revision, was, old_group): (i64, String, Option<String>) = match current {
            Some(row) => (row.get(0)?, row.get(1)?, row.get(2)?),
            None => Default::default(),
        };
        // Staying in its group, a site needs only to be in scope. Entering or leaving one takes that group.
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
            return Ok((revision, false));
        }

        let revision = revision + 1;
        let upsert = "INSERT INTO sites VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (site_id) DO UPDATE SET
                      group_id = $2, name = $3, simulated = $4, retired = $5, revision = $6";
        append
            .tx
            .execute(upsert, params![&site.id, &site.group, &site.name, site.simulated, site.retired, revision])
            .await?;
        let keep = "INSERT INTO site_revisions VALUES ($1, $2, $3, $4)";
        append.tx.execute(keep, params![&site.id, revision, description, now()]).await?;
        let summary = format!("applied revision {revision} of the site's description");
        let kind = event::Kind::SiteApplied(SiteApplied { revision });
        append
            .event(NewEvent { who: &caller.holder, site_id: &site.id, subject_id: "", effective: None, summary, kind })
            .await?;
        append.commit().await?;
        self.0.catch_up().await?;
        Ok((revision, true))
    }
}

#[tonic::async_trait]
impl SiteService for Sites {
    async fn apply_site(&self, request: Request<ApplySiteRequest>) -> Result<Response<ApplySiteResponse>, Status> {
        let caller = Caller::of(&request, Action::Administer)?;
        let description = &request.get_ref().description;
        at_most("bytes of description", description.len(), MOST_DESCRIPTION_BYTES)?;
        let site = domain::Site::from_toml(description).map_err(invalid)?;
        let (revision, changed) = self.apply(&caller, &site, description).await?;
        let site = self.0.sites.revision(&site.id, revision).await?.describe();
        Ok(Response::new(ApplySiteResponse { site: Some(site), changed }))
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
        for row in self.0.db.fetch(sql, values).await? {
            events.push(
                Event::decode(&row.get::<Vec<u8>>(0)?[..])
                    .map_err(|_| Status::data_loss("a stored event is damaged"))?,
            );
        }
        let next_page_token = next_page(&events, size, |event| event.event_id);
        Ok(Response::new(ListEventsResponse { events, next_page_token }))
    }
}
