//! Text from elsewhere, made fit to show.

use std::borrow::Cow;

/// Whether a character steers a display: C0, DEL, C1, or a bidirectional embedding, override or isolate.
pub fn is_control(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The control characters of `text` with their byte positions, less its tabs and line ends.
pub fn stray_controls(text: &str) -> impl Iterator<Item = (usize, char)> {
    text.char_indices().filter(|&(position, character)| match character {
        '\t' | '\n' => false,
        '\r' => !text[position..].starts_with("\r\n"),
        _ => is_control(character),
    })
}

/// `text` with each stray control character spelled as in `\u001b`, which JSON and TOML strings read back.
pub fn printable(text: &str) -> Cow<'_, str> {
    let mut shown = String::new();
    let mut copied = 0;
    for (position, character) in stray_controls(text) {
        shown.push_str(&text[copied..position]);
        shown.push_str(&format!("\\u{:04x}", u32::from(character)));
        copied = position + character.len_utf8();
    }
    if copied == 0 {
        return Cow::Borrowed(text);
    }
    shown.push_str(&text[copied..]);
    Cow::Owned(shown)
}

/// `text` without as much of its middle as takes it beyond `most_bytes`. A message's cause is often at its end.
pub fn shortened(text: &str, most_bytes: usize) -> Cow<'_, str> {
    const GAP: &str = "...";
    if text.len() <= most_bytes {
        return Cow::Borrowed(text);
    }
    let half = most_bytes.saturating_sub(GAP.len()) / 2;
    let start = &text[..text.floor_char_boundary(half)];
    let end = &text[text.ceil_char_boundary(text.len() - half)..];
    Cow::Owned(format!("{start}{GAP}{end}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_are_spelled_out_and_all_other_text_is_kept() {
        assert_eq!(printable("\0a\u{1b}[2J\r\u{7f}\u{9b}\u{202e}é"), r"\u0000a\u001b[2J\u000d\u007f\u009b\u202eé");
        let ordinary = "도장 공장\tmg/m³\r\nمصنع\u{200f} 👩\u{200d}🔧\n";
        assert_eq!(printable(ordinary), ordinary);
    }

    #[test]
    fn long_text_loses_its_middle() {
        assert_eq!(shortened("whole", 5), "whole");
        assert_eq!(shortened("aéééééééz", 11), "aé...éz");
    }
}
