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
    let (time, rest) = match line.trim_ascii() {
        [b'(', rest @ ..] => {
            let (time, rest) = seconds(rest).or_else(|| date(rest, zone)).ok_or(BAD_TIME)?;
            (Some(time), rest.trim_ascii_start())
        }
        rest => (None, rest),
    };
    let (interface, rest) = rest.split_at(rest.iter().position(u8::is_ascii_whitespace).ok_or(NOT_A_FRAME)?);
    let rest = rest.trim_ascii_start();
    let frame = match (rest.iter().find(|byte| !byte.is_ascii_hexdigit()), rest) {
        (Some(b'#'), [frame @ .., b' ', b'R' | b'T'] | frame) => parse_frame(frame)?,
        _ => screen_frame(rest)?,
    };
    Ok(Entry { time, interface, frame })
}

/// A frame as `cansend` takes it: `123#11AA`, `123#R`, or `123##1...` for CAN FD.
#[inline]
pub fn parse_frame(text: &[u8]) -> Result<Frame, Flaw> {
    let mark = text.iter().position(|byte| *byte == b'#').ok_or(NOT_A_FRAME)?;
    let mut frame = empty_frame(&text[..mark])?;
    let (digits, most) = match &text[mark + 1..] {
        [b'R' | b'r'] | [b'R' | b'r', _] | [b'R' | b'r', _, b'_', _] => {
            return Ok(Frame { kind: FrameKind::Remote, ..frame });
        }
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
fn screen_frame(text: &[u8]) -> Result<Frame, Flaw> {
    let mut words = text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let id = match words.next() {
        Some(b"RX" | b"TX") => words.nth(2), // `-x` adds the direction and two flags.
        id => id,
    };
    let length = match words.next() {
        Some([b'[', digits @ .., b']']) if digits.len() <= 2 => {
            decimal(digits).filter(|(_, rest)| rest.is_empty()).map(|(length, _)| (length, digits.len() == 2))
        }
        Some([b'{', code, b'}']) => hexadecimal(&[*code]).map(|code| (i64::from(code.min(8)), false)),
        _ => None,
    };
    let (length, fd) = length.filter(|(length, _)| *length <= MAX_LENGTH as i64).ok_or(NOT_A_FRAME)?;
    let mut frame = empty_frame(id.ok_or(NOT_A_FRAME)?)?;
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

/// The time before a closing bracket, and what follows that.
#[inline]
fn seconds(text: &[u8]) -> Option<(Micros, &[u8])> {
    let (whole, rest) = decimal(text).filter(|(whole, _)| *whole < MAX_SECONDS)?;
    let (micros, rest) = match rest {
        [b'.', digits @ ..] => {
            let (fraction, rest) = decimal(digits)?;
            match (digits.len() - rest.len()) as u32 {
                places @ ..=6 => (fraction * 10i64.pow(6 - places), rest),
                places => (fraction / 10i64.pow(places - 6), rest),
            }
        }
        _ => (0, rest),
    };
    Some((whole * SECOND + micros, rest.strip_prefix(b")")?))
}

fn date<'a>(text: &'a [u8], zone: &TimeZone) -> Option<(Micros, &'a [u8])> {
    let end = text.iter().position(|byte| *byte == b')')?;
    let local: DateTime = str::from_utf8(&text[..end]).ok()?.parse().ok()?;
    let time = zone.to_timestamp(local).ok()?.as_microsecond();
    (time >= 0).then_some((time, &text[end + 1..]))
}

/// The number of up to 18 digits with which `text` begins, and what follows it.
#[inline]
fn decimal(text: &[u8]) -> Option<(i64, &[u8])> {
    let digits = text.iter().take(18).take_while(|byte| byte.is_ascii_digit());
    let (number, count) =
        digits.fold((0, 0), |(number, count), digit| (number * 10 + i64::from(digit - b'0'), count + 1));
    (count > 0).then_some((number, &text[count..]))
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
