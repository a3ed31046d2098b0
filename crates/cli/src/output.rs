use std::{fmt::Display, io::Write};

/// Prints a line. Unlike `println!`, does not panic when nobody is reading.
pub fn say(line: impl Display) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

/// Prints a line that is no part of the answer, to standard error.
pub fn note(line: impl Display) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

/// Tells of something that went wrong without ending the command.
pub fn warn(line: impl Display) {
    note(format_args!("warning: {line}"));
}

/// Names and keys are the user's text, and must not start a line or steer the terminal.
pub fn one_line(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

/// Such as `2 objects`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
