//! Every site at a glance, worst first.

use std::{cmp::Reverse, collections::HashMap};

use api::v1;
use axum::extract::Query;
use chart::number;
use maud::{Markup, html};
use serde::Deserialize;

use crate::{
    answer::Answer,
    failure::Failure,
    session::User,
    view::{self, Level, Section},
};

const PAGE_SIZE: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Search {
    q: String,
    show: String,
    page: usize,
}

struct Entry<'a> {
    site: &'a v1::Site,
    status: &'a v1::SiteStatus,
    alarms: &'a [v1::Alarm],
    level: Level,
}

impl<'a> Entry<'a> {
    fn new(status: &'a v1::SiteStatus, alarms: &'a HashMap<String, Vec<v1::Alarm>>) -> Option<Self> {
        let site = status.site.as_ref()?;
        let alarms = alarms.get(&site.site_id).map_or(&[][..], Vec::as_slice);
        // What a row shows as wrong counts at once, before its alarm's delay has run.
        let unmeasured =
            status.readings.len() < site.point_ids.len() || status.readings.iter().any(|it| it.value.is_none());
        let signs = [
            (status.filters.iter().any(|filter| filter.replace), Level::Critical),
            (unmeasured || !status.stale_ids.is_empty(), Level::Warning),
        ];
        let signs = signs.into_iter().filter_map(|(present, level)| present.then_some(level));
        let level = alarms.iter().map(|alarm| alarm.severity().into()).chain(signs).max();
        Some(Self { site, status, alarms, level: level.filter(|_| !site.retired).unwrap_or_default() })
    }

    fn rank(&self) -> impl Ord + use<'a> {
        let exceeds = self.alarms.iter().any(|alarm| alarm.kind.ends_with("limit_exceeded"));
        let unseen = self.alarms.iter().any(|alarm| alarm.acknowledged_by.is_empty());
        (self.site.retired, Reverse((self.level, exceeds, unseen)), &self.site.name, &self.site.site_id)
    }

    fn matches(&self, words: &[String]) -> bool {
        let names = [&self.site.name, &self.site.site_id, &self.site.group_id].into_iter();
        let texts = || names.clone().chain(self.alarms.iter().map(|alarm| &alarm.title));
        words.iter().all(|word| texts().any(|text| text.to_lowercase().contains(word)))
    }
}

pub async fn page(user: User, Query(search): Query<Search>) -> Result<Markup, Failure> {
    // In a task of its own, so that the two answers are made and decoded side by side.
    let alarms = tokio::spawn(user.api.clone().open_alarms_by_site());
    let statuses = user.api.fleet().await?;
    let alarms = alarms.await.expect("listing alarms does not panic");
    let none = HashMap::new();
    let mut entries: Vec<_> =
        statuses.iter().filter_map(|status| Entry::new(status, alarms.as_ref().unwrap_or(&none))).collect();

    let words: Vec<_> = search.q.split_whitespace().map(str::to_lowercase).collect();
    entries.retain(|entry| entry.matches(&words));
    let tiles = tiles(&entries, &search, alarms.is_ok());
    entries.retain(|entry| search.show.is_empty() || entry.level.class() == search.show);
    entries.sort_by_cached_key(Entry::rank);

    let content = html! {
        div.heading {
            h1 { "Fleet" }
            form role="search" action="/" {
                input type="search" name="q" value=(search.q) placeholder="Search sites, groups, alarms" aria-label="Search" maxlength="200";
            }
            @if user.is_admin() { a.button.primary href="/add-site" { "Add site" } }
        }
        div #fleet .stack data-live {
            @match &alarms {
                Err(cause) => p.banner.critical { "Alarms cannot be shown: " (cause.message()) },
                Ok(alarms) => @for outage in alarms.get("").into_iter().flatten() {
                    p.banner.critical { b { (outage.title) } " " (outage.message) }
                },
            }
            (tiles)
            (table(&entries, &search, statuses.is_empty()))
        }
    };
    Ok(view::page(&user, Section::Fleet, "Fleet", content))
}

fn tiles(entries: &[Entry], search: &Search, alarms_known: bool) -> Markup {
    let calm = if alarms_known { "In order" } else { "Not known" };
    let tiles = [
        ("All sites", None),
        ("Act now", Some(Level::Critical)),
        ("Need attention", Some(Level::Warning)),
        (calm, Some(Level::Calm)),
    ];
    html! {
        nav.tiles aria-label="Sites by status" {
            @for (name, level) in tiles {
                @let show = level.map_or("", Level::class);
                @let count = entries.iter().filter(|entry| level.is_none_or(|level| entry.level == level)).count();
                a.tile href=(view::link("/", &[("q", &search.q), ("show", show)])) aria-current=[(search.show == show).then_some("true")] {
                    small { (name) }
                    b class=[(count > 0).then_some(show)] { (whole(count)) }
                }
            }
        }
    }
}

fn whole(count: usize) -> String {
    if count < 1000 { count.to_string() } else { number(count as f64) }
}

fn table(entries: &[Entry], search: &Search, fleet_is_empty: bool) -> Markup {
    let pages = entries.len().div_ceil(PAGE_SIZE).max(1);
    let page = search.page.clamp(1, pages);
    let to_page =
        |page: usize| view::link("/", &[("q", &search.q), ("show", &search.show), ("page", &page.to_string())]);
    html! {
        section.card.flush {
            @if fleet_is_empty {
                p.empty { "No sites yet. An administrator adds the first, and gets the command for its gateway." }
            } @else if entries.is_empty() {
                p.empty { "No site matches." }
            } @else {
                table.fleet {
                    thead { tr { th { "Site" } th { "Status" } th { "Concentration" } th { "Carbon filter" } th { "Advice" } } }
                    tbody { @for entry in entries.iter().skip((page - 1) * PAGE_SIZE).take(PAGE_SIZE) { (row(entry)) } }
                }
            }
            @if pages > 1 {
                footer.heading {
                    span.soft { "Page " (page) " of " (pages) ", worst first" }
                    @if page > 1 { a.button href=(to_page(page - 1)) { "Previous" } }
                    @if page < pages { a.button href=(to_page(page + 1)) { "Next" } }
                }
            }
        }
    }
}

fn row(&Entry { site, status, alarms, level }: &Entry) -> Markup {
    let cell = |label: &str, ids: &[String], answer: fn(&v1::SiteStatus, &str) -> Answer| {
        html! { td data-label=(label) {
            @for id in ids { @if ids.len() > 1 { small { (view::words(id)) } } (answer(status, id)) }
            @if ids.is_empty() { span.soft { "–" } }
        } }
    };
    let mut titles: Vec<_> =
        alarms.iter().map(|alarm| (Reverse(Level::from(alarm.severity())), &alarm.title)).collect();
    titles.sort();
    titles.dedup();
    html! {
        tr class={ "level-" (level.class()) } {
            td {
                a.name href={ "/sites/" (site.site_id) } { (site.name) }
                small { (site.group_id) @if site.simulated { " · Simulated" } }
            }
            td {
                @for (Reverse(level), title) in &titles { (view::tag(*level, title)) }
                @if titles.is_empty() {
                    @match level {
                        _ if site.retired => (view::tag(level, "Retired")),
                        Level::Calm => span.soft { "No alarms" },
                        Level::Warning => (view::tag(level, "Not measuring")),
                        Level::Critical => (view::tag(level, "Replace carbon")),
                    }
                }
            }
            (cell("Concentration", &site.point_ids, Answer::concentration))
            (cell("Carbon filter", &site.bed_ids, Answer::filter))
            (cell("Advice", &site.plant_ids, Answer::advice))
        }
    }
}
