//! A historian's column that says whether each row's value can be trusted.

use table::{names::plain, quoted};

/// Spelled as [`plain`] spells them. OPC adds detail after the first word, as in `Bad_CommFailure`.
const GOOD_STARTS: &[&str] = &["good", "uncertain"];
/// 192 is OPC's number for good.
const GOOD_WORDS: &[&str] = &["", "ok", "valid", "192"];
const BAD_STARTS: &[&str] = &["bad", "invalid", "error", "fault", "fail"];
const MOST_CODES: usize = 12;

pub struct Quality {
    /// The user's codes, which take the place of the usual words.
    good: Vec<String>,
    /// The first few different cells, and whether each one's meaning is known.
    codes: Vec<(String, bool)>,
    pub bad_rows: u64,
}

fn usual_meaning(cell: &str) -> Option<bool> {
    let word = plain(cell);
    if BAD_STARTS.iter().any(|start| word.starts_with(start)) {
        return Some(false);
    }
    let is_good = GOOD_WORDS.contains(&word.as_str()) || GOOD_STARTS.iter().any(|start| word.starts_with(start));
    is_good.then_some(true)
}

impl Quality {
    pub fn new(good: &[String]) -> Self {
        Self { good: good.to_vec(), codes: Vec::new(), bad_rows: 0 }
    }

    /// Whether the row's values count.
    pub fn admits(&mut self, cell: &str) -> bool {
        let is_good = if self.good.is_empty() {
            let meaning = usual_meaning(cell);
            self.remember(cell, meaning.is_some());
            meaning.unwrap_or(true)
        } else {
            self.good.iter().any(|good| good.trim().eq_ignore_ascii_case(cell))
        };
        if !is_good {
            self.bad_rows += 1;
        }
        is_good
    }

    fn remember(&mut self, cell: &str, is_known: bool) {
        if self.codes.iter().any(|(code, _)| code == cell) {
            return;
        }
        if self.codes.len() < MOST_CODES {
            self.codes.push((cell.to_owned(), is_known));
        } else if !is_known {
            self.codes[MOST_CODES - 1] = (cell.to_owned(), false);
        }
    }

    /// The column's codes, if they differ between rows and only the user knows which are good.
    pub fn unclear_codes(&self) -> Option<String> {
        let is_unclear = self.codes.len() > 1 && self.codes.iter().any(|(_, is_known)| !is_known);
        is_unclear.then(|| self.codes.iter().map(|(code, _)| quoted(code)).collect::<Vec<_>>().join(", "))
    }
}
