//! The database of record: SQLite or PostgreSQL.
//!
//! Both run the same SQL text, with `$1`, `$2`… for parameters and the column types BIGINT, DOUBLE PRECISION,
//! BOOLEAN, TEXT and BYTEA. Rows go in and out as structs that [`row!`] declares, and always by the names of their
//! columns, so that a migration can add one.

mod connection;
mod db;
mod error;
mod identity;
mod migrate;
mod partitions;
mod postgres;
mod row;
mod transaction;
mod value;

pub use db::Db;
pub use error::{Error, Result};
pub use identity::{TIMELINE, Trait};
pub use row::{FromColumn, FromRow, IntoValues, Row};
pub use transaction::Transaction;
pub use value::Value;

/// A query's parameters, from anything that converts to a [`Value`].
#[macro_export]
macro_rules! params {
    ($($value:expr),* $(,)?) => { vec![$($crate::Value::from($value)),*] };
}
