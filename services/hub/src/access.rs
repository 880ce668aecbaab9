use anyhow::ensure;
use api::{
    request::{at_most, invalid, next_page, optional_time, page_before, page_size},
    v1::{access_service_server::AccessService, *},
};
use runtime::{
    Action, Caller, Context, SYSTEM, Scope, audit,
    tokens::{self, Grant, Revoke, StoredToken},
};
use store::{Transaction, params};
use tonic::{Request, Response, Status};

pub struct Access(pub Context);

/// Makes `secret` the token of an admin of every site, unless it has been revoked.
pub async fn grant_first_admin(context: &Context, secret: &str) -> anyhow::Result<()> {
    ensure!(secret.len() >= 32, "the admin token must have 32 characters or more");
    let mut tx = context.db.begin().await?;
    let grant = Grant { holder: "admin", role: Role::Admin, scope: &Scope::default(), expires: None, replaces: None };
    tokens::grant(&mut tx, SYSTEM, secret, grant).await?;
    Ok(tx.commit().await?)
}

impl Access {
    async fn is_within(&self, scope: &Scope, own: &Scope) -> Result<bool, Status> {
        if own.is_everything() || scope.is_everything() {
            return Ok(own.is_everything());
        }
        for site_id in &scope.sites {
            if !self.0.sites.current(site_id).await?.is_some_and(|site| own.covers(&site)) {
                return Ok(false);
            }
        }
        Ok(scope.groups.iter().all(|group| own.covers_group(group)))
    }

    async fn issue(
        &self,
        mut tx: Transaction,
        issuer: &Caller,
        grant: Grant<'_>,
    ) -> Result<(Option<Token>, String), Status> {
        let secret = tokens::new_secret();
        let is_new_family = grant.replaces.is_none();
        tokens::grant(&mut tx, &issuer.who, &secret, grant).await?;
        if is_new_family {
            tokens::mark_if_ambiguous(&mut tx, &tokens::id_of(&secret), issuer).await?;
        }
        tx.commit().await?;
        self.0.catch_up().await?;
        Ok((self.0.token(&tokens::id_of(&secret)).await?.map(|token| token.describe()), secret))
    }
}

#[tonic::async_trait]
impl AccessService for Access {
    async fn create_token(
        &self,
        request: Request<CreateTokenRequest>,
    ) -> Result<Response<CreateTokenResponse>, Status> {
        let caller = Caller::of(&request, Action::Administer)?;
        let asked = request.into_inner();
        let (role, holder) = (asked.role(), asked.holder.trim());
        let scope =
            asked.scope.map_or_else(Scope::default, |scope| Scope { groups: scope.group_ids, sites: scope.site_ids });
        at_most("groups and sites in the scope", scope.groups.len() + scope.sites.len(), 1000)?;
        for site_id in &scope.sites {
            self.0.site_for(&caller, site_id).await?;
        }
        if !self.is_within(&scope, &caller.scope).await? {
            return Err(Status::permission_denied("the new token would cover more than the caller's"));
        }
        if let Some(group) = scope.groups.iter().find(|group| !domain::site::is_valid_id(group)) {
            return Err(invalid(format_args!("{group:?} is not a group's ID")));
        }
        if holder.is_empty() || holder.len() > 200 || holder.contains(char::is_control) {
            return Err(invalid("a token needs a holder: one line of up to 200 bytes"));
        }
        if role == Role::Unspecified {
            return Err(invalid("a token needs a role"));
        }
        if role == Role::Gateway && (scope.sites.len(), scope.groups.len()) != (1, 0) {
            return Err(invalid("a gateway's token covers exactly one site"));
        }
        let expires = optional_time("expire_time", asked.expire_time)?.into_iter().chain(caller.expires).min();
        let grant = Grant { holder, role, scope: &scope, expires, replaces: None };
        let (token, secret) = self.issue(self.0.db.begin().await?, &caller, grant).await?;
        Ok(Response::new(CreateTokenResponse { token, secret }))
    }

    async fn rotate_token(
        &self,
        request: Request<RotateTokenRequest>,
    ) -> Result<Response<RotateTokenResponse>, Status> {
        let caller = Caller::of(&request, Action::Read)?;
        let Caller { token_id, holder, role, expires, .. } = &*caller;
        let mut tx = self.0.db.begin().await?;
        // This replica may not have heard of a revocation or a narrower scope yet, and the successor would outlive it.
        let still_valid =
            format!("SELECT {{columns}} FROM tokens WHERE token_id = $1 AND revoked IS NULL {}", tx.for_update());
        let stored: Option<StoredToken> = tx.fetch_optional(&still_valid, params![token_id]).await?;
        let scope = &Caller::from(stored.ok_or_else(|| Status::unauthenticated("the token was revoked"))?).scope;
        tokens::revoke(&mut tx, &caller.who, Revoke::UnusedSuccessorsOf(token_id)).await?;
        let grant = Grant { holder, role: *role, scope, expires: *expires, replaces: Some(&caller) };
        let (token, secret) = self.issue(tx, &caller, grant).await?;
        Ok(Response::new(RotateTokenResponse { token, secret }))
    }

    async fn revoke_token(
        &self,
        request: Request<RevokeTokenRequest>,
    ) -> Result<Response<RevokeTokenResponse>, Status> {
        let caller = Caller::of(&request, Action::Administer)?;
        let token_id = &request.get_ref().token_id;
        let token = match self.0.token(token_id).await? {
            Some(token) if self.is_within(&token.scope, &caller.scope).await? => token,
            None if caller.scope.is_everything() => {
                return Err(Status::not_found(format!("there is no token {token_id:?}")));
            }
            _ => return Err(Status::permission_denied(format!("the token's scope has no token {token_id:?}"))),
        };
        let mut tx = self.0.db.begin().await?;
        // Waits for a rotation in progress, so that its successor is revoked too.
        tx.exists(&format!("SELECT 1 FROM tokens WHERE family = $1 {}", tx.for_update()), params![&token.family])
            .await?;
        tokens::revoke(&mut tx, &caller.who, Revoke::Family(&token.family)).await?;
        tx.commit().await?;
        self.0.catch_up().await?;
        Ok(Response::new(RevokeTokenResponse {}))
    }

    async fn list_tokens(&self, request: Request<ListTokensRequest>) -> Result<Response<ListTokensResponse>, Status> {
        let (caller, asked) = (Caller::of(&request, Action::Administer)?, request.get_ref());
        let size = page_size(asked.page_size);
        let sql = "SELECT {columns} FROM tokens WHERE token_id > $1 ORDER BY token_id LIMIT $2";
        let (mut tokens, mut after) = (Vec::new(), asked.page_token.clone());
        // A page is filled from within the scope, or its page token would be the ID of a stranger's token.
        while tokens.len() < size {
            let rows: Vec<StoredToken> = self.0.db.fetch(sql, params![&after, size.max(1000) as i64]).await?;
            if rows.is_empty() {
                break;
            }
            for row in rows {
                let token = Caller::from(row);
                if self.is_within(&token.scope, &caller.scope).await? {
                    tokens.push(token.describe());
                }
                after = token.token_id;
            }
        }
        tokens.truncate(size);
        let next_page_token = next_page(&tokens, size, |token| token.token_id.clone());
        Ok(Response::new(ListTokensResponse { tokens, next_page_token }))
    }

    async fn get_caller(&self, request: Request<GetCallerRequest>) -> Result<Response<GetCallerResponse>, Status> {
        Ok(Response::new(GetCallerResponse { token: Some(Caller::of(&request, Action::Read)?.describe()) }))
    }

    async fn list_audit(&self, request: Request<ListAuditRequest>) -> Result<Response<ListAuditResponse>, Status> {
        if !Caller::of(&request, Action::Administer)?.scope.is_everything() {
            return Err(Status::permission_denied("the audit log needs a token for every site"));
        }
        let size = page_size(request.get_ref().page_size);
        let sql = "SELECT {columns} FROM audit WHERE entry_id < $1 ORDER BY entry_id DESC LIMIT $2";
        let mut entries = Vec::new();
        for entry in self.0.db.fetch(sql, params![page_before(&request.get_ref().page_token)?, size as i64]).await? {
            let audit::Entry { entry_id, time, who, site_id, token_id, summary } = entry;
            entries.push(AuditEntry { entry_id, time: api::timestamp(time), who, site_id, token_id, summary });
        }
        let next_page_token = next_page(&entries, size, |entry| entry.entry_id);
        Ok(Response::new(ListAuditResponse { entries, next_page_token }))
    }
}
