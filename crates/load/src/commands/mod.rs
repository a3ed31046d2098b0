//! One module a subcommand.

mod address;
pub mod bench;
pub mod run;
pub mod table;

use std::io::{self, Write};

use anyhow::{Context, Result};

fn print(table: &str) -> Result<()> {
    writeln!(io::stdout(), "{table}").context("cannot print the table")
}
