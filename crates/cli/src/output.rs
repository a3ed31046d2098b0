use std::{fmt::Display, io::Write};

/// Prints a line. Unlike `println!`, does not panic when nobody is reading.
pub fn say(line: impl Display) {
    let _ = writeln!(std::io::stdout(), "{line}");
}
