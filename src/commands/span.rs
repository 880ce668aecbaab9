//! The span of a listing or a correction.

use std::str::FromStr;

use api::Timestamp;
use domain::Micros;
use jiff::civil::Date;

use super::remote::{RemoteFlags, parse_time, stored_site};

#[derive(clap::Args, Clone, Copy)]
pub struct SpanFlags {
    /// From this time: RFC 3339, or a date, which begins at the site's midnight
    #[arg(long, value_name = "TIME")]
    from: Option<Bound>,
    /// Up to but not including this time
    #[arg(long, value_name = "TIME")]
    to: Option<Bound>,
}

#[derive(Clone, Copy)]
enum Bound {
    Moment(Micros),
    /// The start of one of the site's own days.
    Day(Date),
}

impl FromStr for Bound {
    type Err = jiff::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // Parsing a date would pass over a time of day behind it.
        if text.contains(['T', 't', ' ']) { parse_time(text).map(Self::Moment) } else { text.parse().map(Self::Day) }
    }
}

/// `None` leaves that end open.
pub struct Span {
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
}

impl SpanFlags {
    pub fn is_given(self) -> bool {
        self.from.is_some() || self.to.is_some()
    }

    pub fn has_both_ends(self) -> bool {
        self.from.is_some() && self.to.is_some()
    }

    pub fn at(self, remote: &RemoteFlags, site_id: &str) -> anyhow::Result<Span> {
        let mut site = None;
        let mut moment = |bound| match bound {
            None => anyhow::Ok(None),
            Some(Bound::Moment(time)) => Ok(api::timestamp(time)),
            Some(Bound::Day(date)) => {
                let site = match &site {
                    Some(site) => site,
                    None => site.insert(remote.call(async |hub| stored_site(&hub, site_id).await)?),
                };
                Ok(api::timestamp(site.timezone.to_timestamp(date.at(0, 0, 0, 0))?.as_microsecond()))
            }
        };
        Ok(Span { start: moment(self.from)?, end: moment(self.to)? })
    }
}
