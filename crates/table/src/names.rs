//! Finding a column by the name that a person would give it.

use crate::error::quoted;

/// A name without its case, spaces and punctuation.
pub fn plain(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

pub fn words(name: &str) -> Vec<String> {
    name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

pub fn names_time(name: &str) -> bool {
    const NAMES: [&str; 14] = [
        "time",
        "date",
        "datetime",
        "timestamp",
        "epoch",
        "elapsed",
        "day",
        "zeit",
        "datum",
        "fecha",
        "heure",
        "시간",
        "일시",
        "날짜",
    ];
    words(name).iter().any(|word| NAMES.contains(&word.as_str()))
}

/// The columns that `name` could mean: spelled exactly, else loosely, else with a unit in brackets after it.
/// `#3` is the third column.
pub fn matches(headers: &[String], name: &str) -> Vec<usize> {
    let name = name.trim();
    let loose = plain(name);
    let position = name.strip_prefix('#').and_then(|number| number.parse::<usize>().ok());
    type Test<'a> = &'a dyn Fn(usize, &str) -> bool;
    let tests: [Test; 4] = [
        &|_, header| header == name,
        &|index, _| position == Some(index + 1),
        &|_, header| position.is_none() && !loose.is_empty() && plain(header) == loose,
        &|_, header| !loose.is_empty() && header.split_once(['(', '[']).is_some_and(|(bare, _)| plain(bare) == loose),
    ];
    let passing =
        |test: &Test| -> Vec<usize> { (0..headers.len()).filter(|&index| test(index, &headers[index])).collect() };
    tests.iter().map(passing).find(|found| !found.is_empty()).unwrap_or_default()
}

pub fn find(headers: &[String], name: &str) -> Result<usize, String> {
    match matches(headers, name)[..] {
        [column] => Ok(column),
        [] => Err(format!(
            "no column {}; the columns are {}. If it has another name here, pass --column {}",
            quoted(name),
            listed(headers),
            quoted(&format!("{name}=NAME"))
        )),
        [first, second, ..] => Err(format!(
            "{} could be column #{} ({}) or #{} ({}); choose with --column {}",
            quoted(name),
            first + 1,
            quoted(&headers[first]),
            second + 1,
            quoted(&headers[second]),
            quoted(&format!("{name}=#{}", first + 1))
        )),
    }
}

pub fn listed(names: &[String]) -> String {
    const SHOWN: usize = 40;
    let named = names.iter().filter(|name| !name.is_empty());
    let shown: Vec<_> = named.take(SHOWN).map(|name| quoted(name)).collect();
    shown.join(", ") + if names.len() > SHOWN { " and more" } else { "" }
}
