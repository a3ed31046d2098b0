//! Asking before something is deleted.

use std::io::{Write, stderr, stdin};

use anyhow::{Context, Result, bail};

/// The flag that answers a command's question.
#[derive(clap::Args)]
pub struct Consent {
    /// Go ahead without asking
    #[arg(short, long)]
    yes: bool,
}

impl Consent {
    /// Fails unless the answer is yes.
    pub fn ask(&self, question: &str) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        let _ = write!(stderr(), "{question} [y/N] ");
        let mut answer = String::new();
        if stdin().read_line(&mut answer).context("cannot read the answer")? == 0 {
            bail!("there was no answer, so nothing was changed; --yes goes ahead without asking");
        }
        if !["y", "yes"].contains(&answer.trim().to_lowercase().as_str()) {
            bail!("nothing was changed");
        }
        Ok(())
    }
}
