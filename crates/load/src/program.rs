//! Running a command-line program.

use std::{ffi::OsStr, path::Path, process::Stdio};

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

/// `program WORDS` against the cluster of `kubeconfig`, with its output caught.
pub fn command(program: &Path, kubeconfig: &Path, words: &[impl AsRef<OsStr>]) -> Command {
    let mut command = Command::new(program);
    command.args(words).env("KUBECONFIG", kubeconfig).kill_on_drop(true);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Gives what it prints. An error names only the first word, since a later one may be a token.
pub async fn call(
    program: &Path,
    kubeconfig: &Path,
    words: &[impl AsRef<OsStr>],
) -> Result<String> {
    let output = command(program, kubeconfig, words).output().await;
    let output = output.with_context(|| format!("cannot run {}", program.display()))?;
    let verb = words.first().map(AsRef::as_ref).unwrap_or_default().display();
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`{} {verb}` failed: {}", program.display(), complaint.trim());
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
