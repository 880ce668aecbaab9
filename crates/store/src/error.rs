//! What can go wrong, and whether trying again can help.

use std::time::Duration;

use sqlx::{postgres::PgDatabaseError, sqlite::SqliteError};

pub type Result<T> = std::result::Result<T, Error>;

/// SQLSTATE classes: cardinality, data, integrity, a limit of size, and an exception that a trigger raised.
const POSTGRES_REFUSALS: [&str; 5] = ["21", "22", "23", "54", "P0"];
const POSTGRES_BAD_VALUE: &str = "22";
const CHECK_VIOLATION: &str = "23514";
const READ_ONLY_TRANSACTION: &str = "25006";
/// Primary result codes: TOOBIG, CONSTRAINT and MISMATCH.
const SQLITE_REFUSALS: [u32; 3] = [18, 19, 20];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("database: {0}")]
    Driver(sqlx::Error),
    #[error("database: no answer within {} s", .0.as_secs())]
    Deadline(Duration),
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Self::Driver(error)
    }
}

impl Error {
    /// Whether the cause lies in the rows at hand, so that the same statement will fail again while others work.
    pub fn is_about_data(&self) -> bool {
        if let Some(error) = self.postgres() {
            // A missing partition is a check violation without a constraint, and fails for every row alike.
            let lacks_partition = error.code() == CHECK_VIOLATION && error.constraint().is_none();
            return !lacks_partition && POSTGRES_REFUSALS.iter().any(|class| error.code().starts_with(class));
        }
        match self {
            Self::Driver(sqlx::Error::ColumnDecode { .. } | sqlx::Error::Decode(_)) => true,
            Self::Driver(sqlx::Error::Database(error)) if error.try_downcast_ref::<SqliteError>().is_some() => {
                let extended_code = error.code().and_then(|code| code.parse::<u32>().ok());
                extended_code.is_some_and(|code| SQLITE_REFUSALS.contains(&(code & 0xff)))
            }
            _ => false,
        }
    }

    /// Whether the server behind this connection may no longer be the primary.
    pub(crate) fn suggests_failover(&self) -> bool {
        matches!(self, Self::Deadline(_)) || self.postgres().is_some_and(|error| error.code() == READ_ONLY_TRANSACTION)
    }

    fn postgres(&self) -> Option<&PgDatabaseError> {
        match self {
            Self::Driver(error) => error.as_database_error()?.try_downcast_ref(),
            Self::Deadline(_) => None,
        }
    }
}

impl From<Error> for tonic::Status {
    fn from(error: Error) -> Self {
        if error.postgres().is_some_and(|error| error.code().starts_with(POSTGRES_BAD_VALUE)) {
            return Self::invalid_argument("the request holds a value that cannot be stored, such as a NUL character");
        }
        tracing::warn!(%error, "a call failed");
        if error.is_about_data() {
            return Self::internal(error.to_string());
        }
        Self::unavailable("the database did not answer; try again")
    }
}
