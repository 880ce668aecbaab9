use std::{
    collections::HashMap,
    sync::{Arc, RwLock},
};

/// Rows of the database, kept until the audit log says that they changed.
pub(crate) struct Cache<T>(RwLock<Contents<T>>);

struct Contents<T> {
    rows: HashMap<String, Arc<T>>,
    /// Counts what was forgotten, so that a row read before a change is not kept after it.
    changes: u64,
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(RwLock::new(Contents { rows: HashMap::new(), changes: 0 }))
    }
}

impl<T> Cache<T> {
    pub async fn get<E>(
        &self,
        key: &str,
        load: impl Future<Output = Result<Option<Arc<T>>, E>>,
    ) -> Result<Option<Arc<T>>, E> {
        let changes = {
            let contents = self.0.read().unwrap();
            if let Some(row) = contents.rows.get(key) {
                return Ok(Some(row.clone()));
            }
            contents.changes
        };
        let loaded = load.await?;
        let mut contents = self.0.write().unwrap();
        if let Some(row) = loaded.as_ref().filter(|_| contents.changes == changes) {
            contents.rows.insert(key.to_owned(), row.clone());
        }
        Ok(loaded)
    }

    /// Forgets one row, or all.
    pub fn forget(&self, key: Option<&str>) {
        let mut contents = self.0.write().unwrap();
        contents.changes += 1;
        match key {
            Some(key) => _ = contents.rows.remove(key),
            None => contents.rows.clear(),
        }
    }
}
