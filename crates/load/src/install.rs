//! Puts Flotilla, or only its kinds, on a bare fleet.

use std::{ffi::OsStr, path::Path};

use anyhow::{Context, Result, ensure};
use flotilla_local::Fleet;
use tokio::process::Command;

use crate::{control_plane::Source, objects::collection, rig::Rig};

/// The name of the hub's process, port and log.
pub const HUB: &str = "flotilla-hub";

/// Installs the CRDs, with no webhooks, and waits until they are served.
pub async fn definitions(rig: &Rig<'_>) -> Result<()> {
    let definitions = collection("apiextensions.k8s.io/v1", None, "customresourcedefinitions");
    let ours = flotilla_api::crds();
    for definition in &ours {
        rig.hub.create(&definitions, &serde_json::to_value(definition)?).await?;
    }
    for name in ours.iter().filter_map(|definition| definition.metadata.name.as_deref()) {
        rig.poll(&format!("{name} to be established"), async || {
            let stored = rig.hub.find(&definitions, name).await?.unwrap_or_default();
            let mut conditions = stored["status"]["conditions"].as_array().into_iter().flatten();
            Ok(conditions.any(|one| one["type"] == "Established" && one["status"] == "True"))
        })
        .await?;
    }
    Ok(())
}

/// Runs `init`, `hub` and `join` as a user would, at their defaults.
pub async fn flotilla<'a>(fleet: &'a Fleet, program: &Path) -> Result<Source<'a>> {
    // A bare name would be looked up in `PATH`.
    let program = std::path::absolute(program)?;
    let kubeconfig = fleet.hub_kubeconfig();
    let hub = ["--kubeconfig".as_ref(), kubeconfig.as_os_str()];
    let address = format!("127.0.0.1:{}", fleet.port(HUB)?);
    let (url, listen) = (format!("--url=https://{address}"), format!("--listen={address}"));
    call(&program, "init", &[&hub[..], &[url.as_ref()]].concat()).await?;
    fleet.spawn(HUB, &program, [["hub".as_ref(), listen.as_ref()], hub].concat())?;
    for member in fleet.members() {
        let own =
            [member.name.as_ref(), "--cluster-kubeconfig".as_ref(), member.kubeconfig.as_ref()];
        call(&program, "join", &[&hub[..], &own].concat()).await?;
    }
    Ok(Source::Child { fleet, name: HUB })
}

async fn call(program: &Path, command: &str, arguments: &[&OsStr]) -> Result<()> {
    let output = Command::new(program).arg(command).args(arguments).kill_on_drop(true).output();
    let output = output.await.with_context(|| format!("cannot run {}", program.display()))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`flotilla {command}` failed: {}", complaint.trim());
    Ok(())
}
