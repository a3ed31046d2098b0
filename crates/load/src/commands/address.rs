//! The flags that name a control plane which is already running.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::{
    control_plane::{ControlPlane, Source},
    rig::Rig,
    settings::Settings,
};

#[derive(clap::Args)]
pub struct Address {
    /// An administrator's kubeconfig for a running control plane's hub. Objects may be left there
    #[arg(long, value_name = "KUBECONFIG", requires = "members")]
    hub: Option<PathBuf>,
    /// The same for each member. It is joined under its context's name, and runs no Deployment controller
    #[arg(long = "member", value_name = "KUBECONFIG", requires = "hub", num_args = 1..)]
    members: Vec<PathBuf>,
    /// Its process IDs, separated by white space. Every case but a floor needs them
    #[arg(long, value_name = "FILE", requires = "hub")]
    pids: Option<PathBuf>,
    /// A shell command that restarts it and rewrites the file of process IDs
    #[arg(long, value_name = "COMMAND", requires = "hub")]
    restart: Option<String>,
}

impl Address {
    /// `None` without `--hub`. With `is_bare`, no control plane is expected to run there.
    pub async fn connect(
        &self,
        settings: &Settings,
        is_bare: bool,
    ) -> Result<Option<Rig<'static>>> {
        let Some(hub) = &self.hub else { return Ok(None) };
        let members = self.members.iter().map(PathBuf::as_path);
        let mut rig = Rig::connect(hub, members, settings.clone()).await?;
        if !is_bare {
            let pids = self.pids.clone().context("every case but a floor needs --pids")?;
            let source = Source::Listed { pids, restart: self.restart.clone() };
            rig.control_plane = Some(ControlPlane::new(source)?);
            for member in &rig.members {
                rig.cluster_of(member).await?;
            }
        }
        Ok(Some(rig))
    }
}
