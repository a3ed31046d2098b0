//! `flotilla kubeconfig`: a kubeconfig that reaches a member, or the whole fleet, through the hub.

use anyhow::{Context, Result, bail};
use flotilla_runtime::within;
use kube::config::Kubeconfig;

use crate::{
    member::{DEADLINE, cluster_name, complaint, proxy},
    output::warn,
    page::Output,
    target::Target,
};

/// Print a kubeconfig that reaches a member, or the whole fleet as one cluster, through the hub. It holds your credentials for the hub
#[derive(clap::Args)]
pub struct Arguments {
    /// The member cluster
    #[arg(value_parser = cluster_name, required_unless_present = "fleet")]
    name: Option<String>,
    /// The hub's templates and policies, together with what runs on the members
    #[arg(long, conflicts_with = "name")]
    fleet: bool,
    #[command(flatten)]
    hub: Target,
    #[command(flatten)]
    output: Output,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let hub = proxy(&arguments.hub).await?;
    let file = if let Some(name) = &arguments.name {
        check_member(&hub, name).await?;
        redirected(arguments.hub.file()?, name, &flotilla_proxy::cluster_path(name))?
    } else {
        let version = within(DEADLINE, flotilla_proxy::fleet(&hub).apiserver_version()).await;
        version.context("the hub does not serve the fleet; upgrade it, and run `flotilla init`")?;
        for_fleet(arguments.hub.file()?)?
    };
    arguments.output.answer(&file, serde_saphyr::to_string(&file)?.trim_end())
}

/// The current context of `hub`, pointed at the fleet endpoint.
pub(super) fn for_fleet(hub: Kubeconfig) -> Result<Kubeconfig> {
    redirected(hub, "fleet", &flotilla_proxy::fleet_path())
}

async fn check_member(hub: &kube::Client, name: &str) -> Result<()> {
    let member = flotilla_proxy::through(hub, name);
    if let Err(error) = within(DEADLINE, member.apiserver_version()).await {
        // An outage passes and rights can be granted, but an unknown cluster, or one with no tunnel, is a mistake.
        let is_mistake = error.status().is_some_and(|status| matches!(status.code, 400 | 404));
        let complaint = complaint(name, &error.into());
        if is_mistake {
            bail!(complaint);
        }
        warn(complaint);
    }
    Ok(())
}

fn redirected(hub: Kubeconfig, name: &str, path: &str) -> Result<Kubeconfig> {
    let mut file =
        only_context(hub, name, path).context("the kubeconfig's context names no server")?;
    anchor_paths(&mut file).context("cannot find the current folder")?;
    Ok(file)
}

/// Only the current context of `hub`, renamed and pointed at a path of its server.
fn only_context(hub: Kubeconfig, name: &str, path: &str) -> Option<Kubeconfig> {
    let current = hub.current_context?;
    let mut context = hub.contexts.into_iter().find(|context| context.name == current)?;
    let chosen = context.context.as_mut()?;
    let user = hub.auth_infos.into_iter().find(|user| Some(&user.name) == chosen.user.as_ref());
    let mut cluster = hub.clusters.into_iter().find(|cluster| cluster.name == chosen.cluster)?;
    let server = cluster.cluster.as_mut()?.server.as_mut()?;
    let root = server.trim_end_matches('/').trim_end_matches(&flotilla_proxy::fleet_path());
    *server = format!("{root}{path}");
    for field in [&mut chosen.cluster, &mut cluster.name, &mut context.name] {
        name.clone_into(field);
    }
    Some(Kubeconfig {
        api_version: Some("v1".to_owned()),
        kind: Some("Config".to_owned()),
        current_context: Some(name.to_owned()),
        contexts: vec![context],
        clusters: vec![cluster],
        auth_infos: user.into_iter().collect(),
        ..Kubeconfig::default()
    })
}

/// kube has made these relative to the current folder, but the file may be saved anywhere.
fn anchor_paths(file: &mut Kubeconfig) -> std::io::Result<()> {
    let clusters = file.clusters.iter_mut().filter_map(|named| named.cluster.as_mut());
    let mut paths: Vec<_> =
        clusters.map(|cluster| cluster.certificate_authority.as_mut()).collect();
    for user in file.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()) {
        let command = user.exec.as_mut().and_then(|exec| exec.command.as_mut());
        paths.push(command.filter(|command| command.contains('/')));
        paths.extend(
            [&mut user.client_certificate, &mut user.client_key, &mut user.token_file]
                .map(Option::as_mut),
        );
    }
    for path in paths.into_iter().flatten().filter(|path| !path.is_empty()) {
        *path = std::path::absolute(&*path)?.to_string_lossy().into_owned();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_hubs_context_is_kept() {
        let file = serde_json::from_value(json!({
            "current-context": "hub",
            "contexts": [
                {"name": "bank", "context": {"cluster": "bank", "user": "teller"}},
                {"name": "hub", "context": {"cluster": "hq", "user": "ann", "namespace": "shop"}},
            ],
            "clusters": [
                {"name": "bank", "cluster": {"server": "https://bank.example"}},
                {"name": "hq", "cluster": {"server": "https://hub.example/k8s/", "tls-server-name": "hq"}},
            ],
            "users": [{"name": "teller", "user": {"token": "a"}}, {"name": "ann", "user": {"token": "b"}}],
        }));
        let server = "https://hub.example/k8s/apis/proxy.flotilla.dev/v1alpha1/clusters/east/proxy";
        let expected = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "east",
            "contexts": [{"name": "east", "context": {"cluster": "east", "user": "ann", "namespace": "shop"}}],
            "clusters": [{"name": "east", "cluster": {"server": server, "tls-server-name": "hq"}}],
            "users": [{"name": "ann", "user": {"token": "b"}}],
        });
        assert_eq!(
            json!(
                redirected(file.unwrap(), "east", &flotilla_proxy::cluster_path("east")).unwrap()
            ),
            expected
        );
    }

    #[test]
    fn files_are_named_from_the_root_and_programs_on_the_path_as_they_were() {
        let user = json!({"client-key": "pki/ann.key", "exec": {"command": "login"}});
        let mut file =
            serde_json::from_value(json!({"users": [{"name": "ann", "user": user}]})).unwrap();
        anchor_paths(&mut file).unwrap();
        let user = &json!(file)["users"][0]["user"];
        assert_eq!(user["client-key"], json!(std::env::current_dir().unwrap().join("pki/ann.key")));
        assert_eq!(user["exec"]["command"], "login");
    }
}
