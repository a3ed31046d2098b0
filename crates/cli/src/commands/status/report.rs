//! What `flotilla status` finds. Programs read these fields through `--output`.

use std::collections::HashSet;

use flotilla_api::{
    Metadata,
    cluster::{Cluster, ClusterSyncMode},
    conditions, keys,
    problem::{Problem, ProblemKind},
    work::{AggregatedStatusItem, ResourceBinding},
};
use flotilla_planner::brake::count_held;
use flotilla_planner::{dependencies::destinations, moves::leaving, policy_name};
use serde::{Serialize, Serializer};

use super::problems::sentence;

#[derive(Serialize)]
pub struct Report {
    /// Why all the rest may be out of date, if no hub is leading.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stale: Option<String>,
    pub clusters: Vec<Member>,
    pub workloads: Vec<Workload>,
    /// A sentence for each problem of the fleet or of a workload.
    pub problems: Vec<String>,
    /// Those of them that are about no one workload.
    #[serde(skip)]
    pub of_fleet: Vec<String>,
    /// The objects that no policy claims, while their neighbours are propagated.
    pub unclaimed: Vec<String>,
    /// What is left behind on members, in words. Programs get the count.
    #[serde(serialize_with = "length")]
    pub leftovers: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    pub name: String,
    /// The status of its Ready condition.
    pub ready: String,
    pub version: Option<String>,
    pub mode: ClusterSyncMode,
    pub ready_nodes: i32,
    pub nodes: i32,
    pub simulated: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Workload {
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    pub policy: Option<String>,
    pub unit: Unit,
    /// On the clusters that are up.
    pub ready: i64,
    pub wanted: i64,
    pub placement: Vec<Share>,
    /// The clusters that it is being evicted from.
    pub leaving: Vec<String>,
    pub problems: Vec<Problem>,
}

/// What a workload's figures count.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Unit {
    Replicas,
    /// For an object that has no replicas.
    Copies,
}

#[derive(Serialize)]
pub struct Share {
    pub cluster: String,
    pub ready: i64,
    pub wanted: i64,
    /// Whether the cluster is down or no plan can be made, so that `ready` is only its last word.
    pub stale: bool,
}

impl Report {
    /// Of the clusters, it tells only of those that it `covers`.
    pub fn new(
        clusters: &[&Cluster],
        bindings: &[&ResourceBinding],
        covers: impl Fn(&str) -> bool,
    ) -> Self {
        let down = clusters.iter().filter(|it| it.is_down()).map(|it| it.metadata.name()).collect();
        let mut workloads: Vec<_> = bindings.iter().map(|it| Workload::new(it, &down)).collect();
        for Workload { problems, .. } in &mut workloads {
            problems.retain(|it| it.clusters.is_empty() || it.clusters.iter().any(|it| covers(it)));
        }
        let clusters: Vec<_> =
            clusters.iter().copied().filter(|it| covers(it.metadata.name())).collect();
        let of_fleet: Vec<_> = (clusters.iter())
            .flat_map(|cluster| cluster_problem(cluster).into_iter().chain(cluster_taints(cluster)))
            .chain(held_removals(&clusters, bindings))
            .collect();
        let of_workloads = (workloads.iter())
            .flat_map(|workload| workload.own_problems().map(|it| sentence(workload, it)));
        Self {
            stale: None,
            clusters: clusters.into_iter().map(Member::new).collect(),
            problems: of_fleet.iter().cloned().chain(of_workloads).collect(),
            workloads,
            of_fleet,
            unclaimed: Vec::new(),
            leftovers: Vec::new(),
        }
    }
}

impl Member {
    fn new(cluster: &Cluster) -> Self {
        let status = cluster.status.clone().unwrap_or_default();
        let nodes = status.node_summary.unwrap_or_default();
        Self {
            name: cluster.metadata.name().to_owned(),
            ready: cluster.readiness().map_or("Unknown", |condition| &condition.status).to_owned(),
            version: status.kubernetes_version,
            mode: cluster.spec.sync_mode,
            ready_nodes: nodes.ready_num.unwrap_or_default(),
            nodes: nodes.total_num.unwrap_or_default(),
            simulated: conditions::find(&status.conditions, keys::SIMULATED_CONDITION).is_some(),
        }
    }
}

impl Workload {
    fn new(binding: &ResourceBinding, down: &HashSet<&str>) -> Self {
        let spec = &binding.spec;
        let shares = destinations(binding).into_iter().map(|name| Share::new(binding, name, down));
        let placement: Vec<Share> = shares.collect();
        let current = placement.iter().filter(|share| !share.stale);
        let placed: i64 = placement.iter().map(|share| share.wanted).sum();
        Self {
            api_version: spec.resource.api_version.clone(),
            kind: spec.resource.kind.clone(),
            namespace: binding.metadata.namespace.clone(),
            name: spec.resource.name.clone(),
            policy: policy_name(&binding.metadata).map(|(_, name)| name.to_owned()),
            unit: if spec.replicas.is_some() { Unit::Replicas } else { Unit::Copies },
            ready: current.map(|share| share.ready).fold(0, i64::saturating_add),
            wanted: placed.max(spec.replicas.unwrap_or_default().into()),
            leaving: leaving(binding).map(|task| task.from_cluster.clone()).collect(),
            problems: binding.problems(),
            placement,
        }
    }

    /// Such as `Deployment/web in shop`.
    pub fn title(&self) -> String {
        let place = self.namespace.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
        format!("{}/{}{place}", self.kind, self.name)
    }

    /// All but the brake's hold, which is told of once for the whole fleet.
    pub fn own_problems(&self) -> impl Iterator<Item = &Problem> {
        self.problems.iter().filter(|problem| problem.kind != ProblemKind::RemovalHeld)
    }
}

impl Share {
    fn new(binding: &ResourceBinding, cluster: &str, down: &HashSet<&str>) -> Self {
        let mut items = binding.status.iter().flat_map(|status| &status.aggregated_status);
        let item = items.find(|item| item.cluster_name == cluster);
        // A dependency is also wherever its users are, with no share of its own.
        let own = binding.spec.clusters.iter().find(|target| target.name == cluster);
        let replicas = own.map_or(0, |target| target.replicas);
        let (ready, wanted) = if binding.spec.replicas.is_some() {
            (item.map_or(0, |item| item.ready_replicas(replicas)), replicas.into())
        } else {
            (item.is_some_and(AggregatedStatusItem::is_ready).into(), 1)
        };
        let stale = down.contains(cluster) || has_no_plan(binding);
        Self { cluster: cluster.to_owned(), ready, wanted, stale }
    }
}

fn has_no_plan(binding: &ResourceBinding) -> bool {
    let applied = binding.condition(keys::FULLY_APPLIED_CONDITION);
    applied.is_some_and(|condition| condition.reason == keys::PLAN_FAILED_REASON)
}

fn length<S: Serializer>(items: &[String], serializer: S) -> Result<S::Ok, S::Error> {
    items.len().serialize(serializer)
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
fn held_removals(clusters: &[&Cluster], bindings: &[&ResourceBinding]) -> Option<String> {
    let count = count_held(clusters.iter().copied(), bindings.iter().copied());
    (count > 0).then(|| {
        format!(
            "The deletion brake holds {count} removals. `flotilla approve --dry-run` lists them."
        )
    })
}
