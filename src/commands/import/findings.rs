//! What the user must hear about a file before any of it is stored.

use std::collections::BTreeMap;

use anyhow::bail;

const SITES_SHOWN: usize = 5;
const FINDINGS_SHOWN: usize = 20;

/// Each text once, with the sites that it holds for.
#[derive(Default)]
struct Texts(BTreeMap<String, Vec<String>>);

impl Texts {
    fn add(&mut self, site: Option<&str>, text: String) {
        let sites = self.0.entry(text).or_default();
        if let Some(site) = site.filter(|site| sites.last().is_none_or(|last| last != site)) {
            sites.push(site.to_owned());
        }
    }

    fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (text, sites) in self.0.iter().take(FINDINGS_SHOWN) {
            lines.push(match sites.len() {
                0 => text.clone(),
                1 => format!("site {}: {text}", sites[0]),
                _ => format!("sites {}: {text}", some_of(sites)),
            });
        }
        if self.0.len() > FINDINGS_SHOWN {
            lines.push(format!("and {} more", self.0.len() - FINDINGS_SHOWN));
        }
        lines
    }
}

/// The first few names of a list, and how many follow.
pub fn some_of(names: &[String]) -> String {
    if names.len() <= SITES_SHOWN {
        return names.join(", ");
    }
    format!("{} and {} more", names[..SITES_SHOWN].join(", "), names.len() - SITES_SHOWN)
}

/// Each is about one site, or with `None` about the whole file.
#[derive(Default)]
pub struct Findings {
    notes: Texts,
    problems: Texts,
}

impl Findings {
    pub fn note(&mut self, site: Option<&str>, text: impl ToString) {
        self.notes.add(site, text.to_string());
    }

    pub fn problem(&mut self, site: Option<&str>, text: impl ToString) {
        self.problems.add(site, text.to_string());
    }

    /// A problem that `--force` turns into a note. `way_out` says what is then done, as in "leaves them out".
    pub fn doubt(&mut self, site: Option<&str>, text: &str, is_forced: bool, way_out: &str) {
        if is_forced {
            self.note(site, format!("{text}. The import {way_out}"));
        } else {
            self.problem(site, format!("{text}. With --force, the import {way_out}"));
        }
    }

    pub fn notes(&self) -> Vec<String> {
        self.notes.lines()
    }

    pub fn require_no_problem(&self) -> anyhow::Result<()> {
        match &self.problems.lines()[..] {
            [] => Ok(()),
            [problem] => bail!("{problem}"),
            problems => bail!("there are several problems\n- {}", problems.join("\n- ")),
        }
    }
}
