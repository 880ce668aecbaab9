use std::{path::Path, time::Duration};

use sqlx::{
    PgPool, SqlitePool,
    postgres::{PgConnectOptions, PgPoolOptions},
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous},
};

use crate::{Result, Row, Transaction, Value, migrate::migrate, transaction::Open, value::query};

/// A handle on the database; clones share its connections.
#[derive(Clone)]
pub struct Db(Pools);

#[derive(Clone)]
enum Pools {
    /// SQLite takes one writer at a time, so writers queue here and not in its busy handler.
    Sqlite {
        writer: SqlitePool,
        readers: SqlitePool,
    },
    Postgres(PgPool),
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
            let patient = SqlitePoolOptions::new().acquire_timeout(Duration::from_secs(60));
            patient.max_connections(size).test_before_acquire(false).connect_with(options.clone())
        };
        let db = Self(Pools::Sqlite { writer: pool(1).await?, readers: pool(4).await? });
        migrate(&db).await?;
        Ok(db)
    }

    /// Connects, and brings the tables up to date.
    pub async fn postgres(url: &str, connections: u32) -> Result<Self> {
        let options = url.parse::<PgConnectOptions>()?.options([
            // A process that freezes inside a transaction must not hold its locks against the one that takes over.
            ("idle_in_transaction_session_timeout", "8s"),
            // A prepared statement keeps its plan, and one made while a table was small would read all of it for
            // each key once it has grown. The cost that this puts on a needed scan would then call in the compiler.
            ("enable_seqscan", "off"),
            ("jit", "off"),
        ]);
        let pool = PgPoolOptions::new()
            .max_connections(connections)
            .acquire_timeout(Duration::from_secs(10))
            .test_before_acquire(false)
            .connect_with(options.statement_cache_capacity(400));
        let db = Self(Pools::Postgres(pool.await?));
        migrate(&db).await?;
        Ok(db)
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self.0, Pools::Postgres(_))
    }

    /// Runs one statement that writes, and gives the number of rows changed. Not while holding a transaction: on
    /// SQLite it would wait for that to end.
    pub async fn execute(&self, sql: &str, parameters: Vec<Value>) -> Result<u64> {
        Ok(match &self.0 {
            Pools::Sqlite { writer, .. } => query!(sql, parameters).execute(writer).await?.rows_affected(),
            Pools::Postgres(pool) => query!(sql, parameters).execute(pool).await?.rows_affected(),
        })
    }

    /// Runs a query that only reads.
    pub async fn fetch(&self, sql: &str, parameters: Vec<Value>) -> Result<Vec<Row>> {
        Ok(match &self.0 {
            Pools::Sqlite { readers, .. } => {
                query!(sql, parameters).fetch_all(readers).await?.into_iter().map(Row::Sqlite).collect()
            }
            Pools::Postgres(pool) => {
                query!(sql, parameters).fetch_all(pool).await?.into_iter().map(Row::Postgres).collect()
            }
        })
    }

    pub async fn fetch_optional(&self, sql: &str, parameters: Vec<Value>) -> Result<Option<Row>> {
        Ok(self.fetch(sql, parameters).await?.pop())
    }

    /// Begins a transaction that writes. Dropping it rolls it back.
    pub async fn begin(&self) -> Result<Transaction> {
        Ok(Transaction(match &self.0 {
            Pools::Sqlite { writer, .. } => Open::Sqlite(writer.begin_with("BEGIN IMMEDIATE").await?),
            Pools::Postgres(pool) => Open::Postgres(pool.begin().await?),
        }))
    }

    /// Ends the connections. SQLite then folds its log into the one file.
    pub async fn close(&self) {
        match &self.0 {
            Pools::Sqlite { writer, readers } => {
                readers.close().await;
                writer.close().await;
            }
            Pools::Postgres(pool) => pool.close().await,
        }
    }
}
