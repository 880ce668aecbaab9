//! Tokens in the database. Only a secret's hash is stored, and its ID is the start of that hash.

use std::sync::Arc;

use api::v1::Role;
use domain::{Micros, time::now};
use store::{Transaction, params};
use tonic::Status;

use crate::{CONTINUAL_LEARNING, Caller, Context, SYSTEM, Scope, access::role_name, audit};

store::row!(
    /// A row of `tokens`.
    pub struct StoredToken {
        pub token_id: String,
        pub secret_sha256: String,
        pub holder: String,
        pub role: String,
        pub group_ids: String,
        pub site_ids: String,
        pub created: Micros,
        pub expires: Option<Micros>,
        pub revoked: Option<Micros>,
        pub family: String,
        pub replaces: Option<String>,
    }
);

store::row!(
    struct Ambiguity {
        is_ambiguous: bool,
    }
);

pub struct Grant<'a> {
    pub holder: &'a str,
    pub role: Role,
    pub scope: &'a Scope,
    pub expires: Option<Micros>,
    /// The token that this one takes over from when it is first used.
    pub replaces: Option<&'a Caller>,
}

/// A token's ID is the beginning of its secret's hash.
const ID_DIGITS: usize = 16;

pub fn new_secret() -> String {
    format!("vf_{}", hex::encode(rand::random::<[u8; 32]>()))
}

pub fn id_of(secret: &str) -> String {
    modelfile::sha256(secret.as_bytes())[..ID_DIGITS].to_owned()
}

/// Stores a token for `secret`, unless there is one, revoked or not.
pub async fn grant(tx: &mut Transaction, who: &str, secret: &str, grant: Grant<'_>) -> store::Result<()> {
    let token_id = id_of(secret);
    let token = StoredToken {
        token_id: token_id.clone(),
        secret_sha256: modelfile::sha256(secret.as_bytes()),
        holder: grant.holder.to_owned(),
        role: grant.role.as_str_name().to_owned(),
        group_ids: grant.scope.groups.join(" "),
        site_ids: grant.scope.sites.join(" "),
        created: now(),
        expires: grant.expires,
        revoked: None,
        family: grant.replaces.map_or(&token_id, |old| &old.family).clone(),
        replaces: grant.replaces.map(|old| old.token_id.clone()),
    };
    if tx.insert_new("tokens", vec![token]).await? == 1 {
        let summary = format!("gave {} a token with the role {}", grant.holder, role_name(grant.role));
        audit::log(tx, audit::Change { who, token_id: &token_id, summary: &summary, ..Default::default() }).await?;
    }
    Ok(())
}

/// Has the acts of a new token carry its ID, if its holder's name could pass for somebody else's. Only an admin of
/// every site is trusted with names.
pub async fn mark_if_ambiguous(tx: &mut Transaction, token_id: &str, issuer: &Caller) -> store::Result<()> {
    let mark = "INSERT INTO ambiguous_tokens (family) SELECT family FROM tokens AS fresh WHERE token_id = $1
                AND ($2 OR lower(holder) IN ($3, $4) OR lower(holder) LIKE '%(token %' OR EXISTS (
                    SELECT 1 FROM tokens WHERE lower(holder) = lower(fresh.holder)
                    AND (role <> fresh.role OR group_ids <> fresh.group_ids OR site_ids <> fresh.site_ids)
                )) ON CONFLICT DO NOTHING";
    tx.execute(mark, params![token_id, !issuer.scope.is_everything(), SYSTEM, CONTINUAL_LEARNING]).await.map(drop)
}

/// The tokens that named a site.
#[derive(Default)]
pub struct Withdrawal {
    pub ended: Vec<Caller>,
    pub gateways: Vec<Caller>,
}

/// Takes a site out of each token that names it, but for its gateways'. A token that is left with nothing is revoked.
pub async fn withdraw_site(tx: &mut Transaction, who: &str, site_id: &str) -> store::Result<Withdrawal> {
    let sql = format!(
        "SELECT {{columns}} FROM tokens WHERE site_ids LIKE $1 AND revoked IS NULL ORDER BY token_id {}",
        tx.for_update()
    );
    let mut withdrawal = Withdrawal::default();
    for token in tx.fetch::<StoredToken>(&sql, params![format!("%{site_id}%")]).await? {
        let mut token = Caller::from(token);
        if !token.scope.sites.iter().any(|own| own == site_id) {
            continue;
        }
        if token.role == Role::Gateway {
            withdrawal.gateways.push(token);
            continue;
        }
        token.scope.sites.retain(|own| own != site_id);
        let token_id = &token.token_id;
        // An empty scope would stand for every site.
        if token.scope.is_everything() {
            revoke(tx, who, Revoke::WithItsSite(token_id)).await?;
        } else {
            let narrow = "UPDATE tokens SET site_ids = $1 WHERE token_id = $2";
            tx.execute(narrow, params![token.scope.sites.join(" "), token_id]).await?;
            let summary = "took a site that moved to another group out of a token";
            audit::log(tx, audit::Change { who, site_id, token_id, summary }).await?;
        }
        withdrawal.ended.push(token);
    }
    Ok(withdrawal)
}

pub enum Revoke<'a> {
    Token(&'a str),
    /// A token with all that it was rotated from and into.
    Family(&'a str),
    /// The successors of a token that have not been used yet.
    UnusedSuccessorsOf(&'a str),
    /// A token whose only site has moved to another group.
    WithItsSite(&'a str),
}

pub async fn revoke(tx: &mut Transaction, who: &str, which: Revoke<'_>) -> store::Result<()> {
    let (column, key, summary) = match which {
        Revoke::Token(id) => ("token_id", id, "ended a token whose successor is in use"),
        Revoke::Family(id) => ("family", id, "revoked a token"),
        Revoke::UnusedSuccessorsOf(id) => ("replaces", id, "withdrew an unused successor of a token"),
        Revoke::WithItsSite(id) => ("token_id", id, "revoked a token whose site moved to another group"),
    };
    let sql = format!("UPDATE tokens SET revoked = $1 WHERE {column} = $2 AND revoked IS NULL RETURNING token_id");
    for token_id in tx.fetch::<String>(&sql, params![now(), key]).await? {
        audit::log(tx, audit::Change { who, token_id: &token_id, summary, ..Default::default() }).await?;
    }
    Ok(())
}

impl From<StoredToken> for Caller {
    fn from(token: StoredToken) -> Self {
        let list = |ids: &str| ids.split_whitespace().map(str::to_owned).collect();
        Self {
            token_id: token.token_id,
            secret_sha256: token.secret_sha256,
            who: token.holder.clone(),
            holder: token.holder,
            role: Role::from_str_name(&token.role).unwrap_or(Role::Viewer),
            scope: Scope { groups: list(&token.group_ids), sites: list(&token.site_ids) },
            created: token.created,
            expires: token.expires,
            revoked: token.revoked,
            family: token.family,
            replaces: token.replaces,
            rate: Default::default(),
            request_bytes: Default::default(),
        }
    }
}

impl Context {
    pub async fn token(&self, token_id: &str) -> store::Result<Option<Arc<Caller>>> {
        let load = async {
            let sql = "SELECT {columns} FROM (
                           SELECT *, EXISTS (SELECT 1 FROM ambiguous_tokens WHERE family = tokens.family) AS is_ambiguous
                           FROM tokens WHERE token_id = $1
                       ) AS token";
            let found = self.db.fetch_optional::<(StoredToken, Ambiguity)>(sql, params![token_id]).await?;
            let Some((token, Ambiguity { is_ambiguous })) = found else { return Ok(None) };
            let mut caller = Caller::from(token);
            if is_ambiguous {
                caller.who = format!("{} (token {})", caller.holder, caller.token_id);
            }
            Ok(Some(Arc::new(caller)))
        };
        self.tokens.get(token_id, load).await
    }

    /// A caller's token as it now stands, if it still holds. A long stream must ask again and again.
    pub async fn confirm(&self, caller: &Caller) -> Result<Arc<Caller>, Status> {
        usable(self.token(&caller.token_id).await?)
    }

    pub(crate) async fn authenticate(&self, secret: &str) -> Result<Arc<Caller>, Status> {
        let hash = modelfile::sha256(secret.as_bytes());
        let known = self.token(&hash[..ID_DIGITS]).await?.filter(|caller| caller.secret_sha256 == hash);
        let caller = match known {
            // A service extends its own token without an audit entry, so the copy here may be out of date.
            Some(caller) if caller.expires.is_some_and(|end| end <= now()) => {
                self.tokens.forget(Some(&caller.token_id));
                usable(self.token(&caller.token_id).await?)?
            }
            known => usable(known)?,
        };
        if let Some(predecessor) = &caller.replaces {
            let mut tx = self.db.begin().await?;
            let take_over = "UPDATE tokens SET replaces = NULL WHERE token_id = $1 AND revoked IS NULL";
            if tx.execute(take_over, params![&caller.token_id]).await? == 1 {
                revoke(&mut tx, &caller.who, Revoke::Token(predecessor)).await?;
            }
            tx.commit().await?;
            self.tokens.forget(Some(&caller.token_id));
            self.catch_up().await?;
        }
        Ok(caller)
    }
}

fn usable(caller: Option<Arc<Caller>>) -> Result<Arc<Caller>, Status> {
    match caller {
        None => Err(Status::unauthenticated("the token is unknown")),
        Some(caller) if caller.revoked.is_some() => Err(Status::unauthenticated("the token was revoked")),
        Some(caller) if caller.expires.is_some_and(|end| end <= now()) => {
            Err(Status::unauthenticated("the token has expired"))
        }
        Some(caller) => Ok(caller),
    }
}
