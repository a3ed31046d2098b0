//! Bare clusters that last as long as one piece of work.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use flotilla_local::Fleet;

use crate::{install, objects::add_node, rig::Rig, settings::Settings};

/// Starts a hub and `members` members for `work`. They are removed even if the future is dropped.
pub async fn with_fleet(members: u16, work: impl AsyncFnOnce(&Fleet) -> Result<()>) -> Result<()> {
    let folder = tempfile::Builder::new().prefix("flotilla-bench-").tempdir();
    let folder = folder.context("cannot make a temporary folder")?;
    eprintln!("Starting clusters in {}.", folder.path().display());
    let fleet = Fleet::start_bare(folder.path().to_owned(), members).await?;
    let outcome = tokio::select! {
        // A crash explains whatever else fails along with it.
        biased;
        error = fleet.crashed() => Err(error.into()),
        outcome = Box::pin(work(&fleet)) => {
            outcome.inspect_err(|_| show_end_of(&fleet.log(install::HUB)))
        }
    };
    let stopped = fleet.stop().await;
    outcome.and(stopped.map_err(Into::into))
}

/// Connects to a new fleet, and gives each member a node.
pub async fn rig<'a>(fleet: &'a Fleet, settings: &Settings) -> Result<Rig<'a>> {
    let members = fleet.members().iter().map(|member| member.kubeconfig.as_path());
    let rig = Rig::connect(&fleet.hub_kubeconfig(), members, settings.clone()).await?;
    for member in &rig.members {
        add_node(member, "node").await?;
    }
    Ok(rig)
}

/// The log is about to be deleted with its folder.
fn show_end_of(log: &Path) {
    const LINES: usize = 10;
    if let Ok(text) = fs::read_to_string(log) {
        let last = text.lines().skip(text.lines().count().saturating_sub(LINES));
        eprintln!("The hub's log ends:\n{}", last.collect::<Vec<_>>().join("\n"));
    }
}
