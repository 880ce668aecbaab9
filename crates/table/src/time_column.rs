//! Which columns hold a table's time.

use crate::{
    Options, TimeUnit,
    error::quoted,
    names,
    number::Number,
    source::Record,
    stamp::{self, Stamp, TimeOfDay},
};

#[derive(Clone, Copy, Debug)]
pub enum TimeColumn {
    /// Dates, with the time of day in the same cell or in a column of its own.
    Calendar {
        date: usize,
        time_of_day: Option<usize>,
    },
    Count {
        column: usize,
        unit: TimeUnit,
    },
}

impl TimeColumn {
    /// By the name in `options`, or else by what the first records hold and how their columns are named.
    pub fn find(headers: &[String], sample: &[Record], options: &Options) -> Result<Self, String> {
        let survey = Survey { headers, sample, options };
        let Some(name) = &options.time else { return survey.search() };
        match name.split_once(',').filter(|_| names::matches(headers, name).is_empty()) {
            Some((date, time)) => {
                Ok(Self::Calendar { date: names::find(headers, date)?, time_of_day: Some(names::find(headers, time)?) })
            }
            None => survey.starting_from(names::find(headers, name)?),
        }
    }

    pub fn first(self) -> usize {
        match self {
            Self::Calendar { date: column, .. } | Self::Count { column, .. } => column,
        }
    }

    /// The offset that a header such as `Time (UTC)` states.
    pub fn stated_offset(self, headers: &[String]) -> Option<i32> {
        match self {
            Self::Calendar { time_of_day: Some(column), .. } => stated_offset(&headers[column]),
            _ => None,
        }
        .or_else(|| stated_offset(&headers[self.first()]))
    }
}

/// The offset in a text such as `time_utc` or `(UTC-05:00) Eastern Time`.
pub fn stated_offset(text: &str) -> Option<i32> {
    let text = text.to_ascii_lowercase().replace(" +", "+");
    let text = ('0'..='9').fold(text, |text, digit| text.replace(&format!(" -{digit}"), &format!("-{digit}")));
    let mut parts = text.split([' ', '_', '(', ')', '[', ']', ',']);
    parts.find(|part| part.starts_with("utc") || part.starts_with("gmt")).and_then(stamp::offset)
}

struct Survey<'a> {
    headers: &'a [String],
    sample: &'a [Record],
    options: &'a Options,
}

impl Survey<'_> {
    fn cells(&self, column: usize) -> impl Iterator<Item = &str> {
        self.sample
            .iter()
            .map(move |record| record.cell(column))
            .filter(|cell| cell.contains(|c: char| c.is_ascii_digit()))
    }

    fn mostly(&self, column: usize, test: impl Fn(&str) -> bool) -> bool {
        let passing = self.cells(column).filter(|cell| test(cell)).count();
        passing > 0 && 2 * passing >= self.cells(column).count()
    }

    fn is_named(&self, column: usize) -> bool {
        names::names_time(&self.headers[column])
    }

    /// Plain numbers such as 20260302 or 12.30 count as times only under a name that says so.
    fn holds(&self, column: usize, parses: impl Fn(&str) -> bool) -> bool {
        self.mostly(column, |cell| parses(cell) && (self.is_named(column) || Number::parse(cell).is_none()))
    }

    fn holds_dates(&self, column: usize) -> bool {
        self.holds(column, |cell| Stamp::parse(cell).is_some())
    }

    fn holds_times_of_day(&self, column: usize) -> bool {
        self.holds(column, |cell| TimeOfDay::parse(cell).is_some())
    }

    fn search(&self) -> Result<TimeColumn, String> {
        let columns = || 0..self.headers.len();
        let rank = |&column: &usize| {
            let header = &self.headers[column];
            (names::plain(header) != "time", stated_offset(header).is_none(), !self.is_named(column))
        };
        let dated = columns().filter(|&column| self.holds_dates(column)).min_by_key(rank);
        let named = || columns().filter(|&column| self.is_named(column)).min_by_key(rank);
        let column = dated
            .or_else(named)
            .ok_or_else(|| format!("no time column among {}; name it with --time", names::listed(self.headers)))?;
        self.starting_from(column)
    }

    fn starting_from(&self, column: usize) -> Result<TimeColumn, String> {
        if let Some(unit) = self.options.time_unit.filter(|_| self.mostly(column, |cell| Number::parse(cell).is_some()))
        {
            return Ok(TimeColumn::Count { column, unit });
        }
        let others = || (0..self.headers.len()).filter(move |&other| other != column);
        if self.holds_times_of_day(column) {
            let dates = others().filter(|&other| self.holds_dates(other));
            if let Some(date) = dates.min_by_key(|&other| (other.abs_diff(column), other)) {
                return Ok(TimeColumn::Calendar { date, time_of_day: Some(column) });
            }
        }
        if self.mostly(column, |cell| Stamp::parse(cell).is_some()) {
            let mut times = self.cells(column).filter_map(|cell| Stamp::parse(cell)?.time_of_day);
            let dates_only = times.all(|time| time.since_midnight == 0);
            let partners = others().filter(|&other| dates_only && self.holds_times_of_day(other));
            let time_of_day = partners.min_by_key(|&other| (other.abs_diff(column), other < column));
            return Ok(TimeColumn::Calendar { date: column, time_of_day });
        }
        self.counted(column)
    }

    fn counted(&self, column: usize) -> Result<TimeColumn, String> {
        let header = &self.headers[column];
        let Some(first) = self.cells(column).find_map(Number::parse).map(Number::at_face_value) else {
            if self.holds_times_of_day(column) {
                return Err(format!("column {} has times of day without dates; pass --time DATE,TIME", quoted(header)));
            }
            // The first row's own error will show the cell.
            return Ok(TimeColumn::Calendar { date: column, time_of_day: None });
        };
        let stated = names::words(header).iter().find_map(|word| word.parse().ok());
        // Unix time between 1990 and 2100, in whichever unit puts it there.
        let unix = [1e6, 1e3, 1.0, 1e-3].into_iter().find(|step| (6.3e14..4.1e15).contains(&(first * step)));
        let unit = stated.or(unix.map(TimeUnit::Elapsed)).ok_or_else(|| {
            format!(
                "the time column {} holds plain numbers such as {first}; say what they count with --time-unit s, min, \
                 h, d or excel",
                quoted(header)
            )
        })?;
        Ok(TimeColumn::Count { column, unit })
    }
}
