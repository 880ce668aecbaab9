//! The confirmation that follows a form.

use axum::response::Redirect;
use maud::{Markup, Render, html};
use serde::Deserialize;

/// The address holds only a key, so that a link cannot put words in the console's mouth.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Done {
    done: String,
}

impl Done {
    pub fn redirect(path: &str, key: &str) -> Redirect {
        Redirect::to(&format!("{path}{}done={key}", if path.contains('?') { '&' } else { '?' }))
    }
}

impl Render for Done {
    fn render(&self) -> Markup {
        let text = match self.done.as_str() {
            "saved" => "Saved.",
            "recorded" => "Recorded.",
            "corrected" => "The correction is recorded. The results follow as they are worked out again.",
            "undone" => "It is taken back. The results follow as they are worked out again.",
            "delivered" => "The test message was delivered.",
            "issued" => "The report is issued, and will not change.",
            "unchanged" => "Nothing has changed since the last issue, so that one stands.",
            "activated" => "The model is in force from the next data to arrive.",
            "filter-changed" => "The filter change is recorded. A new campaign has begun.",
            "accepted" => "The advice is accepted.",
            "mode" => "The mode is switched.",
            _ => return Markup::default(),
        };
        html! { p.banner role="status" { (text) } }
    }
}
