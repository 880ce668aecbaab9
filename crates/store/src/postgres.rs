//! PostgreSQL's pool, and how it gets over a failover.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use sqlx::{
    AssertSqlSafe, Executor, PgPool,
    postgres::{PgConnectOptions, PgPoolOptions},
};

use crate::Result;

/// The server ends a statement after this long, so that one which nobody waits for holds no locks.
pub(crate) const STATEMENT_TIMEOUT: Duration = Duration::from_secs(10);
/// A process that freezes inside a transaction must not hold its locks against the one that takes over.
const IDLE_IN_TRANSACTION_TIMEOUT: Duration = Duration::from_secs(8);
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct Postgres {
    pub pool: PgPool,
    /// Connections that were opened before this moment are closed instead of used.
    trusted_since: Arc<Mutex<Instant>>,
}

impl Postgres {
    pub async fn connect(url: &str, connections: u32) -> Result<Self> {
        // PgBouncer refuses startup parameters that it does not track, so settings follow as statements.
        let options = url.parse::<PgConnectOptions>()?.extra_float_digits(None).statement_cache_capacity(400);
        let trusted_since = Arc::new(Mutex::new(Instant::now()));
        let since = trusted_since.clone();
        let pool = PgPoolOptions::new()
            .max_connections(connections)
            .acquire_timeout(ACQUIRE_TIMEOUT)
            .test_before_acquire(false)
            .after_connect(|connection, _| {
                Box::pin(async move { connection.execute(AssertSqlSafe(session_settings())).await.map(drop) })
            })
            .before_acquire(move |_, connection| {
                let is_trusted = connection.age <= since.lock().unwrap().elapsed();
                // An error closes the socket at once, where `false` would first say goodbye to a server that is gone.
                Box::pin(async move { if is_trusted { Ok(true) } else { Err(sqlx::Error::PoolClosed) } })
            })
            .connect_with(options)
            .await?;
        Ok(Self { pool, trusted_since })
    }

    /// What happened to one connection has most likely happened to the others, and each would cost a deadline.
    pub fn distrust_open_connections(&self) {
        *self.trusted_since.lock().unwrap() = Instant::now();
    }
}

/// A prepared statement keeps its plan, and one made while a table was small would read all of it for each key once
/// it has grown: hence no sequential scans. The cost that this puts on a needed scan would then call in the compiler.
fn session_settings() -> String {
    format!(
        "SET statement_timeout = {}; SET idle_in_transaction_session_timeout = {};
         SET enable_seqscan = off; SET jit = off",
        STATEMENT_TIMEOUT.as_millis(),
        IDLE_IN_TRANSACTION_TIMEOUT.as_millis()
    )
}
