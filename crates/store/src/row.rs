//! Rows as structs.

use sqlx::{Row as _, postgres::PgRow, sqlite::SqliteRow};

use crate::{Result, Value};

/// Declares a struct whose fields are columns of the same names. A query can return it, and an insert can take it.
#[macro_export]
macro_rules! row {
    ($(#[$attribute:meta])* $visibility:vis struct $name:ident {
        $($(#[$field_attribute:meta])* $field_visibility:vis $field:ident: $type:ty),+ $(,)?
    }) => {
        $(#[$attribute])*
        $visibility struct $name {
            $($(#[$field_attribute])* $field_visibility $field: $type),+
        }

        impl $crate::FromRow for $name {
            const COLUMNS: &[&str] = &[$(stringify!($field)),+];

            fn from_row(row: &$crate::Row) -> $crate::Result<Self> {
                Ok(Self { $($field: row.get(stringify!($field))?),+ })
            }
        }

        impl $crate::IntoValues for $name {
            fn into_values(self) -> Vec<$crate::Value> {
                $crate::params![$(self.$field),+]
            }
        }
    };
}

/// What a query can return: a [`row!`], a pair of them, or the value of its only column.
pub trait FromRow: Sized {
    const COLUMNS: &[&str];

    fn from_row(row: &Row) -> Result<Self>;

    /// What `{columns}` stands for in a query.
    fn column_list() -> String {
        Self::COLUMNS.join(", ")
    }
}

pub trait IntoValues: FromRow {
    /// In the order of [`FromRow::COLUMNS`].
    fn into_values(self) -> Vec<Value>;
}

/// For a join. The two must share no column's name.
impl<A: FromRow, B: FromRow> FromRow for (A, B) {
    const COLUMNS: &[&str] = &[];

    fn from_row(row: &Row) -> Result<Self> {
        Ok((A::from_row(row)?, B::from_row(row)?))
    }

    fn column_list() -> String {
        format!("{}, {}", A::column_list(), B::column_list())
    }
}

/// A row as the database gave it.
pub enum Row {
    Sqlite(SqliteRow),
    Postgres(PgRow),
}

impl Row {
    pub fn get<T: FromColumn>(&self, column: &str) -> Result<T> {
        T::from_column(self, column)
    }
}

pub trait FromColumn: Sized {
    fn from_column(row: &Row, column: &str) -> Result<Self>;
}

macro_rules! column_types {
    ($($type:ty),+) => {$(
        impl FromColumn for $type {
            fn from_column(row: &Row, column: &str) -> Result<Self> {
                Ok(match row {
                    Row::Sqlite(row) => row.try_get(column)?,
                    Row::Postgres(row) => row.try_get(column)?,
                })
            }
        }

        impl FromRow for $type {
            const COLUMNS: &[&str] = &[];

            fn from_row(row: &Row) -> Result<Self> {
                Ok(match row {
                    Row::Sqlite(row) => row.try_get(0)?,
                    Row::Postgres(row) => row.try_get(0)?,
                })
            }
        }
    )+};
}

column_types!(i64, f64, bool, String, Vec<u8>, Option<i64>, Option<f64>, Option<bool>, Option<String>, Option<Vec<u8>>);

impl FromColumn for u32 {
    fn from_column(row: &Row, column: &str) -> Result<Self> {
        let stored: i64 = row.get(column)?;
        Ok(stored.try_into().map_err(|cause| sqlx::Error::Decode(Box::new(cause)))?)
    }
}
