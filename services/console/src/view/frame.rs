//! What surrounds every page.

use maud::{DOCTYPE, Markup, html};

use crate::{assets, session::User};

#[derive(Clone, Copy, PartialEq)]
pub enum Section {
    Fleet,
    Alarms,
    Reports,
}

pub fn page(user: &User, section: Section, title: &str, content: Markup) -> Markup {
    let sections = [
        ("Fleet", "/", Section::Fleet),
        ("Alarms", "/alarms", Section::Alarms),
        ("Reports", "/reports", Section::Reports),
    ];
    let body = html! {
        a.skip href="#content" { "Skip to content" }
        header.top { div {
            (brand())
            (super::choices("tabs", "Main", sections.map(|(name, path, this)| (name, path.to_owned(), this == section))))
            form.who method="post" action="/sign-out" {
                @let role = super::enum_words(user.token.role().as_str_name(), 1);
                span { @if !role.eq_ignore_ascii_case(&user.token.holder) { (user.token.holder) " · " } (role) }
                button.plain { "Sign out" }
            }
        } }
        main #content {
            p #offline .banner.warning role="alert" hidden { "The hub is not answering, so these values are old. Trying again…" }
            (content)
        }
    };
    document(title, body)
}

/// A page for someone who may not be signed in.
pub fn bare_page(title: &str, content: Markup) -> Markup {
    document(title, html! { main.bare { (brand()) div.card { (content) } } })
}

fn brand() -> Markup {
    html! { a.brand href="/" { img src=(assets::url("icon.svg")) alt="" width="26" height="26"; "vocfleet" } }
}

fn document(title: &str, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · vocfleet" }
                link rel="icon" href=(assets::url("icon.svg"));
                link rel="stylesheet" href=(assets::url("chart.css"));
                link rel="stylesheet" href=(assets::url("console.css"));
                script src=(assets::url("console.js")) defer {}
            }
            body { (body) }
        }
    }
}
