//! Numbers as they are written in different countries.

use crate::Decimal;

/// What a cell says, before the file's decimal mark is known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    /// The same under either mark.
    Whole(f64),
    /// Can only be read with this mark.
    Marked(f64, Decimal),
    /// Such as `1.234`: `fraction` if `mark` is the decimal mark, and `thousands` if it is not.
    Either { fraction: f64, thousands: f64, mark: Decimal },
}

impl Number {
    pub fn parse(cell: &str) -> Option<Self> {
        Self::parse_ascii(cell).or_else(|| {
            let grouping = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];
            let cell = cell.trim_start_matches('\'').replace('−', "-");
            let whole = cell.split(['.', ',']).next()?;
            if whole.contains(grouping) && !is_grouped(whole, &grouping) {
                return None;
            }
            let bare = whole.replace(grouping, "") + &cell[whole.len()..];
            Self::parse_ascii(&bare).or_else(|| Self::parse_separated(&bare))
        })
    }

    fn parse_ascii(cell: &str) -> Option<Self> {
        let value = finite(cell)?;
        Some(match cell.bytes().position(|byte| byte == b'.') {
            None => Self::Whole(value),
            Some(point) if cell.len() == point + 4 && is_grouped(cell, &['.']) => {
                Self::Either { fraction: value, thousands: (value * 1e3).round(), mark: Decimal::Point }
            }
            Some(_) => Self::Marked(value, Decimal::Point),
        })
    }

    /// A number with a comma, or with several points.
    fn parse_separated(cell: &str) -> Option<Self> {
        let read = |mark: char, separator: char| {
            let (whole, fraction) = cell.split_once(mark).unwrap_or((cell, ""));
            if whole.contains(separator) && !is_grouped(whole, &[separator]) {
                return None;
            }
            finite(&format!("{}.{fraction}", whole.replace(separator, "")))
        };
        match (read('.', ','), read(',', '.')) {
            (Some(thousands), Some(fraction)) => Some(Self::Either { fraction, thousands, mark: Decimal::Comma }),
            (Some(value), None) => Some(Self::Marked(value, Decimal::Point)),
            (None, Some(value)) => Some(Self::Marked(value, Decimal::Comma)),
            (None, None) => None,
        }
    }

    /// The mark that this number proves the file to use.
    pub fn proves(self) -> Option<Decimal> {
        match self {
            Self::Marked(_, mark) => Some(mark),
            _ => None,
        }
    }

    /// The value in a file that uses `decimal`, if it can be written so there.
    pub fn with(self, decimal: Decimal) -> Option<f64> {
        match self {
            Self::Whole(value) => Some(value),
            Self::Marked(value, mark) => (mark == decimal).then_some(value),
            Self::Either { fraction, thousands, mark } => Some(if mark == decimal { fraction } else { thousands }),
        }
    }

    /// The value with a lone mark taken as the decimal one.
    pub fn at_face_value(self) -> f64 {
        match self {
            Self::Whole(value) | Self::Marked(value, _) | Self::Either { fraction: value, .. } => value,
        }
    }
}

fn finite(text: &str) -> Option<f64> {
    text.parse().ok().filter(|value: &f64| value.is_finite())
}

/// Whether `text` is digits in threes, as in `-12,345,678`.
fn is_grouped(text: &str, separators: &[char]) -> bool {
    let digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let mut groups = text.trim_start_matches(['-', '+']).split(separators);
    groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && digits(first) && !first.starts_with('0'))
        && groups.all(|group| group.len() == 3 && digits(group))
}

/// The value of a word that stands in a column of numbers: NaN for one that means "no value".
pub fn word(cell: &str) -> Option<f64> {
    match cell.to_lowercase().as_str() {
        "" | "-" | "--" | "---" | "–" | "—" | "." | "?" | "na" | "n/a" | "n.a." | "nan" | "-nan" | "<na>" | "null"
        | "none" | "nil" | "\\n" | "missing" | "inf" | "-inf" | "+inf" | "infinity" | "-infinity" | "#n/a" | "#nv"
        | "#div/0!" | "#value!" | "#num!" | "#ref!" | "#null!" | "#name?" => Some(f64::NAN),
        "true" | "yes" | "on" => Some(1.0),
        "false" | "no" | "off" => Some(0.0),
        _ => None,
    }
}
