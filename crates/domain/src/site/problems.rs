use std::{fmt::Display, ops::RangeInclusive};

use crate::text::{printable, shortened};

/// A refusal travels in a gRPC header, where it may grow threefold, and clients drop headers beyond 8 KiB.
const MAX_LISTED_BYTES: usize = 2000;
const MAX_PROBLEM_BYTES: usize = 400;
/// The place, the line with its two margins, and the cause.
const SYNTAX_ERROR_LINES: usize = 5;

#[derive(Debug, thiserror::Error)]
pub enum DescriptionError {
    #[error("{0}")]
    Syntax(String),
    #[error("{}", .0.join("; "))]
    Invalid(Vec<String>),
}

impl From<toml::de::Error> for DescriptionError {
    fn from(error: toml::de::Error) -> Self {
        // The parser quotes the whole line and the whole key, whatever they hold.
        let message = error.to_string();
        let lines: Vec<_> = message.lines().take(SYNTAX_ERROR_LINES).map(fit_to_show).collect();
        Self::Syntax(lines.join("\n"))
    }
}

fn fit_to_show(problem: &str) -> String {
    shortened(&printable(problem), MAX_PROBLEM_BYTES).into_owned()
}

/// A number as a person would type it: `1e308`, not its 309 digits.
pub(super) fn spelled(value: f64) -> String {
    if value == 0.0 || (1e-4..1e9).contains(&value.abs()) { value.to_string() } else { format!("{value:e}") }
}

/// IDs appear in URLs, file names and stream keys, so they hold nothing that needs escaping.
pub fn is_valid_id(id: &str) -> bool {
    id.len() <= 64
        && id.starts_with(|first: char| first.is_ascii_alphanumeric())
        && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// Collects what is wrong with a description, so that one attempt shows all of it, or as much as a message holds.
#[derive(Debug, Default)]
pub struct Problems {
    listed: Vec<String>,
    listed_bytes: usize,
    unlisted: usize,
}

impl Problems {
    pub fn add(&mut self, problem: impl Display) {
        if self.listed_bytes >= MAX_LISTED_BYTES {
            self.unlisted += 1;
            return;
        }
        let problem = fit_to_show(&problem.to_string());
        self.listed_bytes += problem.len();
        self.listed.push(problem);
    }

    pub fn require(&mut self, holds: bool, problem: impl Display) {
        if !holds {
            self.add(problem);
        }
    }

    pub fn id(&mut self, kind: &str, id: &str) {
        let rule = "1 to 64 letters, digits, '-', '_' or '.', starting with a letter or digit";
        self.require(is_valid_id(id), format_args!("the {kind} ID {id:?} must be {rule}"));
    }

    pub fn positive(&mut self, what: impl Display, value: f64) {
        self.require(value.is_finite() && value > 0.0, format_args!("{what} must be above zero, not {value}"));
    }

    pub fn within(&mut self, what: impl Display, value: f64, allowed: RangeInclusive<f64>) {
        if !allowed.contains(&value) {
            let least = spelled(*allowed.start());
            let most = spelled(*allowed.end());
            self.add(format_args!("{what} must be from {least} to {most}, not {}", spelled(value)));
        }
    }

    pub(super) fn within_if_given(&mut self, what: impl Display, value: Option<f64>, allowed: RangeInclusive<f64>) {
        if let Some(value) = value {
            self.within(what, value, allowed);
        }
    }

    pub fn into_result<T>(mut self, checked: T) -> Result<T, DescriptionError> {
        if self.listed.is_empty() {
            return Ok(checked);
        }
        if self.unlisted > 0 {
            self.listed.push(format!("and {} more", self.unlisted));
        }
        Err(DescriptionError::Invalid(self.listed))
    }
}
