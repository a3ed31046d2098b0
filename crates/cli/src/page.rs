//! A command's report: coloured on a terminal unless `NO_COLOR` is set, and plain in a pipe.

use std::{
    fmt::{Display, Write as _},
    io::Write as _,
};

use anstyle::{AnsiColor, Style};
use anyhow::Result;

use crate::{
    output::{note, one_line, say},
    table::table,
};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WARNING: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// For people
    Text,
    /// For programs
    Json,
    /// The same fields as JSON
    Yaml,
}

/// The flag `--output`.
#[derive(Clone, Copy, clap::Args)]
pub struct Output {
    /// The form of the answer
    #[arg(id = "output", short, long, value_enum, value_name = "FORMAT", default_value = "text")]
    format: Format,
}

impl Output {
    pub const JSON: Self = Self { format: Format::Json };
    pub const YAML: Self = Self { format: Format::Yaml };

    pub fn is_text(self) -> bool {
        matches!(self.format, Format::Text)
    }

    /// Prints a line for people. Beside data, that goes to standard error.
    pub fn tell(self, line: impl Display) {
        if self.is_text() { say(line) } else { note(line) }
    }

    /// Sets the next report apart from the last, where the format needs that.
    pub fn begin_document(self) {
        if matches!(self.format, Format::Yaml) {
            say("---");
        }
    }

    /// Prints `report`, unless the answer was the lines that were [told](Self::tell).
    pub fn conclude(self, report: &impl serde::Serialize) -> Result<()> {
        self.print_or(report, || ())
    }

    /// Prints `report` as data, or else one line.
    pub fn answer(self, report: &impl serde::Serialize, line: impl Display) -> Result<()> {
        self.print_or(report, || say(line))
    }

    /// Prints `report` as data, or as the page that `lay_out` makes of it.
    pub fn print<T: serde::Serialize>(
        self,
        report: &T,
        lay_out: impl FnOnce(&T) -> Page,
    ) -> Result<()> {
        self.print_or(report, || lay_out(report).print())
    }

    /// Prints `report` as data, or leaves the text to `print_text`.
    pub fn print_or(self, report: &impl serde::Serialize, print_text: impl FnOnce()) -> Result<()> {
        match self.format {
            Format::Text => print_text(),
            Format::Json => say(serde_json::to_string_pretty(report)?),
            Format::Yaml => {
                say(serde_saphyr::to_string(&serde_json::to_value(report)?)?.trim_end());
            }
        }
        Ok(())
    }
}

/// Lines with a style each. No text that is put on it can start a line or steer the terminal.
#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn line(&mut self, style: Style, text: impl Display) {
        let _ = writeln!(self.0, "{style}{}{style:#}", one_line(&text.to_string()));
    }

    /// Starts a section, after a blank line unless it is the first.
    pub fn heading(&mut self, style: Style, text: impl Display) {
        if !self.0.is_empty() {
            self.0.push('\n');
        }
        self.line(style.bold(), text);
    }

    /// A section of indented lines, unless there are none.
    pub fn list(
        &mut self,
        title: &str,
        style: Style,
        items: impl IntoIterator<Item = impl Display>,
    ) {
        for (index, item) in items.into_iter().enumerate() {
            if index == 0 {
                self.heading(PLAIN, title);
            }
            item.to_string().lines().for_each(|line| self.line(style, format_args!("  {line}")));
        }
    }

    /// An indented table, unless it has no rows.
    pub fn table<const N: usize>(
        &mut self,
        header: [&str; N],
        rows: impl IntoIterator<Item = (Style, [String; N])>,
    ) {
        let (styles, rows): (Vec<Style>, Vec<[String; N]>) = rows.into_iter().unzip();
        let text = table(header, rows.into_iter().map(|row| row.map(|cell| one_line(&cell))));
        for (style, line) in [DIM].into_iter().chain(styles).zip(text.unwrap_or_default().lines()) {
            self.line(style, format_args!("  {line}"));
        }
    }

    /// Its lines, without their styles.
    pub fn plain(&self) -> String {
        anstream::adapter::strip_str(&self.0).to_string()
    }

    /// Does not fail when nobody is reading.
    pub fn print(&self) {
        let _ = anstream::stdout().write_all(self.0.as_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn styles_are_the_only_escapes_and_leave_columns_in_line() {
        let mut page = Page::default();
        page.list("Empty", BAD, [""; 0]);
        page.heading(PLAIN, "Clusters");
        page.table(
            ["A", "B"],
            [(BAD, ["one\u{1b}[2J\n".into(), "x".into()]), (PLAIN, ["2".into(), "y".into()])],
        );
        assert!(page.0.contains("\u{1b}[31m  one"));
        assert_eq!(
            page.plain(),
            "Clusters\n  A          B\n  one\u{fffd}[2J\u{fffd}   x\n  2          y\n"
        );
    }
}
