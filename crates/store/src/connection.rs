//! A connection on loan from a pool. Every statement passes through here, and has a deadline.

use std::time::Duration;

use sqlx::{AssertSqlSafe, Executor, pool::PoolConnection};
use tokio::time::timeout;

use crate::{Error, FromRow, Result, Row, Value, postgres::Postgres};

/// For a rollback, and for the check that sqlx makes of a connection that comes back.
const RELEASE_WITHIN: Duration = Duration::from_secs(5);

pub(crate) enum Driver {
    Sqlite(PoolConnection<sqlx::Sqlite>),
    Postgres(PoolConnection<sqlx::Postgres>, Postgres),
}

pub(crate) struct Connection {
    /// Absent only while it is dropped.
    driver: Option<Driver>,
    pub deadline: Duration,
    /// False while an answer is outstanding, and after an error that casts doubt on the server.
    is_sound: bool,
    /// Its settings differ from those of the pool.
    pub is_single_use: bool,
    pub is_in_transaction: bool,
}

/// A query for whichever database its use calls for.
macro_rules! query {
    ($sql:expr, $parameters:expr) => {
        $parameters.into_iter().fold(sqlx::query(AssertSqlSafe($sql)), |query, value| match value {
            Value::Integer(value) => query.bind(value),
            Value::Real(value) => query.bind(value),
            Value::Boolean(value) => query.bind(value),
            Value::Text(value) => query.bind(value),
            Value::Bytes(value) => query.bind(value),
        })
    };
}

impl Connection {
    pub fn new(driver: Driver, deadline: Duration) -> Self {
        Self { driver: Some(driver), deadline, is_sound: true, is_single_use: false, is_in_transaction: false }
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self.driver, Some(Driver::Postgres(..)))
    }

    pub async fn execute(&mut self, sql: &str, parameters: Vec<Value>) -> Result<u64> {
        let (deadline, driver) = self.begin_statement();
        let statement = async {
            Ok(match driver {
                Driver::Sqlite(open) => query!(sql, parameters).execute(&mut **open).await?.rows_affected(),
                Driver::Postgres(open, _) => query!(sql, parameters).execute(&mut **open).await?.rows_affected(),
            })
        };
        let result = within(deadline, statement).await;
        self.end_statement(result)
    }

    pub async fn fetch<T: FromRow>(&mut self, sql: &str, parameters: Vec<Value>) -> Result<Vec<T>> {
        let rows = self.fetch_rows(&sql.replace("{columns}", &T::column_list()), parameters).await?;
        rows.into_iter().map(|row| T::from_row(&row)).collect()
    }

    pub async fn fetch_rows(&mut self, sql: &str, parameters: Vec<Value>) -> Result<Vec<Row>> {
        let (deadline, driver) = self.begin_statement();
        let statement = async {
            Ok(match driver {
                Driver::Sqlite(open) => {
                    query!(sql, parameters).fetch_all(&mut **open).await?.into_iter().map(Row::Sqlite).collect()
                }
                Driver::Postgres(open, _) => {
                    query!(sql, parameters).fetch_all(&mut **open).await?.into_iter().map(Row::Postgres).collect()
                }
            })
        };
        let result = within(deadline, statement).await;
        self.end_statement(result)
    }

    /// Runs statements that take no parameters, without preparing them.
    pub async fn script(&mut self, sql: &str) -> Result<()> {
        let (deadline, driver) = self.begin_statement();
        let script = sqlx::raw_sql(AssertSqlSafe(sql));
        let statement = async {
            match driver {
                Driver::Sqlite(open) => (&mut **open).execute(script).await.map(drop),
                Driver::Postgres(open, _) => (&mut **open).execute(script).await.map(drop),
            }
        };
        let result = within(deadline, statement).await;
        self.end_statement(result)
    }

    fn begin_statement(&mut self) -> (Duration, &mut Driver) {
        self.is_sound = false;
        (self.deadline, self.driver.as_mut().expect("only `drop` takes it"))
    }

    fn end_statement<T>(&mut self, result: Result<T>) -> Result<T> {
        self.is_sound = !result.as_ref().is_err_and(Error::suggests_failover);
        if !self.is_sound
            && let Some(Driver::Postgres(_, server)) = &self.driver
        {
            server.distrust_open_connections();
        }
        result
    }
}

async fn within<T>(deadline: Duration, statement: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
    Ok(timeout(deadline, statement).await.map_err(|_| Error::Deadline(deadline))??)
}

impl Drop for Connection {
    fn drop(&mut self) {
        let must_roll_back = self.is_in_transaction;
        match self.driver.take() {
            // The server rolls back when the socket closes.
            Some(Driver::Postgres(open, _)) if !self.is_sound || self.is_single_use => drop(open.detach()),
            Some(Driver::Postgres(mut open, _)) => {
                tokio::spawn(async move {
                    if must_roll_back && within(RELEASE_WITHIN, open.execute("ROLLBACK")).await.is_err() {
                        return drop(open.detach());
                    }
                    // Left to itself, sqlx would wait for ever for a lost answer, with the pool one short.
                    let _ = timeout(RELEASE_WITHIN, open.return_to_pool()).await;
                });
            }
            Some(Driver::Sqlite(mut open)) if must_roll_back => {
                // It fails only where SQLite has rolled back by itself.
                tokio::spawn(async move { _ = open.execute("ROLLBACK").await });
            }
            Some(Driver::Sqlite(_)) | None => {}
        }
    }
}
