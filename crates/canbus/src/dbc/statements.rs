//! Picks out of a DBC file the statements that bear on decoding.
//!
//! Every tool writes comments, attributes and environment variables in a dialect of its own. None of them changes a
//! value, so none may stop a file from loading.

/// The statements that matter, each on the one line where it began, so that the parser's line numbers hold.
/// `None` for text without any statement of the format.
pub(super) fn relevant(text: &str) -> Option<String> {
    text.lines().find(|line| begins_with_keyword(line))?;
    let mut kept = String::new();
    let mut lines_kept = 0;
    for (line, statement) in split(text) {
        if matters(&statement) {
            kept.extend(std::iter::repeat_n('\n', line - lines_kept));
            lines_kept = line;
            kept += &mend(statement);
        }
    }
    Some(kept + "\n")
}

fn matters(statement: &str) -> bool {
    let mut words = statement.split_whitespace();
    match (words.next(), words.next()) {
        (Some("BO_" | "SG_" | "SG_MUL_VAL_" | "SIG_VALTYPE_" | "VAL_"), Some(_)) => true,
        (Some("BA_"), Some(name)) => ["\"SystemMessageLongSymbol\"", "\"SystemSignalLongSymbol\""].contains(&name),
        _ => false,
    }
}

/// Supplies what some tools leave out: a signal's receiver, and the flag of an identifier too large to be standard,
/// which the parser would cut down to another message's.
fn mend(statement: String) -> String {
    const EXTENDED: u32 = 1 << 31;
    if statement.starts_with("SG_ ") {
        return if statement.trim_end().ends_with('"') { statement + " Vector__XXX" } else { statement };
    }
    match statement.split_whitespace().find_map(|word| word.parse().ok()) {
        Some(id @ 0x800..EXTENDED) => statement.replacen(&id.to_string(), &(id | EXTENDED).to_string(), 1),
        _ => statement,
    }
}

/// A statement ends at a semicolon, or before a line that begins with a keyword, outside of quotes.
fn split(text: &str) -> Vec<(usize, String)> {
    let mut statements: Vec<(usize, String)> = Vec::new();
    let (mut quoted, mut ended) = (false, true);
    for (number, line) in text.lines().enumerate() {
        ended |= !quoted && begins_with_keyword(line);
        let mut previous = ' ';
        for (at, character) in line.char_indices().chain([(line.len(), ' ')]) {
            if !quoted && line[at..].starts_with("//") {
                break;
            }
            if ended && !character.is_whitespace() {
                statements.push((number, String::new()));
                ended = false;
            }
            if let (false, Some((_, statement))) = (ended, statements.last_mut()) {
                statement.push(if character.is_whitespace() { ' ' } else { character });
            }
            quoted ^= character == '"' && previous != '\\';
            ended |= character == ';' && !quoted;
            previous = character;
        }
    }
    statements
}

fn begins_with_keyword(line: &str) -> bool {
    let word = line.split([' ', '\t', ':']).find(|word| !word.is_empty()).unwrap_or_default();
    word == "VERSION" || word.ends_with('_') && word.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
}
