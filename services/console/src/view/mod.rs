//! What the pages are built from.

mod done;
mod frame;
pub mod time;

use api::v1;
pub use done::Done;
pub use frame::{Section, bare_page, page};
use maud::{Markup, Render, html};

/// How much attention something needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    #[default]
    Calm,
    Warning,
    Critical,
}

impl Level {
    pub fn class(self) -> &'static str {
        match self {
            Self::Calm => "calm",
            Self::Warning => "warning",
            Self::Critical => "critical",
        }
    }
}

impl From<v1::Severity> for Level {
    fn from(severity: v1::Severity) -> Self {
        if severity == v1::Severity::Critical { Self::Critical } else { Self::Warning }
    }
}

pub fn tag(level: Level, text: &str) -> Markup {
    html! { span class={ "tag " (level.class()) } { (text) } }
}

/// Links of which one is the current choice: its text, its address, and whether it is that one.
pub fn choices<'a>(class: &str, name: &str, links: impl IntoIterator<Item = (&'a str, String, bool)>) -> Markup {
    html! {
        nav class=(class) aria-label=(name) {
            @for (text, address, current) in links { a href=(address) aria-current=[current.then_some("true")] { (text) } }
        }
    }
}

pub fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, impl Render)>) -> Markup {
    html! { dl.facts { @for (name, value) in facts { div { dt { (name) } dd { (value) } } } } }
}

/// An address with those of `query` that have a value.
pub fn link(path: &str, query: &[(&str, &str)]) -> String {
    let given: Vec<_> = query.iter().filter(|(_, value)| !value.is_empty()).collect();
    match serde_urlencoded::to_string(given) {
        Ok(query) if !query.is_empty() => format!("{path}?{query}"),
        _ => path.to_owned(),
    }
}

/// The API's lower-case phrases, with a capital.
pub fn sentence(phrase: &str) -> String {
    let mut letters = phrase.chars();
    // A channel's name, such as mq135_3, stays as it is.
    let is_word = phrase.split(' ').next().is_some_and(|word| !word.contains(|c: char| c == '_' || c.is_ascii_digit()));
    match letters.next().filter(|_| is_word) {
        Some(first) => first.to_uppercase().chain(letters).collect(),
        None => phrase.to_owned(),
    }
}

/// A name from a site's description or from the API, such as `fan_speed`, as words.
pub fn words(name: &str) -> String {
    sentence(&name.replace(['_', '-'], " "))
}

/// An enum value such as `OPERATING_STATE_START_UP` as words, without its first `prefix_words`.
pub fn enum_words(name: &str, prefix_words: usize) -> String {
    words(&name.splitn(prefix_words + 1, '_').last().unwrap_or(name).to_lowercase())
}
