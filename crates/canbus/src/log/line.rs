//! One line of candump's output, in the log form (`-l`, `-L`) or the screen form.

use domain::{Micros, time::SECOND};
use jiff::{civil::DateTime, tz::TimeZone};

use crate::{
    Frame, FrameKind, Id,
    frame::{ERROR_FLAG, MAX_LENGTH},
};

/// Why a line is not a frame.
pub type Flaw = &'static str;

const NOT_A_FRAME: Flaw = "it is not a frame as candump writes one";
const BAD_TIME: Flaw = "its time is neither seconds nor a date";
const BAD_DATA: Flaw = "its data is not whole bytes in hexadecimal";
/// The end of the year 9999.
const MAX_SECONDS: i64 = 253_402_207_200;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry<'a> {
    /// The screen form has no times unless candump was asked for them.
    pub time: Option<Micros>,
    pub interface: &'a [u8],
    pub frame: Frame,
}

/// Blank lines, comments, and the indented details that `candump -e` puts under an error frame.
pub(super) fn is_remark(line: &[u8]) -> bool {
    let text = line.trim_ascii_start();
    matches!(text.first(), None | Some(b'#')) || line[0] == b'\t' && !text.iter().any(|byte| b"#[".contains(byte))
}

/// `zone` is that of the dates which `candump -tA` writes in local time.
#[inline]
pub(super) fn parse<'a>(line: &'a [u8], zone: &TimeZone) -> Result<Entry<'a>, Flaw> {
    let mut rest = line.trim_ascii();
    let mut time = None;
    if let Some(opened) = rest.strip_prefix(b"(") {
        let end = opened.iter().position(|byte| *byte == b')').ok_or(BAD_TIME)?;
        time = Some(seconds(&opened[..end]).or_else(|| date(&opened[..end], zone)).ok_or(BAD_TIME)?);
        rest = &opened[end + 1..];
    }
    let mut words = rest.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let interface = words.next().ok_or(NOT_A_FRAME)?;
    let mut word = words.next().ok_or(NOT_A_FRAME)?;
    if word == b"RX" || word == b"TX" {
        word = words.nth(2).ok_or(NOT_A_FRAME)?; // `-x` adds the direction and two flags.
    }
    let frame = if word.contains(&b'#') {
        // Anything but the direction here is the start of another line, written over a torn one.
        if words.any(|word| word.len() > 1) {
            return Err(NOT_A_FRAME);
        }
        parse_frame(word)?
    } else {
        screen_frame(word, words)?
    };
    Ok(Entry { time, interface, frame })
}

/// A frame as `cansend` takes it: `123#11AA`, `123#R`, or `123##1...` for CAN FD.
#[inline]
pub fn parse_frame(text: &[u8]) -> Result<Frame, Flaw> {
    let mark = text.iter().position(|byte| *byte == b'#').ok_or(NOT_A_FRAME)?;
    let mut frame = empty_frame(&text[..mark])?;
    let (digits, most) = match &text[mark + 1..] {
        [b'R' | b'r', ..] => return Ok(Frame { kind: FrameKind::Remote, ..frame }),
        [b'#', _flags, digits @ ..] => {
            frame.kind = FrameKind::Fd;
            (digits, MAX_LENGTH)
        }
        [digits @ .., b'_', _] | digits => (digits, 8),
    };
    if digits.len() % 2 == 1 || digits.len() > 2 * most {
        return Err(BAD_DATA);
    }
    for (byte, pair) in frame.bytes.iter_mut().zip(digits.chunks_exact(2)) {
        *byte = hexadecimal(pair).ok_or(BAD_DATA)? as u8;
    }
    frame.length = (digits.len() / 2) as u8;
    Ok(frame)
}

/// `123 [2] 11 AA`. CAN FD has two digits of length, and `-8` puts a length code in braces.
fn screen_frame<'a>(id: &[u8], mut words: impl Iterator<Item = &'a [u8]>) -> Result<Frame, Flaw> {
    let length = match words.next() {
        Some([b'[', digits @ .., b']']) if digits.len() <= 2 => {
            decimal(digits).map(|length| (length, digits.len() == 2))
        }
        Some([b'{', code, b'}']) => hexadecimal(&[*code]).map(|code| (i64::from(code.min(8)), false)),
        _ => None,
    };
    let (length, fd) = length.filter(|(length, _)| *length <= MAX_LENGTH as i64).ok_or(NOT_A_FRAME)?;
    let mut frame = empty_frame(id)?;
    let mut words = words.peekable();
    if words.next_if_eq(&b"remote".as_slice()).is_some() {
        return Ok(Frame { kind: FrameKind::Remote, ..frame });
    }
    for byte in &mut frame.bytes[..length as usize] {
        *byte = words.next().filter(|word| word.len() == 2).and_then(hexadecimal).ok_or(BAD_DATA)? as u8;
    }
    frame.length = length as u8;
    if fd {
        frame.kind = FrameKind::Fd;
    }
    Ok(frame)
}

#[inline]
fn empty_frame(id: &[u8]) -> Result<Frame, Flaw> {
    let (id, kind) = match (id.len(), hexadecimal(id)) {
        (1..=3, Some(number @ ..0x800)) => (Id::Standard(number as u16), FrameKind::Classic),
        (4..=8, Some(number @ ..ERROR_FLAG)) => (Id::Extended(number), FrameKind::Classic),
        (8, Some(number)) if number >> 29 == 1 => (Id::Extended(number ^ ERROR_FLAG), FrameKind::Error),
        _ => return Err("its ID is not one of 11 or 29 bits in hexadecimal"),
    };
    Ok(Frame { id, kind, length: 0, bytes: [0; MAX_LENGTH] })
}

#[inline]
fn seconds(text: &[u8]) -> Option<Micros> {
    let (whole, fraction) = match text.iter().position(|byte| *byte == b'.') {
        Some(point) => (&text[..point], &text[point + 1..]),
        None => (text, b"0".as_slice()),
    };
    let micros = match fraction.len() as u32 {
        digits @ ..=6 => decimal(fraction)? * 10i64.pow(6 - digits),
        digits => decimal(fraction)? / 10i64.pow(digits - 6),
    };
    decimal(whole).filter(|whole| *whole < MAX_SECONDS).map(|whole| whole * SECOND + micros)
}

fn date(text: &[u8], zone: &TimeZone) -> Option<Micros> {
    let local: DateTime = str::from_utf8(text).ok()?.parse().ok()?;
    Some(zone.to_timestamp(local).ok()?.as_microsecond()).filter(|time| *time >= 0)
}

#[inline]
fn decimal(digits: &[u8]) -> Option<i64> {
    let add = |number, digit: &u8| digit.is_ascii_digit().then(|| number * 10 + i64::from(digit - b'0'));
    if (1..=18).contains(&digits.len()) { digits.iter().try_fold(0, add) } else { None }
}

/// By table, because whether a digit of data is a letter cannot be predicted.
#[inline]
fn hexadecimal(digits: &[u8]) -> Option<u32> {
    const VALUES: [u8; 256] = {
        let (mut values, mut byte) = ([u8::MAX; 256], 0);
        while byte < 256 {
            if let Some(value) = (byte as u8 as char).to_digit(16) {
                values[byte] = value as u8;
            }
            byte += 1;
        }
        values
    };
    let values = digits.iter().map(|digit| VALUES[usize::from(*digit)]);
    let (number, seen) = values.fold((0, 0), |(number, seen), value| (number << 4 | u32::from(value), seen | value));
    (seen < 16).then_some(number)
}
