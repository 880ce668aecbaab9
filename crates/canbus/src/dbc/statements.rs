//! Picks out of a DBC file the statements that bear on decoding.
//!
//! Every tool writes comments, attributes and environment variables in a dialect of its own. None of them changes a
//! value, so none may stop a file from loading.

/// The statements that matter, each on the one line where it began, so that the parser's line numbers hold.
pub(super) fn relevant(text: &str) -> String {
    let mut kept = String::new();
    let mut lines_kept = 0;
    for (line, statement) in split(text) {
        if matters(&statement) {
            kept.extend(std::iter::repeat_n('\n', line - lines_kept));
            lines_kept = line;
            kept += &statement;
            if statement.starts_with("SG_ ") && statement.trim_end().ends_with('"') {
                kept += " Vector__XXX"; // The format's word for "no receiver", which some tools leave out.
            }
        }
    }
    kept + "\n"
}

fn matters(statement: &str) -> bool {
    let mut words = statement.split_whitespace();
    match (words.next(), words.next()) {
        (Some("BO_" | "SG_" | "SG_MUL_VAL_" | "SIG_VALTYPE_" | "VAL_"), Some(_)) => true,
        (Some("BA_"), Some(name)) => ["\"SystemMessageLongSymbol\"", "\"SystemSignalLongSymbol\""].contains(&name),
        _ => false,
    }
}

/// A statement ends at a semicolon, or before a line that begins with a keyword, outside of quotes.
fn split(text: &str) -> Vec<(usize, String)> {
    let mut statements: Vec<(usize, String)> = Vec::new();
    let (mut quoted, mut ended) = (false, true);
    for (number, line) in text.lines().enumerate() {
        ended |= !quoted && line.split([' ', '\t', ':']).find(|word| !word.is_empty()).is_some_and(is_keyword);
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

fn is_keyword(word: &str) -> bool {
    word == "VERSION" || word.ends_with('_') && word.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
}
