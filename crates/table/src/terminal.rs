//! Messages for a person, who may be at a terminal that obeys control characters.

use std::{
    fmt::Display,
    io::{self, Write},
};

use domain::text::printable;

/// `eprintln!` for commands: control characters in the message are spelled out.
#[macro_export]
macro_rules! tell {
    ($($message:tt)*) => {
        $crate::write_stderr(format_args!($($message)*))
    };
}

/// What [`tell!`] calls.
pub fn write_stderr(message: impl Display) {
    eprintln!("{}", printable(&message.to_string()));
}

/// Writes `text` to standard output, with its control characters spelled out.
pub fn write_stdout(text: impl Display) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(printable(&text.to_string()).as_bytes())?;
    stdout.flush()
}
