//! `flotilla completion`: a script with which a shell completes commands and flags.

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::output::say;

/// Print a script that completes commands and flags in a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(flotilla completion bash)
  flotilla completion zsh > \"${fpath[1]}/_flotilla\"
  flotilla completion fish > ~/.config/fish/completions/flotilla.fish")]
pub struct Arguments {
    /// The shell that will read it
    shell: Shell,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    // The generator panics on a closed pipe.
    let mut script = Vec::new();
    let mut command = crate::Arguments::command();
    clap_complete::generate(arguments.shell, &mut command, "flotilla", &mut script);
    say(String::from_utf8(script)?.trim_end());
    Ok(())
}
