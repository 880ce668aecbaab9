//! Tokens in the database. Only a secret's hash is stored, and its ID is the start of that hash.

use std::sync::Arc;

use api::v1::Role;
use domain::{Micros, time::now};
use store::{Row, Transaction, params};
use tonic::Status;

use crate::{Caller, Context, Scope, access::role_name, audit};

/// The columns that [`from_row`] reads.
pub const COLUMNS: &str =
    "token_id, secret_sha256, holder, role, group_ids, site_ids, created, expires, revoked, family, replaces";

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
    let row = params![
        &token_id,
        modelfile::sha256(secret.as_bytes()),
        grant.holder,
        grant.role.as_str_name(),
        grant.scope.groups.join(" "),
        grant.scope.sites.join(" "),
        now(),
        grant.expires,
        grant.replaces.map_or(&token_id, |old| &old.family),
        grant.replaces.map(|old| &old.token_id),
    ];
    let sql = "INSERT INTO tokens VALUES ($1, $2, $3, $4, $5, $6, $7, $8, NULL, $9, $10) ON CONFLICT DO NOTHING";
    if tx.execute(sql, row).await? == 1 {
        let summary = format!("gave {} a token with the role {}", grant.holder, role_name(grant.role));
        audit::log(tx, audit::Change { who, token_id: &token_id, summary: &summary, ..Default::default() }).await?;
    }
    Ok(())
}

pub enum Revoke<'a> {
    Token(&'a str),
    /// A token with all that it was rotated from and into.
    Family(&'a str),
    /// The successors of a token that have not been used yet.
    UnusedSuccessorsOf(&'a str),
}

pub async fn revoke(tx: &mut Transaction, who: &str, which: Revoke<'_>) -> store::Result<()> {
    let (column, key, summary) = match which {
        Revoke::Token(id) => ("token_id", id, "ended a token whose successor is in use"),
        Revoke::Family(id) => ("family", id, "revoked a token"),
        Revoke::UnusedSuccessorsOf(id) => ("replaces", id, "withdrew an unused successor of a token"),
    };
    let sql = format!("UPDATE tokens SET revoked = $1 WHERE {column} = $2 AND revoked IS NULL RETURNING token_id");
    for row in tx.fetch(&sql, params![now(), key]).await? {
        let token_id: String = row.get(0)?;
        audit::log(tx, audit::Change { who, token_id: &token_id, summary, ..Default::default() }).await?;
    }
    Ok(())
}

pub fn from_row(row: &Row) -> store::Result<Caller> {
    let list = |column| row.get::<String>(column).map(|ids| ids.split_whitespace().map(str::to_owned).collect());
    Ok(Caller {
        token_id: row.get(0)?,
        secret_sha256: row.get(1)?,
        holder: row.get(2)?,
        role: Role::from_str_name(&row.get::<String>(3)?).unwrap_or(Role::Viewer),
        scope: Scope { groups: list(4)?, sites: list(5)? },
        created: row.get(6)?,
        expires: row.get(7)?,
        revoked: row.get(8)?,
        family: row.get(9)?,
        replaces: row.get(10)?,
        rate: Default::default(),
    })
}

impl Context {
    pub async fn token(&self, token_id: &str) -> store::Result<Option<Arc<Caller>>> {
        let load = async {
            let sql = format!("SELECT {COLUMNS} FROM tokens WHERE token_id = $1");
            self.db.fetch_optional(&sql, params![token_id]).await?.map(|row| from_row(&row).map(Arc::new)).transpose()
        };
        self.tokens.get(token_id, load).await
    }

    /// Checks again that a caller's token holds, as a long stream must.
    pub async fn confirm(&self, caller: &Caller) -> Result<(), Status> {
        usable(self.token(&caller.token_id).await?).map(drop)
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
                revoke(&mut tx, &caller.holder, Revoke::Token(predecessor)).await?;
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
