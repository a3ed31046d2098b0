use flotilla_api::{
    conditions, keys,
    problem::{Problem, ProblemKind, Severity},
    work::ResourceHealth,
};
use flotilla_planner::{
    Binding, brake::held_clusters, dependencies::destinations, moves, policy_name,
    rollout::release_of,
};
use serde::{Deserialize, Serialize};

use super::Identity;

/// One line of the grid.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(from = "Binding")]
pub(crate) struct WorkloadRow {
    #[serde(flatten)]
    template: Identity,
    policy: Option<String>,
    /// The RolloutPolicy whose release it is part of.
    #[serde(skip_serializing_if = "Option::is_none")]
    release: Option<String>,
    /// Whether it is only where others need it.
    dependency: bool,
    failing: bool,
    /// Whether it is placed, and known to be healthy on each of its clusters. It may still be failing,
    /// as after a rollback.
    ready: bool,
    problems: Vec<ProblemRow>,
    copies: Vec<Cell>,
}

#[derive(PartialEq, Serialize)]
struct ProblemRow {
    #[serde(flatten)]
    problem: Problem,
    title: &'static str,
    severity: Severity,
}

#[derive(PartialEq, Serialize)]
struct Cell {
    cluster: String,
    state: CopyState,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    marks: Vec<Mark>,
    /// Those that are ready and those that it should have, if the kind has replicas.
    #[serde(skip_serializing_if = "Option::is_none")]
    replicas: Option<(i64, i32)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
enum CopyState {
    Ready,
    /// It lacks the latest manifest, or is not healthy.
    Pending,
    Failed,
}

/// What may be so of a copy in any state.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
enum Mark {
    /// The deletion brake keeps it.
    Held,
    /// Its eviction has begun.
    Leaving,
    /// Its eviction has yet to begin.
    Queued,
    Drifted,
}

impl From<Binding> for WorkloadRow {
    fn from(binding: Binding) -> Self {
        let problems = binding.problems();
        let mut copies = staying_cells(&binding, &problems);
        let ready = is_ready(&binding, &copies, &problems);
        for task in moves::leaving(&binding) {
            if copies.iter().all(|copy| copy.cluster != task.from_cluster) {
                let share = task.replicas.unwrap_or_default();
                copies.push(Cell::new(&binding, &problems, &task.from_cluster, share));
            }
        }
        Self {
            policy: policy_name(&binding.metadata).map(|(_, name)| name.to_owned()),
            release: release_of(&binding).map(str::to_owned),
            dependency: binding.spec.placement.is_none() && !binding.spec.required_by.is_empty(),
            failing: problems.iter().any(|problem| problem.kind.severity() == Severity::Failing),
            ready,
            problems: problems.into_iter().map(ProblemRow::new).collect(),
            copies,
            template: binding.spec.resource.into(),
        }
    }
}

impl ProblemRow {
    fn new(problem: Problem) -> Self {
        Self { title: problem.kind.title(), severity: problem.kind.severity(), problem }
    }
}

fn staying_cells(binding: &Binding, problems: &[Problem]) -> Vec<Cell> {
    let cell = |cluster| {
        // A dependency is also wherever its users are, with no share of its own.
        let own = binding.spec.clusters.iter().find(|target| target.name == cluster);
        Cell::new(binding, problems, cluster, own.map_or(0, |own| own.replicas))
    };
    destinations(binding).into_iter().map(cell).collect()
}

fn is_ready(binding: &Binding, staying: &[Cell], problems: &[Problem]) -> bool {
    let is_applied =
        binding.condition(keys::FULLY_APPLIED_CONDITION).is_some_and(conditions::holds);
    (is_applied || !staying.is_empty())
        && staying.iter().all(|copy| copy.state == CopyState::Ready)
        && problems.iter().all(|problem| problem.kind != ProblemKind::ClusterDown)
}

impl Cell {
    fn new(binding: &Binding, problems: &[Problem], cluster: &str, share: i32) -> Self {
        let mut items = binding.status.iter().flat_map(|status| &status.aggregated_status);
        let item = items.find(|item| item.cluster_name == cluster);
        let here = problems.iter().filter(|it| it.clusters.iter().any(|name| name == cluster));
        let kinds: Vec<ProblemKind> = here.map(|problem| problem.kind).collect();
        // A run fails as a whole, so its problem names no cluster.
        let has_failed = item.is_some_and(|item| item.health == Some(ResourceHealth::Unhealthy))
            && problems.iter().any(|it| it.kind == ProblemKind::Failed && it.clusters.is_empty());
        let state = match item {
            _ if has_failed || kinds.iter().any(|kind| kind.severity() == Severity::Failing) => {
                CopyState::Failed
            }
            Some(item) if item.is_ready() => CopyState::Ready,
            _ => CopyState::Pending,
        };
        let departure = if held_clusters(&binding.metadata).contains(&cluster) {
            Some(Mark::Held)
        } else if moves::leaving(binding).any(|task| task.from_cluster == cluster) {
            Some(Mark::Leaving)
        } else {
            moves::is_waiting_to_leave(binding, cluster).then_some(Mark::Queued)
        };
        let drift = kinds.contains(&ProblemKind::Drifted).then_some(Mark::Drifted);
        let ready = item.map_or(0, |item| item.ready_replicas(share));
        Self {
            cluster: cluster.to_owned(),
            state,
            marks: departure.into_iter().chain(drift).collect(),
            replicas: binding.spec.replicas.map(|_| (ready, share)),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn row(held: &str, second: &Value, conditions: &[(&str, &str, &str)]) -> WorkloadRow {
        let condition = |(type_, status, reason): &(&str, &str, &str)| {
            json!({"type": type_, "status": status,
            "reason": reason, "message": reason, "lastTransitionTime": "2026-01-01T00:00:00Z"})
        };
        let first = json!({"clusterName": "a", "applied": true, "health": "Healthy"});
        let binding = json!({
            "metadata": {"annotations": {keys::HELD_REMOVALS_ANNOTATION: held}},
            "spec": {"resource": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}, "replicas": 5,
                "clusters": [{"name": "a", "replicas": 2}, {"name": "b", "replicas": 3}]},
            "status": {"aggregatedStatus": [first, second], "conditions": conditions.iter().map(condition).collect::<Value>()},
        });
        serde_json::from_value(binding).unwrap()
    }

    #[test]
    fn failing_and_ready_are_judged_apart() {
        let standing = |second: &Value, condition| {
            let row = row("", second, &[condition]);
            (row.failing, row.ready, row.copies[1].state)
        };
        let applied = ("FullyApplied", "True", "Fine");
        let healthy = json!({"clusterName": "b", "applied": true, "health": "Healthy"});
        let ill = json!({"clusterName": "b", "applied": true, "health": "Unhealthy"});
        let refused = json!({"clusterName": "b", "appliedMessage": "no"});
        assert_eq!(standing(&healthy, applied), (false, true, CopyState::Ready));
        assert_eq!(standing(&ill, applied), (false, false, CopyState::Pending));
        assert_eq!(standing(&refused, applied), (true, false, CopyState::Failed));
        let ended = (keys::SUCCESSFUL_CONDITION, "False", "BackoffLimitExceeded");
        assert_eq!(standing(&ill, ended), (true, false, CopyState::Failed));
        let undone = (keys::ROLLED_OUT_CONDITION, "False", "RolledBack");
        assert_eq!(standing(&healthy, undone), (true, true, CopyState::Ready));
    }

    #[test]
    fn a_held_removal_is_no_failure_and_hides_no_health() {
        let starting = json!({"clusterName": "b", "applied": true, "health": "Unhealthy", "status": {"readyReplicas": 1}});
        let held = row("b,c", &starting, &[("Scheduled", "False", keys::REMOVALS_HELD_REASON)]);
        assert_eq!((held.failing, held.ready), (false, false));
        let Cell { state, marks, replicas, .. } = &held.copies[1];
        assert_eq!((*state, &**marks), (CopyState::Pending, &[Mark::Held][..]));
        assert_eq!(*replicas, Some((1, 3)));
        assert_eq!(held.copies[0].marks, []);
    }
}
