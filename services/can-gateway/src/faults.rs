use std::{collections::BTreeMap, fmt::Display, sync::Mutex};

/// What is wrong at the site now, by the part concerned. Each change is logged once, however often it is seen.
#[derive(Default)]
pub struct Faults(Mutex<BTreeMap<String, String>>);

impl Faults {
    pub fn set(&self, part: &str, fault: impl Display) {
        let fault = format!("{part}: {fault:#}");
        if self.0.lock().unwrap().insert(part.to_owned(), fault.clone()).as_ref() != Some(&fault) {
            tracing::warn!("{fault}");
        }
    }

    pub fn clear(&self, part: &str) {
        if self.0.lock().unwrap().remove(part).is_some() {
            tracing::info!("{part}: in order again");
        }
    }

    /// Sets or clears the part's fault by the outcome of its latest work.
    pub fn note<T>(&self, part: &str, outcome: Result<T, impl Display>) -> Option<T> {
        outcome.inspect(|_| self.clear(part)).inspect_err(|fault| self.set(part, fault)).ok()
    }

    pub fn list(&self) -> Vec<String> {
        self.0.lock().unwrap().values().cloned().collect()
    }
}
