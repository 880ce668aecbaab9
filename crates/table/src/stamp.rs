//! The spellings of a date, a time of day and an offset.

use domain::{
    Micros,
    time::{DAY, HOUR, MINUTE, SECOND},
};
use jiff::civil::Date;

use crate::DateOrder::{self, DayFirst, MonthFirst, YearFirst};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// A date whose fields may still be in an unknown order, with the time of day if the cell has one.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    fields: [i64; 3],
    /// The orders that the spelling allows.
    pub orders: &'static [DateOrder],
    pub time_of_day: Option<TimeOfDay>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct TimeOfDay {
    pub since_midnight: Micros,
    /// Seconds east of UTC.
    pub offset: Option<i32>,
}

impl Stamp {
    pub fn parse(cell: &str) -> Option<Self> {
        let mut text = Cursor(cell);
        if text.name(&WEEKDAYS).is_some() {
            text.skip(&[' ', ',']);
        }
        let (fields, orders) = text.compact_date().or_else(|| text.date())?;
        text.skip(&[' ', ',', '.', 'T', 't', '_', '\u{a0}']);
        let time_of_day = if text.0.is_empty() { None } else { Some(text.time_of_day()?) };
        let stamp = Self { fields, orders, time_of_day };
        orders.iter().any(|&order| stamp.date(order).is_some()).then_some(stamp)
    }

    pub fn date(&self, order: DateOrder) -> Option<Date> {
        let [a, b, c] = self.fields;
        let (year, month, day) = match order {
            DayFirst => (c, b, a),
            MonthFirst => (c, a, b),
            YearFirst => (a, b, c),
        };
        let year = match year {
            0..70 => year + 2000,
            70..100 => year + 1900,
            1900..3000 => year,
            _ => return None,
        };
        Date::new(year as i16, month.try_into().ok()?, day.try_into().ok()?).ok()
    }
}

impl TimeOfDay {
    /// A cell that holds only a time of day, such as `7:11 PM` or `18.00.00`.
    pub fn parse(cell: &str) -> Option<Self> {
        Cursor(cell).time_of_day()
    }
}

/// Seconds east of UTC in `Z`, `UTC`, `+01:00`, `-0500` or `GMT+9`.
pub fn offset(text: &str) -> Option<i32> {
    if text.eq_ignore_ascii_case("z") {
        return Some(0);
    }
    let mut text = Cursor(text);
    if text.name(&["utc", "gmt"]).is_some() && text.0.is_empty() {
        return Some(0);
    }
    let sign = if text.eat(&['+']) { 1 } else { text.eat(&['-', '−']).then_some(-1)? };
    let (hours, minutes) = match text.digits()? {
        (both, 4) => (both / 100, both % 100),
        (hours, _) => (hours, if text.eat(&[':']) { text.digits()?.0 } else { 0 }),
    };
    (text.0.is_empty() && hours <= 18 && minutes < 60).then(|| (sign * (hours * 3600 + minutes * 60)) as i32)
}

type DateFields = ([i64; 3], &'static [DateOrder]);

/// The text that is still to be read.
struct Cursor<'a>(&'a str);

impl Cursor<'_> {
    fn eat(&mut self, any: &[char]) -> bool {
        self.0.strip_prefix(any).map(|rest| self.0 = rest).is_some()
    }

    fn skip(&mut self, any: &[char]) {
        self.0 = self.0.trim_start_matches(any);
    }

    /// A run of digits: its value and its length.
    fn digits(&mut self) -> Option<(i64, usize)> {
        let length = self.0.bytes().take_while(u8::is_ascii_digit).count();
        let value = self.0[..length].parse().ok()?;
        self.0 = &self.0[length..];
        Some((value, length))
    }

    /// The position, from 1, of the name that comes next, whole or cut to three letters or more.
    fn name(&mut self, names: &[&str]) -> Option<i64> {
        let length = self.0.bytes().take_while(u8::is_ascii_alphabetic).count();
        let word = self.0.get(..length).filter(|word| word.len() >= 3)?;
        let index = names.iter().position(|name| name.get(..length).is_some_and(|n| n.eq_ignore_ascii_case(word)))?;
        self.0 = &self.0[length..];
        Some(index as i64 + 1)
    }

    /// `20260302`, alone or before a time.
    fn compact_date(&mut self) -> Option<DateFields> {
        let length = self.0.bytes().take_while(u8::is_ascii_digit).count();
        if !matches!(length, 8 | 12 | 14) {
            return None;
        }
        let number: i64 = self.0[..8].parse().ok()?;
        self.0 = &self.0[8..];
        (number >= 19_000_000).then_some(([number / 10_000, number / 100 % 100, number % 100], &[YearFirst]))
    }

    fn date(&mut self) -> Option<DateFields> {
        let mut fields = [0; 3];
        let mut lengths = [0; 3];
        let mut dotted = false;
        for index in 0..3 {
            if index > 0 {
                dotted = self.0.starts_with('.');
                // Bare spaces separate only around a month's name: `1 234 567` is a number.
                let before = self.0;
                self.skip(&['-', '/', '.', ' ', ',']);
                let separator = &before[..before.len() - self.0.len()];
                let named = lengths[..index].contains(&0) || self.0.starts_with(char::is_alphabetic);
                if !named && !separator.contains(['-', '/', '.']) {
                    return None;
                }
            }
            (fields[index], lengths[index]) = self.digits().or_else(|| Some((self.name(&MONTHS)?, 0)))?;
        }
        let orders: &[DateOrder] = match lengths {
            [4, 0..=2, 1..=2] => &[YearFirst],
            [0, 1..=2, 2 | 4] => &[MonthFirst],
            [1..=2, 0, 2 | 4] => &[DayFirst],
            [1..=2, 1..=2, 4] if dotted => &[DayFirst],
            [1..=2, 1..=2, 4] | [1, 1..=2, 2] => &[DayFirst, MonthFirst],
            [2, 1..=2, 1..=2] if dotted => &[DayFirst, YearFirst],
            [2, 1..=2, 1..=2] => &[DayFirst, MonthFirst, YearFirst],
            _ => return None,
        };
        Some((fields, orders))
    }

    /// Reads to the end of the text.
    fn time_of_day(&mut self) -> Option<TimeOfDay> {
        let (mut hour, minute, second) = match self.digits()? {
            (all, 6) => (all / 10_000, all / 100 % 100, Some(all % 100)),
            (both, 4) => (both / 100, both % 100, None),
            (hour, 1..=2) if self.eat(&[':', '.']) => {
                let minute = self.digits().filter(|&(_, length)| length == 2)?.0;
                (hour, minute, if self.eat(&[':', '.']) { Some(self.digits()?.0) } else { None })
            }
            _ => return None,
        };
        let mut fraction = 0;
        if second.is_some() && self.eat(&['.', ',']) {
            let (digits, length) = self.digits().filter(|&(_, length)| length <= 12)?;
            fraction = digits * SECOND / 10_i64.pow(length as u32);
        }
        self.skip(&[' ', '\u{a0}', '\u{202f}']);
        if let Some(half) = ["am", "pm"].iter().position(|h| self.0.get(..2).is_some_and(|t| t.eq_ignore_ascii_case(h)))
        {
            hour = (1..=12).contains(&hour).then(|| hour % 12 + 12 * half as i64)?;
            self.0 = self.0[2..].trim_start();
        }
        let second = second.unwrap_or(0);
        if minute > 59 || second > 60 {
            return None;
        }
        let offset = if self.0.is_empty() { None } else { Some(offset(self.0)?) };
        let since_midnight = hour * HOUR + minute * MINUTE + second * SECOND + fraction;
        // Analysers end a day at 24:00.
        (since_midnight <= DAY).then_some(TimeOfDay { since_midnight, offset })
    }
}
