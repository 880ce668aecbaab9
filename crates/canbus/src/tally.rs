use std::collections::BTreeMap;

use crate::Id;

/// A bus full of noise must not fill the memory.
const MAX_UNKNOWN_IDS: usize = 256;

/// What became of the frames heard. No frame is passed over without being counted here.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub decoded: u64,
    pub unknown: u64,
    /// The first identifiers that the DBC lacks, with their counts.
    pub unknown_ids: BTreeMap<Id, u64>,
    pub too_short: u64,
    pub unknown_multiplexer: u64,
    pub remote: u64,
    pub error: u64,
}

impl Tally {
    pub(crate) fn count_unknown(&mut self, id: Id) {
        self.unknown += 1;
        if self.unknown_ids.len() < MAX_UNKNOWN_IDS || self.unknown_ids.contains_key(&id) {
            *self.unknown_ids.entry(id).or_default() += 1;
        }
    }

    /// A phrase for each kind of frame that gave no values.
    pub fn remarks(&self) -> Vec<String> {
        let mut ids: Vec<_> = self.unknown_ids.keys().take(8).map(Id::to_string).collect();
        if self.unknown_ids.len() > ids.len() {
            ids.push("...".to_owned());
        }
        [
            (self.unknown, format!("frames with an ID that the DBC lacks ({})", ids.join(", "))),
            (self.too_short, "frames shorter than the DBC says".to_owned()),
            (self.unknown_multiplexer, "frames with a multiplexer value that the DBC lacks".to_owned()),
            (self.remote, "remote frames".to_owned()),
            (self.error, "error frames".to_owned()),
        ]
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, kind)| format!("{kind}: {count}"))
        .collect()
    }
}
