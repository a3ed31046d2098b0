//! One module a subcommand.

pub mod bench;
pub mod run;
pub mod table;

use std::io::{self, Write};

use anyhow::{Context, Result};

use crate::report::Report;

fn print_table(reports: &[Report]) -> Result<()> {
    writeln!(io::stdout(), "{}", crate::table::render(reports)).context("cannot print the table")
}
