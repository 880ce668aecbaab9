//! Which site and gateway each of a file's sources goes to.

use std::collections::BTreeMap;

use domain::{Site, site::Subject};
use table::quoted;

use super::{
    findings::{Findings, some_of},
    fleet::Fleet,
    read::Source,
};

/// The sources that go to each site, by their numbers.
pub fn by_site(
    sources: &[Source],
    fleet: &Fleet,
    is_forced: bool,
    findings: &mut Findings,
) -> BTreeMap<String, Vec<usize>> {
    let mut sites: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for (index, source) in sources.iter().enumerate() {
        sites.entry(source.site.clone()).or_default().push(index);
    }
    let listed = |sites: &BTreeMap<String, _>| some_of(&sites.keys().map(|name| quoted(name)).collect::<Vec<_>>());
    let Some(chosen) = &fleet.chosen else {
        let (known, unknown): (_, BTreeMap<_, _>) = sites.into_iter().partition(|(site, _)| fleet.has(site));
        if !unknown.is_empty() {
            let text =
                format!("there is no site {} that this token can see; see `vocfleet site list`", listed(&unknown));
            findings.doubt(None, &text, is_forced, "leaves out the rows of unknown sites");
        }
        return known;
    };
    // A file of one site may call it anything but another site's name.
    let is_of_one_site = sites.len() == 1 && !fleet.is_passed_over(&sources[0].site);
    let own_name = if is_of_one_site { &sources[0].site } else { chosen };
    let Some(own) = sites.remove(own_name) else {
        let advice = "Choose rows with --where, or pass --ignore with the column of sites to take them all";
        findings.problem(None, format!("the file has rows of {}, and none of {chosen:?}. {advice}", listed(&sites)));
        return BTreeMap::new();
    };
    if !sites.is_empty() {
        findings.note(None, format!("the rows of other sites are left out: {}", listed(&sites)));
    }
    BTreeMap::from([(chosen.clone(), own)])
}

/// The gateway that a source goes to, or `None` if the user has chosen another. `is_alone` if the site has no other
/// source.
pub fn gateway<'a>(
    site: &'a Site,
    source: &Source,
    chosen: Option<&str>,
    is_alone: bool,
) -> Result<Option<&'a str>, String> {
    let named = |gateway_id: &str| site.subject(Subject::Gateway, gateway_id);
    match chosen {
        Some(chosen) => Ok(Some(named(chosen)?).filter(|chosen| is_alone || source.gateway == *chosen)),
        None if is_alone => {
            let found = named(&source.gateway).or_else(|problem| named("").map_err(|_| problem));
            found.map(Some).map_err(|problem| format!("{problem}; see --gateway"))
        }
        None if source.gateway.is_empty() => Err(format!("some rows of site {:?} name no gateway", site.id)),
        None => named(&source.gateway).map(Some),
    }
}
