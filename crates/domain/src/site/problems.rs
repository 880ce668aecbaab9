use std::{fmt::Display, ops::RangeInclusive};

#[derive(Debug, thiserror::Error)]
pub enum DescriptionError {
    #[error("{0}")]
    Syntax(String),
    #[error("{}", .0.join("; "))]
    Invalid(Vec<String>),
}

impl From<toml::de::Error> for DescriptionError {
    fn from(error: toml::de::Error) -> Self {
        Self::Syntax(error.to_string())
    }
}

/// IDs appear in URLs, file names and stream keys, so they hold nothing that needs escaping.
pub fn is_valid_id(id: &str) -> bool {
    id.len() <= 64
        && id.starts_with(|first: char| first.is_ascii_alphanumeric())
        && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// Collects what is wrong with a description, so that one attempt shows all of it.
#[derive(Debug, Default)]
pub struct Problems(Vec<String>);

impl Problems {
    pub fn add(&mut self, problem: impl Display) {
        self.0.push(problem.to_string());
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
        let (least, most) = (allowed.start(), allowed.end());
        self.require(allowed.contains(&value), format_args!("{what} must be from {least} to {most}, not {value}"));
    }

    pub fn into_result<T>(self, checked: T) -> Result<T, DescriptionError> {
        if self.0.is_empty() { Ok(checked) } else { Err(DescriptionError::Invalid(self.0)) }
    }
}
