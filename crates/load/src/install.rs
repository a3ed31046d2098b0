//! Puts Flotilla, or only its kinds, on a bare fleet.

use std::{ffi::OsStr, path::PathBuf};

use anyhow::Result;
use flotilla_local::{Fleet, Member};

use crate::{cases::Case, control_plane::Source, program::call, rig::Rig};

/// The name of the hub's process, port and log.
pub const HUB: &str = "flotilla-hub";

#[derive(clap::Args)]
pub struct Flotilla {
    /// The flotilla program to measure
    #[arg(long = "flotilla", value_name = "FILE")]
    pub program: PathBuf,
    /// Give Flotilla pull members, whose agents count as part of it
    #[arg(long)]
    pull: bool,
}

/// Installs the CRDs, with no webhooks, and waits until they are served.
pub async fn definitions(rig: &Rig<'_>) -> Result<()> {
    let ours = flotilla_api::crds().into_iter().map(serde_json::to_value);
    rig.define(&rig.hub, &ours.collect::<Result<Vec<_>, _>>()?).await
}

impl Flotilla {
    /// Runs `init`, `hub` and `join` or `register` as a user would, with only the flags that `cases` need.
    pub async fn install<'a>(&self, fleet: &'a Fleet, cases: &[Case]) -> Result<Source<'a>> {
        let kubeconfig = fleet.hub_kubeconfig();
        let address = format!("127.0.0.1:{}", fleet.port(HUB)?);
        let url = format!("--url=https://{address}");
        let mut init = vec!["init", &url];
        init.extend(cases.iter().filter_map(|case| case.init_flag()));
        call(&self.program, &kubeconfig, &init).await?;
        let mut words = vec!["hub", "--listen", &address];
        words.extend(cases.iter().filter_map(|case| case.hub_flag()));
        let words = words.into_iter().chain(["--kubeconfig"]).map(OsStr::new);
        fleet.spawn(HUB, &self.program, words.chain([kubeconfig.as_os_str()]))?;
        let mut agents = Vec::new();
        for member in fleet.members() {
            if self.pull {
                agents.push(self.register(fleet, member).await?);
            } else {
                let words = ["join", &member.name, "--cluster-kubeconfig"].map(OsStr::new);
                let words = [&words[..], &[member.kubeconfig.as_os_str()]].concat();
                call(&self.program, &kubeconfig, &words).await?;
            }
        }
        Ok(Source::Children { fleet, hub: HUB, agents })
    }

    /// Gives the name of the agent's process.
    async fn register(&self, fleet: &Fleet, member: &Member) -> Result<String> {
        let words = ["token", "create", "--print-register-command", "--cluster-name", &member.name];
        let line = call(&self.program, &fleet.hub_kubeconfig(), &words).await?;
        // No word of that command holds a space, so its quotes can simply go.
        let words = line.split_whitespace().skip(1).map(|word| word.trim_matches('\''));
        call(&self.program, &member.kubeconfig, &words.collect::<Vec<_>>()).await?;
        let name = format!("{}-agent", member.name);
        let words = ["agent".as_ref(), "--kubeconfig".as_ref(), member.kubeconfig.as_os_str()];
        fleet.spawn(&name, &self.program, words)?;
        Ok(name)
    }
}
