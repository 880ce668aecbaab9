//! The span of a listing, in which a time without an offset is the site's.

use std::str::FromStr;

use anyhow::bail;
use api::Timestamp;
use jiff::{
    civil::DateTime,
    tz::{AmbiguousOffset, TimeZone},
};

use super::remote::{RemoteFlags, stored_site};

#[derive(Clone, Copy)]
enum SiteTime {
    Absolute(jiff::Timestamp),
    /// As the site's clocks show it.
    Local(DateTime),
}

impl FromStr for SiteTime {
    type Err = jiff::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self::Absolute).or_else(|_| text.parse().map(Self::Local))
    }
}

impl RemoteFlags {
    /// The moment that a time stands for. Only one without an offset needs to ask for the site's zone.
    fn moment(&self, site_id: &str, time: Option<SiteTime>) -> anyhow::Result<Option<Timestamp>> {
        let moment = match time {
            None => return Ok(None),
            Some(SiteTime::Absolute(moment)) => moment,
            Some(SiteTime::Local(time)) => {
                in_zone(time, &self.call(async |hub| stored_site(&hub, site_id).await)?.timezone)?
            }
        };
        Ok(api::timestamp(moment.as_microsecond()))
    }
}

fn in_zone(time: DateTime, zone: &TimeZone) -> anyhow::Result<jiff::Timestamp> {
    let candidates = zone.to_ambiguous_timestamp(time);
    // A day begins at the first of its midnights.
    if let AmbiguousOffset::Fold { before, after } = candidates.offset()
        && time != time.start_of_day()
    {
        bail!("the site's clocks show {time} twice; write {time}{before} or {time}{after}");
    }
    Ok(candidates.compatible()?)
}

#[derive(clap::Args, Clone, Copy)]
pub struct SpanFlags {
    /// From this time: RFC 3339, or a date or a date and time in the site's zone
    #[arg(long, value_name = "TIME")]
    from: Option<SiteTime>,
    /// Up to but not including this time
    #[arg(long, value_name = "TIME")]
    to: Option<SiteTime>,
}

/// `None` leaves that end open.
pub struct Span {
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
}

impl SpanFlags {
    pub fn at(self, remote: &RemoteFlags, site_id: &str) -> anyhow::Result<Span> {
        Ok(Span { start: remote.moment(site_id, self.from)?, end: remote.moment(site_id, self.to)? })
    }
}
