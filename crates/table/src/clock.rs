//! Turns each row's time cells into a moment in UTC.

use domain::{
    Micros,
    time::{DAY, HOUR, SECOND},
};
use jiff::{
    SignedDuration,
    civil::{self, DateTime},
    tz::{AmbiguousOffset, TimeZone},
};

use crate::{
    DateOrder, Error, Options, TimeUnit,
    error::quoted,
    number::Number,
    source::{Record, Source},
    stamp::{Stamp, TimeOfDay},
    time_column::TimeColumn,
};

const EPOCH: DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);
/// 1970-01-01 as a spreadsheet's serial day.
const SPREADSHEET_EPOCH: f64 = 25_569.0;
/// About the year 3000.
const LATEST: f64 = 3.3e16;

/// What a row's time cells say.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    Once(Micros),
    /// A local time in the hour that repeats when summer time ends.
    Twice {
        first: Micros,
        second: Micros,
    },
}

/// A time as it is written: microseconds since 1970 on the file's own clock, and that clock's offset if it is stated.
struct Written {
    local: Micros,
    offset: Option<i32>,
}

pub struct Clock {
    pub column: TimeColumn,
    pub has_used_usual_zone: bool,
    /// The user's, for times that state none.
    zone: Option<TimeZone>,
    /// The header's offset, which holds whatever the zone.
    offset: Option<i32>,
    order: Option<DateOrder>,
    previous: Option<Micros>,
    step: Micros,
}

impl Clock {
    pub fn new(column: TimeColumn, headers: &[String], options: &Options) -> Self {
        let zone = options.timezone.clone();
        Self {
            column,
            has_used_usual_zone: false,
            zone,
            offset: column.stated_offset(headers),
            order: options.date_order,
            previous: None,
            step: 0,
        }
    }

    /// The time of `record`, in a file that runs forwards.
    pub fn read(&mut self, record: &Record, source: &mut Source) -> Result<Micros, Error> {
        let time = match self.moment(record, source, &TimeZone::UTC)? {
            Moment::Once(time) => time,
            // It is the second one once the clock has stepped back.
            Moment::Twice { first, second } => {
                let hourly = self.step == 0 || self.step >= HOUR;
                let passed = self.previous.is_some_and(|previous| first < previous || (first == previous && hourly));
                if passed { second } else { first }
            }
        };
        self.step = self.previous.map_or(0, |previous| time - previous);
        self.previous = Some(time);
        Ok(time)
    }

    /// It looks ahead in `source` only to learn whether days or months come first.
    pub fn moment(&mut self, record: &Record, source: &mut Source, usual_zone: &TimeZone) -> Result<Moment, Error> {
        let written = match self.column {
            TimeColumn::Count { column, unit } => counted(record.cell(column), unit),
            TimeColumn::Calendar { .. } => match self.stamp(record) {
                Ok(stamp) => {
                    if stamp.orders.len() > 1 && self.order.is_none() {
                        self.order = Some(self.settle_order(stamp, record, source)?);
                    }
                    self.dated(stamp, record)
                }
                Err(cause) => Err(cause),
            },
        };
        let moment = written.and_then(|written| self.resolve(written, usual_zone));
        moment.map_err(|cause| Error::at(&source.file, record.line, cause))
    }

    fn stamp(&self, record: &Record) -> Result<Stamp, String> {
        let unreadable = |cell: &str| match cell {
            "" => "the row has no time".to_owned(),
            _ => format!(
                "{} is not a time; write it as 2026-03-02 14:30, or name another column with --time",
                quoted(cell)
            ),
        };
        let cell = record.cell(self.column.first());
        let mut stamp = Stamp::parse(cell).ok_or_else(|| unreadable(cell))?;
        if let TimeColumn::Calendar { time_of_day: Some(column), .. } = self.column {
            let cell = record.cell(column);
            stamp.time_of_day = Some(TimeOfDay::parse(cell).ok_or_else(|| unreadable(cell))?);
        }
        Ok(stamp)
    }

    fn dated(&self, stamp: Stamp, record: &Record) -> Result<Written, String> {
        let order = self.order.filter(|order| stamp.orders.contains(order)).unwrap_or(stamp.orders[0]);
        let local = local(stamp, order).ok_or_else(|| {
            format!(
                "{} does not fit the file's order of day and month; see --date-order",
                quoted(record.cell(self.column.first()))
            )
        })?;
        Ok(Written { local, offset: stamp.time_of_day.and_then(|time| time.offset) })
    }

    fn resolve(&mut self, Written { local, offset }: Written, usual_zone: &TimeZone) -> Result<Moment, String> {
        let at = |seconds: i32| local - Micros::from(seconds) * SECOND;
        if let Some(seconds) = offset.or(self.offset) {
            return Ok(Moment::Once(at(seconds)));
        }
        if !self.has_used_usual_zone && self.zone.is_none() {
            self.has_used_usual_zone = usual_zone.iana_name() != Some("UTC");
        }
        let zone = self.zone.as_ref().unwrap_or(usual_zone);
        let civil = EPOCH.saturating_add(SignedDuration::from_micros(local));
        match zone.to_ambiguous_timestamp(civil).offset() {
            AmbiguousOffset::Unambiguous { offset } => Ok(Moment::Once(at(offset.seconds()))),
            AmbiguousOffset::Fold { before, after } => {
                Ok(Moment::Twice { first: at(before.seconds()), second: at(after.seconds()) })
            }
            AmbiguousOffset::Gap { before, .. } => Err(format!(
                "{civil} does not exist in {}, whose clocks went forward then; for a clock that ignores summer time, \
                 pass --timezone {before}",
                zone.iana_name().unwrap_or("this zone")
            )),
        }
    }

    /// The only order under which every date exists, or under which the rows run on through a midnight.
    fn settle_order(&self, first: Stamp, record: &Record, source: &mut Source) -> Result<DateOrder, Error> {
        let purpose = "find whether days or months come first; pass --date-order dmy, mdy or ymd";
        let mut orders = first.orders.to_vec();
        let (mut previous, mut stamp, mut distance) = (first, first, 0);
        loop {
            orders.retain(|&order| stamp.date(order).is_some());
            let runs_on = |&&order: &&DateOrder| {
                let step = local(stamp, order).zip(local(previous, order)).map(|(now, before)| (now - before).abs());
                stamp.date(order) != previous.date(order) && step.is_some_and(|step| step <= 6 * HOUR)
            };
            if let Some(&order) = orders.iter().find(runs_on).or(orders.first().filter(|_| orders.len() == 1)) {
                return Ok(order);
            }
            let Some(next) = source.peek(distance, purpose)?.filter(|_| !orders.is_empty()) else {
                let date = quoted(record.cell(self.column.first()));
                let cause = format!("{date} could have the day or the month first; pass --date-order dmy, mdy or ymd");
                return Err(Error::at(&source.file, record.line, cause));
            };
            distance += 1;
            if let Some(next) = self.stamp(next).ok().filter(|next| next.orders.len() > 1) {
                (previous, stamp) = (stamp, next);
            }
        }
    }
}

fn counted(cell: &str, unit: TimeUnit) -> Result<Written, String> {
    let micros = Number::parse(cell).map(Number::at_face_value).map(|count| match unit {
        TimeUnit::Elapsed(step) => (count * step).round(),
        // A serial day is exact to about a millisecond.
        TimeUnit::Spreadsheet => ((count - SPREADSHEET_EPOCH) * DAY as f64 / 1e3).round() * 1e3,
    });
    let micros = micros.filter(|micros| micros.abs() < LATEST);
    let micros = micros.ok_or_else(|| format!("{} is not a time; see --time and --time-unit", quoted(cell)))? as Micros;
    let offset = if unit == TimeUnit::Spreadsheet { None } else { Some(0) };
    Ok(Written { local: micros, offset })
}

/// Microseconds since 1970 on the file's own clock.
fn local(stamp: Stamp, order: DateOrder) -> Option<Micros> {
    let midnight = stamp.date(order)?.duration_since(EPOCH.date()).as_secs() * SECOND;
    Some(midnight + stamp.time_of_day.unwrap_or_default().since_midnight)
}
