//! What tells a database from a copy of it.

use std::{path::PathBuf, time::UNIX_EPOCH};

use crate::{Db, Error, Result, params};

/// The trait that changes when a standby is promoted, and after a point-in-time restore.
pub const TIMELINE: &str = "timeline";

/// A dump that is loaded makes new objects, and a server that is set up anew draws another identifier.
const POSTGRES_TRAITS: [(&str, &str); 3] = [
    ("objects", "SELECT oid || ' ' || 'counters'::regclass::oid FROM pg_database WHERE datname = current_database()"),
    ("server", "SELECT system_identifier::text FROM pg_control_system()"),
    (TIMELINE, "SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8) WHERE NOT pg_is_in_recovery()"),
];

crate::row!(
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct Trait {
        pub name: String,
        pub value: String,
    }
);

impl Db {
    /// Those traits that the server or the file system will tell.
    pub async fn identity(&self) -> Result<Vec<Trait>> {
        let mut traits = Vec::new();
        if let Some(file) = self.file() {
            let created = file.metadata().and_then(|metadata| metadata.created()).ok();
            if let Some(age) = created.and_then(|created| created.duration_since(UNIX_EPOCH).ok()) {
                traits.push(Trait { name: "file created".to_owned(), value: age.as_nanos().to_string() });
            }
            return Ok(traits);
        }
        for (name, sql) in POSTGRES_TRAITS {
            match self.fetch_optional(sql, params![]).await {
                Ok(Some(value)) => traits.push(Trait { name: name.to_owned(), value }),
                // A managed server may withhold a function.
                Ok(None) | Err(Error::Driver(sqlx::Error::Database(_))) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(traits)
    }

    /// SQLite's file.
    pub fn file(&self) -> Option<PathBuf> {
        self.sqlite_pool().map(|pool| pool.connect_options().get_filename().to_owned())
    }
}
