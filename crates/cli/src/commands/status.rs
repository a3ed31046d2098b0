//! `flotilla status`: the clusters, and where each workload runs.

use anyhow::{Context, Result, bail};
use flotilla_api::{
    Metadata,
    cluster::Cluster,
    conditions, keys,
    work::{ClusterResourceBinding, ResourceBinding, TargetCluster},
};
use flotilla_hub::brake::count_held;
use flotilla_planner::{dependencies::destinations, moves::leaving, policy_name};
use flotilla_runtime::Endpoint;
use kube::Client;

use crate::{object::namespace_name, output::say, table::table, target::Target};

/// Show the clusters, and each workload's placement and readiness
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    hub: Target,
    /// Only the workloads in this namespace [default: all]
    #[arg(short, long, value_parser = namespace_name)]
    namespace: Option<String>,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    show(&arguments.hub.client().await?, arguments.namespace.as_deref()).await
}

pub(super) async fn clusters(hub: &Client) -> Result<Vec<Cluster>> {
    match Endpoint::of::<Cluster>(hub).list(None).await {
        Err(error) if error.is_not_found() => {
            bail!("this API server is not a hub; check --kubeconfig, or run `flotilla init` first")
        }
        listed => listed.context("cannot list the clusters"),
    }
}

pub(super) async fn show(hub: &Client, namespace: Option<&str>) -> Result<()> {
    let clusters = clusters(hub).await?;
    let failed = "cannot list the bindings";
    let mut bindings =
        Endpoint::of::<ResourceBinding>(hub).list(namespace).await.context(failed)?;
    if namespace.is_none() {
        bindings
            .extend(Endpoint::of::<ClusterResourceBinding>(hub).list(None).await.context(failed)?);
    }
    say(render(&clusters, &bindings));
    Ok(())
}

fn render(clusters: &[Cluster], bindings: &[ResourceBinding]) -> String {
    let mut sections = vec![
        table(["CLUSTER", "READY", "VERSION", "MODE", "NODES"], clusters.iter().map(cluster_row))
            .unwrap_or_else(|| "No cluster has joined. Add one with `flotilla join`.".to_owned()),
        table(
            ["NAMESPACE", "WORKLOAD", "POLICY", "READY", "PLACEMENT"],
            bindings.iter().map(|binding| binding_row(binding, clusters)),
        )
        .unwrap_or_else(|| "No policy has claimed anything here yet.".to_owned()),
    ];
    let problems: Vec<String> = clusters
        .iter()
        .flat_map(|cluster| cluster_problem(cluster).into_iter().chain(cluster_taints(cluster)))
        .chain(held_removals(clusters, bindings))
        .chain(bindings.iter().filter_map(binding_problem))
        .collect();
    if !problems.is_empty() {
        sections.push(problems.join("\n"));
    }
    let simulated: Vec<&str> = clusters
        .iter()
        .filter(|cluster| is_simulated(cluster))
        .map(|cluster| cluster.metadata.name())
        .collect();
    if !simulated.is_empty() {
        sections
            .push(format!("Pods are simulated on {}: no container runs.", simulated.join(", ")));
    }
    // Messages come from members, which must not be able to drive the terminal.
    sections.join("\n\n").replace(|c: char| c.is_control() && c != '\n', " ")
}

fn cluster_row(cluster: &Cluster) -> [String; 5] {
    let status = cluster.status.clone().unwrap_or_default();
    let nodes = status.node_summary.unwrap_or_default();
    [
        cluster.metadata.name().to_owned(),
        cluster.readiness().map_or("Unknown", |condition| &condition.status).to_owned(),
        status.kubernetes_version.unwrap_or_else(|| "-".to_owned()),
        format!("{:?}", cluster.spec.sync_mode),
        format!("{}/{}", nodes.ready_num.unwrap_or_default(), nodes.total_num.unwrap_or_default()),
    ]
}

/// Readiness counts replicas, or copies for an object that has none, on the clusters that are up.
fn binding_row(binding: &ResourceBinding, clusters: &[Cluster]) -> [String; 5] {
    let is_down = |name: &str| clusters.iter().any(|it| it.metadata.name() == name && it.is_down());
    let spec = &binding.spec;
    let progress = |target: &TargetCluster| -> (i64, i64) {
        let mut items = binding.status.iter().flat_map(|status| &status.aggregated_status);
        let item = items.find(|item| item.cluster_name == target.name);
        if spec.replicas.is_some() {
            (item.map_or(0, |item| item.ready_replicas(target.replicas)), target.replicas.into())
        } else {
            (item.is_some_and(|item| item.applied == Some(true)).into(), 1)
        }
    };
    let (mut ready, mut placed, mut shares) = (0_i64, 0_i64, Vec::new());
    for name in destinations(binding) {
        // A dependency is also wherever its users are.
        let own = spec.clusters.iter().find(|target| target.name == name).cloned();
        let target = own.unwrap_or(TargetCluster { name: name.to_owned(), ..Default::default() });
        let (up, share) = progress(&target);
        ready = ready.saturating_add(if is_down(name) { 0 } else { up });
        placed += share;
        let count = if spec.replicas.is_some() { format!(" {up}/{share}") } else { String::new() };
        shares.push(format!("{name}{count}{}", if is_down(name) { " (stale)" } else { "" }));
    }
    shares.extend(leaving(binding).map(|task| format!("{} (leaving)", task.from_cluster)));
    let policy = policy_name(&binding.metadata).map(|(_, name)| name);
    let wanted = placed.max(spec.replicas.unwrap_or_default().into());
    [
        binding.metadata.namespace.clone().unwrap_or_else(|| "-".to_owned()),
        workload(binding),
        policy.unwrap_or("<none>").to_owned(),
        format!("{ready}/{wanted}{}", if spec.replicas.is_some() { "" } else { " copies" }),
        if shares.is_empty() { "<none>".to_owned() } else { shares.join(", ") },
    ]
}

fn cluster_problem(cluster: &Cluster) -> Option<String> {
    let condition = cluster.readiness().filter(|condition| !conditions::holds(condition))?;
    Some(format!("{} is not Ready: {}", cluster.metadata.name(), condition.message))
}

fn cluster_taints(cluster: &Cluster) -> Option<String> {
    let each = cluster.spec.taints.iter().map(|taint| format!("{}:{}", taint.key, taint.effect));
    let taints = each.collect::<Vec<_>>().join(", ");
    (!taints.is_empty()).then(|| format!("{} is tainted {taints}.", cluster.metadata.name()))
}

/// The brake holds many at once, so they share a line.
fn held_removals(clusters: &[Cluster], bindings: &[ResourceBinding]) -> Option<String> {
    let count = count_held(clusters, bindings);
    (count > 0).then(|| {
        format!(
            "The deletion brake holds {count} removals. `flotilla approve --dry-run` lists them."
        )
    })
}

fn binding_problem(binding: &ResourceBinding) -> Option<String> {
    let failed = |type_| {
        let condition = binding.condition(type_).filter(|it| !conditions::holds(it));
        condition.filter(|condition| condition.reason != keys::REMOVALS_HELD_REASON)
    };
    let types = [
        keys::SCHEDULED_CONDITION,
        keys::ROLLED_OUT_CONDITION,
        keys::FULLY_APPLIED_CONDITION,
        keys::DEPENDENCIES_ALLOWED_CONDITION,
        keys::STATUS_AGGREGATED_CONDITION,
        keys::MOVED_CONDITION,
        keys::STATUS_CURRENT_CONDITION,
        keys::IN_SYNC_CONDITION,
    ];
    let condition = types.into_iter().find_map(failed)?;
    let place = binding
        .metadata
        .namespace
        .as_ref()
        .map(|namespace| format!(" in {namespace}"))
        .unwrap_or_default();
    Some(format!("{}{place} is not {}: {}", workload(binding), condition.type_, condition.message))
}

fn workload(binding: &ResourceBinding) -> String {
    format!("{}/{}", binding.spec.resource.kind, binding.spec.resource.name)
}

fn is_simulated(cluster: &Cluster) -> bool {
    cluster.status.as_ref().is_some_and(|status| {
        conditions::find(&status.conditions, keys::SIMULATED_CONDITION).is_some()
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn shares_problems_and_simulation_are_all_shown() {
        let condition = |type_: &str, status: &str, message: &str| json!({"type": type_, "status": status, "reason": "", "message": message, "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let cluster = from_value(
            json!({"metadata": {"name": "a"}, "spec": {"syncMode": "Push"}, "status": {
                "kubernetesVersion": "v1.34.3", "nodeSummary": {"totalNum": 2, "readyNum": 1},
                "conditions": [condition("Ready", "True", ""), condition(keys::SIMULATED_CONDITION, "True", "")],
            }}),
        );
        let binding = from_value(json!({
            "metadata": {"namespace": "shop", "annotations": {keys::PROPAGATION_POLICY_NAME_ANNOTATION: "split"}},
            "spec": {
                "resource": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}, "replicas": 7,
                "clusters": [{"name": "a", "replicas": 4}, {"name": "b", "replicas": 2}, {"name": "c", "replicas": 1}],
            },
            "status": {
                "aggregatedStatus": [{"clusterName": "a", "status": {"readyReplicas": 4}}, {"clusterName": "c", "health": "Healthy"}],
                "conditions": [condition("FullyApplied", "False", "b: refused\u{1b}[2J")],
            },
        }));
        let expected = "\
CLUSTER   READY   VERSION   MODE   NODES
a         True    v1.34.3   Push   1/2

NAMESPACE   WORKLOAD         POLICY   READY   PLACEMENT
shop        Deployment/web   split    5/7     a 4/4, b 0/2, c 1/1

Deployment/web in shop is not FullyApplied: b: refused [2J

Pods are simulated on a: no container runs.";
        assert_eq!(render(&[cluster.unwrap()], &[binding.unwrap()]), expected);
    }
}
