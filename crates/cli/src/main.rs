//! The `flotilla` command.

mod commands;
mod confirm;
mod container;
mod duration;
mod eviction;
mod input;
mod invocation;
mod key_file;
mod logging;
mod member;
mod object;
mod output;
mod page;
mod probing;
mod progress;
#[cfg(test)]
mod reference;
mod table;
mod target;

use std::{env, ffi::c_long, process::ExitCode};

/// Scheduling a large fleet is bound by allocation and by how close together small objects lie.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Places Kubernetes workloads across many clusters.
#[derive(clap::Parser)]
// As with kubectl, the last of a repeated flag wins, so that an alias can be overruled.
#[command(name = "flotilla", version, args_override_self = true)]
struct Arguments {
    #[command(subcommand)]
    command: commands::Command,
    /// How logs are written to standard error
    #[arg(long, global = true, value_enum, value_name = "FORMAT", default_value = "text")]
    #[arg(env = "FLOTILLA_LOG_FORMAT", display_order = 100)]
    log_format: logging::Format,
}

/// mimalloc waits four times this to give freed memory back. Its default adds bursts up into a peak.
const PURGE_DELAY_MS: c_long = 10;

fn main() -> ExitCode {
    if env::var_os("MIMALLOC_PURGE_DELAY").is_none() {
        mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MS);
    }
    flotilla_runtime::tls::install_provider();
    let arguments: Arguments = invocation::parse();
    arguments.log_format.start();
    let failure = arguments.command.failure();
    match arguments.command.run_to_end() {
        Ok(status) => status,
        Err(error) => {
            arguments.log_format.report(&error);
            failure
        }
    }
}
