use std::{path::Path, time::Duration};

use sqlx::{
    SqlitePool,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};

use crate::{
    FromRow, Result, Row, Transaction, Value,
    connection::{Connection, Driver},
    migrate::migrate,
    postgres::{Postgres, STATEMENT_TIMEOUT},
};

/// A little longer than the server's own, whose expiry leaves the connection usable.
const POSTGRES_DEADLINE: Duration = STATEMENT_TIMEOUT.saturating_add(Duration::from_secs(1));
/// A file loses no statement, and its disk may be a slow card.
const SQLITE_DEADLINE: Duration = Duration::from_secs(60);
const PATIENT_DEADLINE: Duration = Duration::from_secs(30 * 60);
const SQLITE_READERS: u32 = 4;

/// A handle on the database; clones share its connections.
#[derive(Clone)]
pub struct Db {
    pools: Pools,
    is_patient: bool,
}

#[derive(Clone)]
enum Pools {
    /// SQLite takes one writer at a time, so writers queue here and not in its busy handler.
    Sqlite {
        writer: SqlitePool,
        readers: SqlitePool,
    },
    Postgres(Postgres),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Read,
    Write,
}

impl Db {
    /// Opens or creates the file, and brings its tables up to date.
    pub async fn sqlite(file: &Path) -> Result<Self> {
        let options = SqliteConnectOptions::new()
            .filename(file)
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            // A gateway is acknowledged on commit, so a commit must outlive a power cut.
            .synchronous(SqliteSynchronous::Full)
            .statement_cache_capacity(400);
        let pool = |size| {
            let pool = SqlitePoolOptions::new().acquire_timeout(SQLITE_DEADLINE);
            pool.max_connections(size).test_before_acquire(false).connect_with(options.clone())
        };
        Self::open(Pools::Sqlite { writer: pool(1).await?, readers: pool(SQLITE_READERS).await? }).await
    }

    /// Connects, and brings the tables up to date.
    pub async fn postgres(url: &str, connections: u32) -> Result<Self> {
        Self::open(Pools::Postgres(Postgres::connect(url, connections).await?)).await
    }

    async fn open(pools: Pools) -> Result<Self> {
        let db = Self { pools, is_patient: false };
        migrate(&db).await?;
        Ok(db)
    }

    /// The same database with a deadline of half an hour, for upkeep whose statements read or change whole tables.
    pub fn patient(&self) -> Self {
        Self { pools: self.pools.clone(), is_patient: true }
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self.pools, Pools::Postgres(_))
    }

    pub(crate) fn sqlite_pool(&self) -> Option<&SqlitePool> {
        match &self.pools {
            Pools::Sqlite { writer, .. } => Some(writer),
            Pools::Postgres(_) => None,
        }
    }

    /// Fails unless the database answers and would take a write.
    pub async fn check_writable(&self) -> Result<()> {
        // Locking no row writes nothing, but a read-only server refuses it.
        let lock = if self.is_postgres() { "FOR UPDATE" } else { "" };
        self.exists(&format!("SELECT 1 FROM counters WHERE name = '' {lock}"), Vec::new()).await.map(drop)
    }

    async fn connect(&self, access: Access) -> Result<Connection> {
        let (driver, deadline) = match &self.pools {
            Pools::Sqlite { writer, readers } => {
                let pool = if access == Access::Write { writer } else { readers };
                (Driver::Sqlite(pool.acquire().await?), SQLITE_DEADLINE)
            }
            Pools::Postgres(server) => {
                (Driver::Postgres(server.pool.acquire().await?, server.clone()), POSTGRES_DEADLINE)
            }
        };
        let mut connection = Connection::new(driver, deadline);
        if self.is_patient {
            // This also finds a dead connection while the usual deadline still holds.
            if self.is_postgres() {
                connection.is_single_use = true;
                connection.script(&format!("SET statement_timeout = {}", PATIENT_DEADLINE.as_millis())).await?;
            }
            connection.deadline = PATIENT_DEADLINE;
        }
        Ok(connection)
    }

    /// Runs one statement that writes, and gives the number of rows changed. Not while holding a transaction: on
    /// SQLite it would wait for that to end.
    pub async fn execute(&self, sql: &str, parameters: Vec<Value>) -> Result<u64> {
        self.connect(Access::Write).await?.execute(sql, parameters).await
    }

    /// Runs a query that only reads. `{columns}` in it stands for those of `T`.
    pub async fn fetch<T: FromRow>(&self, sql: &str, parameters: Vec<Value>) -> Result<Vec<T>> {
        self.connect(Access::Read).await?.fetch(sql, parameters).await
    }

    pub async fn fetch_optional<T: FromRow>(&self, sql: &str, parameters: Vec<Value>) -> Result<Option<T>> {
        Ok(self.fetch(sql, parameters).await?.pop())
    }

    /// For a query that always gives a row.
    pub async fn fetch_one<T: FromRow>(&self, sql: &str, parameters: Vec<Value>) -> Result<T> {
        Ok(self.fetch_optional(sql, parameters).await?.ok_or(sqlx::Error::RowNotFound)?)
    }

    /// For a reader that must go on past a row that it cannot decode.
    pub async fn fetch_rows(&self, sql: &str, parameters: Vec<Value>) -> Result<Vec<Row>> {
        self.connect(Access::Read).await?.fetch_rows(sql, parameters).await
    }

    /// Whether the query gives any row.
    pub async fn exists(&self, sql: &str, parameters: Vec<Value>) -> Result<bool> {
        Ok(!self.fetch_rows(sql, parameters).await?.is_empty())
    }

    /// Begins a transaction that writes. Dropping it rolls it back.
    pub async fn begin(&self) -> Result<Transaction> {
        Transaction::begin(self.connect(Access::Write).await?).await
    }

    /// Ends the connections. SQLite then folds its log into the one file.
    pub async fn close(&self) {
        match &self.pools {
            Pools::Sqlite { writer, readers } => {
                readers.close().await;
                writer.close().await;
            }
            Pools::Postgres(server) => server.pool.close().await,
        }
    }
}
