//! The database of record: SQLite or PostgreSQL.
//!
//! Both run the same SQL text, with `$1`, `$2`… for parameters and the column types BIGINT, DOUBLE PRECISION,
//! BOOLEAN, TEXT and BYTEA.

mod db;
mod migrate;
mod partitions;
mod transaction;
mod value;

pub use db::Db;
pub use transaction::Transaction;
pub use value::{FromColumn, Row, Value};

#[derive(Debug, thiserror::Error)]
#[error("database: {0}")]
pub struct Error(sqlx::Error);

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Self(error)
    }
}

impl Error {
    /// Whether PostgreSQL refused a value, such as text with a NUL in it: sending it again cannot help.
    fn is_bad_value(&self) -> bool {
        self.0
            .as_database_error()
            .and_then(|error| error.code())
            .is_some_and(|code| code.len() == 5 && code.starts_with("22"))
    }
}

impl From<Error> for tonic::Status {
    fn from(error: Error) -> Self {
        if error.is_bad_value() {
            return Self::invalid_argument("the request holds a value that cannot be stored, such as a NUL character");
        }
        tracing::warn!(%error, "a call failed");
        Self::unavailable("the database did not answer; try again")
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// A query's parameters, from anything that converts to a [`Value`].
#[macro_export]
macro_rules! params {
    ($($value:expr),* $(,)?) => { vec![$($crate::Value::from($value)),*] };
}
