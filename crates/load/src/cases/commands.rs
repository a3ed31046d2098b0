//! What each command that reads a fleet costs its user.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::Log;
use crate::{
    client_meter::{self, Invocation},
    meter::settle,
    objects::{self, POLICY_API, collection, label_selector, namespaces},
    program::call,
    rig::{Rig, Tools},
    scene::Scene,
};

/// For the fleet endpoint.
pub const INIT_FLAG: &str = "--cluster-proxy=on";

const SUCCESS: i32 = 0;
/// How `plan` says that something would change. Otherwise it was not given the work that it should be.
const CHANGES: i32 = 1;

/// Each phase's name, its arguments, and the status with which it must end.
const FLOTILLA: [(&str, &str, i32); 13] = [
    ("status", "status", SUCCESS),
    ("explain", "explain deploy/app-0", SUCCESS),
    ("explain-shared", "explain configmap/shared", SUCCESS),
    ("diff", "diff", SUCCESS),
    ("get", "get deployments", SUCCESS),
    ("rollout-status", "rollout status deploy/staged --watch=false", SUCCESS),
    ("drain-dry-run", "drain member1 --dry-run", SUCCESS),
    ("snapshot", "snapshot snapshot.json", SUCCESS),
    ("plan-policy", "plan -f policy.json", CHANGES),
    ("plan-policy-offline", "plan -f policy.json --snapshot snapshot.json", CHANGES),
    ("plan-overrides", "plan -f overrides.json", CHANGES),
    ("plan-overrides-offline", "plan -f overrides.json --snapshot snapshot.json", CHANGES),
    ("validate", "validate -f overrides.json", SUCCESS),
];

pub async fn run(rig: &Rig<'_>, n: u32, log: &mut Log) -> Result<()> {
    let tools = rig.tools.as_ref().context("only `bench` can run the commands case")?;
    let Tools { flotilla, kubectl, hub_kubeconfig } = tools;
    let mut scene = Scene::open(rig).await?;
    let names = objects::names("app", n);
    fill(&mut scene, &names).await?;
    let namespace = &scene.stage.namespace;
    // Apart from the copies, or they would keep the namespace that the hub has made.
    let pods_namespace = format!("{namespace}-pods");
    add_pods(rig, &pods_namespace, &names).await?;

    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let folder = folder.path();
    write_changes(&scene, &names, folder)?;
    let (hub, fleet) = (folder.join("hub.kubeconfig"), folder.join("fleet.kubeconfig"));
    fs::copy(hub_kubeconfig, &hub)?;
    call(kubectl, &hub, &["config", "set-context", "--current", "--namespace", namespace]).await?;
    fs::write(&fleet, call(flotilla, &hub, &["kubeconfig", "--fleet"]).await?)?;
    settle(rig).await?;

    let invocation = |program, kubeconfig| Invocation { program, kubeconfig, folder };
    for (name, words, status) in FLOTILLA {
        log.add(
            client_meter::command(rig, name, &invocation(flotilla, &hub), words, status).await?,
        );
    }
    for (name, kubeconfig, what) in [
        ("kubectl-hub", &hub, "deployments"),
        ("kubectl-bindings", &hub, "resourcebindings"),
        ("kubectl-fleet", &fleet, "deployments"),
        ("kubectl-fleet-pods", &fleet, &format!("pods --namespace={pods_namespace}")),
    ] {
        let (words, kubectl) =
            (format!("get --cache-dir=cache {what}"), invocation(kubectl, kubeconfig));
        log.add(client_meter::command(rig, name, &kubectl, &words, SUCCESS).await?);
    }
    log.add(client_meter::dashboard(rig, &invocation(flotilla, &hub), names.len()).await?);
    for member in &rig.members {
        member.delete(&namespaces(), &pods_namespace).await?;
    }
    scene.close().await
}

/// Healthy Deployments with a policy each, which share a ConfigMap. A tenth have an override, and
/// one more is staged.
async fn fill(scene: &mut Scene<'_>, names: &[String]) -> Result<()> {
    let rig = scene.stage.rig;
    let staged = [objects::selector("apps/v1", "Deployment", "staged")];
    scene.add(&objects::config_map("shared")).await?;
    scene.add(&objects::rollout_policy("staged", &staged, &rig.members)).await?;
    scene.add(&objects::policy("staged", &staged, &rig.members)).await?;
    scene.add(&objects::deployment("staged")).await?;
    let overrides = names.iter().step_by(10).map(|name| label_override(name, "stored"));
    let policies = names.iter().map(|name| own_policy(rig, name));
    let deployments = names.iter().map(|name| objects::mounting_deployment(name, "shared"));
    rig.each(overrides.chain(policies).chain(deployments), async |object| {
        rig.hub.create(&scene.home_of(&object)?, &object).await
    })
    .await?;
    scene.stage.holds_exactly(names.len() + 1).await?;
    rig.each(names, async |name| scene.stage.report_ready(name).await).await
}

/// One for each Deployment, spread over the members.
async fn add_pods(rig: &Rig<'_>, namespace: &str, names: &[String]) -> Result<()> {
    for member in &rig.members {
        rig.open_to_pods(member, namespace).await?;
    }
    let pods = collection("v1", Some(namespace), "pods");
    rig.each(names.iter().zip(rig.members.iter().cycle()), async |(name, member)| {
        member.create(&pods, &objects::pod(name, "elsewhere")).await
    })
    .await
}

/// What `plan` is given: an edit of one policy, and new overrides for three Deployments in ten.
fn write_changes(scene: &Scene<'_>, names: &[String], folder: &Path) -> Result<()> {
    let mut policy = own_policy(scene.stage.rig, "app-0");
    policy["spec"]["placement"]["clusterAffinity"]["exclude"] = json!(["member1"]);
    let overridden = names.iter().take((3 * names.len()).div_ceil(10));
    let overrides = overridden.map(|name| label_override(name, "planned"));
    for (file, mut items) in
        [("policy.json", vec![policy]), ("overrides.json", overrides.collect())]
    {
        for item in &mut items {
            item["metadata"]["namespace"] = json!(scene.stage.namespace);
        }
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
        fs::write(folder.join(file), list.to_string())?;
    }
    Ok(())
}

fn own_policy(rig: &Rig<'_>, name: &str) -> Value {
    let selectors = [label_selector("apps/v1", "Deployment", name)];
    let mut policy = objects::policy(name, &selectors, &rig.members);
    policy["spec"]["propagateDeps"] = json!(true);
    policy
}

fn label_override(name: &str, label: &str) -> Value {
    let add = json!({"labelsOverrider": [{"operator": "add", "value": {label: "true"}}]});
    json!({
        "apiVersion": POLICY_API,
        "kind": "OverridePolicy",
        "metadata": {"name": format!("{name}-{label}")},
        "spec": {
            "resourceSelectors": [label_selector("apps/v1", "Deployment", name)],
            "overrideRules": [{"overriders": add}],
        },
    })
}
