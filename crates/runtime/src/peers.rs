//! Calls from one service to another.

use std::{collections::HashMap, sync::RwLock, time::Duration};

use api::{Connection, v1::Role};
use domain::time::{DAY, now};
use store::params;
use tokio::sync::OnceCell;
use tonic::Status;

use crate::{Context, SYSTEM, Scope, tokens};

/// The central services.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum)]
pub enum Peer {
    Hub,
    Calibration,
    FilterLifecycle,
    SurrogatePredictor,
    Optimizer,
    Historian,
}

impl Peer {
    pub const ALL: [Self; 6] = [
        Self::Hub,
        Self::Calibration,
        Self::FilterLifecycle,
        Self::SurrogatePredictor,
        Self::Optimizer,
        Self::Historian,
    ];

    pub const fn name(self) -> &'static str {
        ["hub", "calibration", "filter-lifecycle", "surrogate-predictor", "optimizer", "historian"][self as usize]
    }

    pub fn default_port(self) -> u16 {
        7400 + self as u16
    }
}

#[derive(Default)]
pub struct Peers {
    connections: RwLock<HashMap<Peer, Connection>>,
    own_token: OnceCell<String>,
}

impl Peers {
    pub fn set(&self, peer: Peer, connection: Connection) {
        self.connections.write().unwrap().insert(peer, connection);
    }

    /// The way to a service, without a token.
    pub fn get(&self, peer: Peer) -> Result<Connection, Status> {
        let connection = self.connections.read().unwrap().get(&peer).cloned();
        connection.ok_or_else(|| Status::unavailable(format!("{} is starting", peer.name())))
    }
}

impl Context {
    /// The way to a service, with this process's own token: an operator of every site, that lapses a day after the
    /// process ends.
    pub async fn peer(&self, peer: Peer) -> Result<Connection, Status> {
        let secret = self.peers.own_token.get_or_try_init(|| async {
            let secret = tokens::new_secret();
            self.keep_own_token(&secret).await?;
            let kept = secret.clone();
            self.every("renewing this service's token", Duration::from_secs(20), move |context| {
                let secret = kept.clone();
                async move { Ok(context.keep_own_token(&secret).await?) }
            });
            store::Result::Ok(secret)
        });
        self.peers.get(peer)?.with_token(secret.await?).map_err(|error| Status::internal(error.to_string()))
    }

    /// Granting it each time brings it back after a restored backup.
    async fn keep_own_token(&self, secret: &str) -> store::Result<()> {
        let mut tx = self.db.begin().await?;
        let (scope, expires) = (&Scope::default(), Some(now() + DAY));
        let grant = tokens::Grant { holder: SYSTEM, role: Role::Operator, scope, expires, replaces: None };
        tokens::grant(&mut tx, SYSTEM, secret, grant).await?;
        tx.execute("UPDATE tokens SET expires = $1 WHERE token_id = $2", params![expires, tokens::id_of(secret)])
            .await?;
        tx.commit().await
    }
}
