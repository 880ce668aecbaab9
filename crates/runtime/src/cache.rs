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
        if let Some(row) = self.held(key) {
            return Ok(Some(row));
        }
        let before = self.changes();
        Ok(load.await?.inspect(|row| _ = self.keep(before, key, row)))
    }

    pub fn held(&self, key: &str) -> Option<Arc<T>> {
        self.0.read().unwrap().rows.get(key).cloned()
    }

    pub fn changes(&self) -> u64 {
        self.0.read().unwrap().changes
    }

    /// Keeps a row that was read after [`Self::changes`] gave `before`, unless something has changed since.
    pub fn keep(&self, before: u64, key: &str, row: &Arc<T>) -> bool {
        let mut contents = self.0.write().unwrap();
        let is_current = contents.changes == before;
        if is_current {
            contents.rows.insert(key.to_owned(), row.clone());
        }
        is_current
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
