//! Who is calling, and what they may do.

use std::{
    sync::{Arc, atomic::AtomicUsize},
    time::Duration,
};

use api::v1::{self, Role};
use domain::{
    Micros, Site,
    time::{SECOND, now},
};
use tonic::{Request, Status};

use crate::{AppliedSite, Context, rate::RateLimit};

/// A change can have a stage work a site's history through again, which its shard's other sites wait for.
const CHANGES_PER_SECOND: u32 = 10;
const LONGEST_WAIT_TO_CHANGE: Micros = 10 * SECOND;

/// The names under which the centre itself acts.
pub const SYSTEM: &str = "vocfleet";
pub const CONTINUAL_LEARNING: &str = "continual learning";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Look, or compute something that changes nothing.
    Read,
    /// Train and activate models, record events, switch modes, acknowledge alarms.
    Operate,
    /// Change sites, tokens and recipients.
    Administer,
    PushScans,
    /// Push plant state and report applied advice.
    ReportPlant,
}

/// The sites that a token covers. With no group and no site, all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    pub groups: Vec<String>,
    pub sites: Vec<String>,
}

impl Scope {
    pub fn is_everything(&self) -> bool {
        self.groups.is_empty() && self.sites.is_empty()
    }

    pub fn covers_group(&self, group: &str) -> bool {
        self.is_everything() || self.groups.iter().any(|own| own == group)
    }

    pub fn covers(&self, site: &Site) -> bool {
        self.covers_group(&site.group) || self.sites.contains(&site.id)
    }
}

/// A token, as the database describes it.
#[derive(Debug)]
pub struct Caller {
    pub token_id: String,
    pub holder: String,
    /// What its acts are recorded under: the holder, with the token's ID where that name alone could mislead.
    pub who: String,
    pub role: Role,
    pub scope: Scope,
    pub created: Micros,
    pub expires: Option<Micros>,
    pub revoked: Option<Micros>,
    pub family: String,
    pub(crate) replaces: Option<String>,
    pub(crate) secret_sha256: String,
    pub(crate) rate: RateLimit,
    /// Of its requests that are under way.
    pub(crate) request_bytes: AtomicUsize,
}

impl Caller {
    /// The caller of a request whose role allows `action`. For calls about one site, see [`Context::authorize`].
    pub fn of<T>(request: &Request<T>, action: Action) -> Result<Arc<Self>, Status> {
        let caller = request.extensions().get::<Arc<Self>>().ok_or_else(|| Status::unauthenticated("no token"))?;
        let needed: &[Role] = match action {
            Action::Read => return Ok(caller.clone()),
            Action::Operate => &[Role::Operator, Role::Admin],
            Action::Administer => &[Role::Admin],
            Action::PushScans => &[Role::Gateway, Role::Admin],
            Action::ReportPlant => &[Role::Scada, Role::Gateway, Role::Admin],
        };
        if needed.contains(&caller.role) {
            return Ok(caller.clone());
        }
        let needed: Vec<_> = needed.iter().map(|role| role_name(*role)).collect();
        let own = role_name(caller.role);
        Err(Status::permission_denied(format!("this needs the role {}; the token has {own}", needed.join(" or "))))
    }

    pub fn describe(&self) -> v1::Token {
        v1::Token {
            token_id: self.token_id.clone(),
            holder: self.holder.clone(),
            role: self.role.into(),
            scope: Some(v1::Scope { group_ids: self.scope.groups.clone(), site_ids: self.scope.sites.clone() }),
            create_time: api::timestamp(self.created),
            expire_time: self.expires.and_then(api::timestamp),
            revoke_time: self.revoked.and_then(api::timestamp),
        }
    }
}

pub fn role_name(role: Role) -> String {
    role.as_str_name().trim_start_matches("ROLE_").to_lowercase()
}

impl Context {
    /// The first line of every call about one site: checks the caller's role, then scope, and finds the site.
    pub fn authorize<'a, T>(
        &'a self,
        request: &Request<T>,
        action: Action,
        site_id: &'a str,
    ) -> impl Future<Output = Result<(Arc<Caller>, Arc<AppliedSite>), Status>> + Send + use<'a, T> {
        let caller = Caller::of(request, action);
        async move {
            let caller = caller?;
            let site = self.site_for(&caller, site_id).await?;
            if matches!(action, Action::Operate | Action::Administer) {
                self.wait_for_turn_to_change(&site.id).await?;
            }
            Ok((caller, site))
        }
    }

    /// Spaces out the calls that change one site.
    pub async fn wait_for_turn_to_change(&self, site_id: &str) -> Result<(), Status> {
        let Some(wait) = self.change_limits.of(site_id).reserve(1, CHANGES_PER_SECOND, now(), LONGEST_WAIT_TO_CHANGE)
        else {
            return Err(Status::resource_exhausted(format!("a site takes {CHANGES_PER_SECOND} changes a second")));
        };
        if wait > 0 {
            tokio::time::sleep(Duration::from_micros(wait as u64)).await;
        }
        Ok(())
    }

    /// A site within the caller's scope. Outside it, a site that exists and one that does not look alike.
    pub async fn site_for(&self, caller: &Caller, site_id: &str) -> Result<Arc<AppliedSite>, Status> {
        let shown: String = site_id.chars().take(80).collect();
        match self.sites.current(site_id).await? {
            Some(site) if caller.scope.covers(&site) => Ok(site),
            None if caller.scope.is_everything() => Err(Status::not_found(format!("there is no site {shown:?}"))),
            _ => Err(Status::permission_denied(format!("the token's scope has no site {shown:?}"))),
        }
    }
}
