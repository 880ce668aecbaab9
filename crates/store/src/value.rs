//! Values on their way into and out of either database.

use sqlx::{Row as _, postgres::PgRow, sqlite::SqliteRow};

use crate::Result;

/// A parameter. A NULL keeps its type, as PostgreSQL needs.
#[derive(Clone, Debug)]
pub enum Value {
    Integer(Option<i64>),
    Real(Option<f64>),
    Boolean(Option<bool>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
}

macro_rules! parameters {
    ($($type:ty => $variant:ident),+) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Self::$variant(Some(value.into()))
            }
        }

        impl From<Option<$type>> for Value {
            fn from(value: Option<$type>) -> Self {
                Self::$variant(value.map(Into::into))
            }
        }
    )+};
}

parameters!(
    i64 => Integer, i32 => Integer, u32 => Integer, f64 => Real, bool => Boolean,
    String => Text, &String => Text, &str => Text, Vec<u8> => Bytes, &[u8] => Bytes
);

/// A query for whichever database its use calls for.
macro_rules! query {
    ($sql:expr, $parameters:expr) => {
        $parameters.into_iter().fold(sqlx::query(sqlx::AssertSqlSafe($sql)), |query, value| match value {
            $crate::Value::Integer(value) => query.bind(value),
            $crate::Value::Real(value) => query.bind(value),
            $crate::Value::Boolean(value) => query.bind(value),
            $crate::Value::Text(value) => query.bind(value),
            $crate::Value::Bytes(value) => query.bind(value),
        })
    };
}
pub(crate) use query;

pub enum Row {
    Sqlite(SqliteRow),
    Postgres(PgRow),
}

impl Row {
    pub fn get<T: FromColumn>(&self, column: usize) -> Result<T> {
        T::from_column(self, column)
    }
}

pub trait FromColumn: Sized {
    fn from_column(row: &Row, column: usize) -> Result<Self>;
}

macro_rules! columns {
    ($($type:ty),+) => {$(
        impl FromColumn for $type {
            fn from_column(row: &Row, column: usize) -> Result<Self> {
                Ok(match row {
                    Row::Sqlite(row) => row.try_get(column)?,
                    Row::Postgres(row) => row.try_get(column)?,
                })
            }
        }
    )+};
}

columns!(i64, f64, bool, String, Vec<u8>, Option<i64>, Option<f64>, Option<bool>, Option<String>, Option<Vec<u8>>);
