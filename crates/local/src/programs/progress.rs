//! Shows a download on standard error: a bar on a terminal, plain lines elsewhere.

use std::{fmt::Display, io::Write};

use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};

const TEMPLATE: &str = "  [{bar:30}] {bytes} of {total_bytes}, {eta} left";

pub(super) struct Progress {
    bar: ProgressBar,
    total: u64,
    quarters_shown: u64,
}

impl Progress {
    pub fn start(file: &str, total: u64) -> Self {
        announce(format_args!("Downloading {file} ({})", HumanBytes(total)));
        let bar = ProgressBar::new(total).with_finish(ProgressFinish::AndClear);
        if let Ok(style) = ProgressStyle::with_template(TEMPLATE) {
            bar.set_style(style.progress_chars("=> "));
        }
        Self { bar, total, quarters_shown: 0 }
    }

    pub fn advance_to(&mut self, received: u64) {
        self.bar.set_position(received);
        let quarters = received * 4 / self.total.max(1);
        if self.bar.is_hidden() && quarters > self.quarters_shown {
            self.quarters_shown = quarters;
            announce(format_args!("  {}%", quarters * 25));
        }
    }
}

/// Unlike `eprintln!`, does not panic when nobody is reading.
pub(super) fn announce(line: impl Display) {
    let _ = writeln!(std::io::stderr(), "{line}");
}
