//! Counts of workloads by state and by problem. They follow each change, so a scrape reads no binding.

use std::{collections::HashMap, sync::Arc};

use flotilla_api::problem::{ProblemKind, Severity};
use flotilla_planner::Binding;
use flotilla_runtime::Metrics;
use itertools::Itertools;
use parking_lot::Mutex;
use prometheus_client::metrics::{family::Family, gauge::Gauge};

use super::Labels;
use crate::state::Hub;

/// The severity of a workload's worst problem, if it has any.
type State = Option<Severity>;

pub(super) struct Workloads {
    by_state: Family<Labels, Gauge>,
    by_problem: Family<Labels, Gauge>,
    /// That of the latest term.
    tally: Mutex<Arc<Mutex<Tally>>>,
}

#[derive(Default)]
struct Tally {
    states: HashMap<State, i64>,
    problems: HashMap<ProblemKind, i64>,
}

impl Workloads {
    pub(super) fn register(metrics: &Metrics) -> Self {
        let gauges = |name, help| metrics.register(name, help, Family::default());
        Self {
            by_state: gauges("workloads", "Workloads, by their worst problem's severity"),
            by_problem: gauges("workload_problems", "Workloads that have a problem"),
            tally: Mutex::default(),
        }
    }

    /// The hub's caches must still be empty.
    pub(super) fn follow(&self, hub: &Hub) {
        let tally = Arc::<Mutex<Tally>>::default();
        *self.tally.lock() = tally.clone();
        hub.bindings.subscribe(move |change| {
            tally.lock().replace(change.old.as_deref(), change.new.as_deref());
        });
    }

    /// A hub that does not know shows no series, which is not the same as zero.
    pub(super) fn show(&self, is_known: bool) {
        self.by_state.clear();
        self.by_problem.clear();
        if !is_known {
            return;
        }
        let tally = self.tally.lock().clone();
        let Tally { states, problems } = &*tally.lock();
        for state in ProblemKind::all().map(|kind| Some(kind.severity())).dedup().chain([None]) {
            let count = states.get(&state).copied().unwrap_or_default();
            self.by_state.get_or_create(&vec![("state", name(state))]).set(count);
        }
        for kind in ProblemKind::all() {
            let labels =
                vec![("problem", kind.name().to_owned()), ("state", name(Some(kind.severity())))];
            self.by_problem
                .get_or_create(&labels)
                .set(problems.get(&kind).copied().unwrap_or_default());
        }
    }
}

impl Tally {
    fn replace(&mut self, old: Option<&Binding>, new: Option<&Binding>) {
        for (binding, step) in old.zip(Some(-1)).into_iter().chain(new.zip(Some(1))) {
            let mut kinds: Vec<_> = binding.problems().iter().map(|it| it.kind).dedup().collect();
            // The pods of a run that has ended are history, and should page nobody.
            if kinds.contains(&ProblemKind::Failed) {
                kinds.retain(|kind| !matches!(kind, ProblemKind::Pods(_)));
            }
            // Nothing has been seen to be well yet.
            kinds.extend(binding.status.is_none().then_some(ProblemKind::Pending));
            *self.states.entry(kinds.first().map(|it| it.severity())).or_default() += step;
            for kind in kinds {
                *self.problems.entry(kind).or_default() += step;
            }
        }
    }
}

fn name(state: State) -> String {
    state.map_or("well".to_owned(), |severity| format!("{severity:?}").to_lowercase())
}

#[cfg(test)]
mod tests {
    use flotilla_api::keys;
    use serde_json::{Value, json};

    use super::*;

    fn binding(status: &Value) -> Binding {
        let resource = json!({"apiVersion": "v1", "kind": "Pod", "name": "web"});
        serde_json::from_value(
            json!({"metadata": {}, "spec": {"resource": resource}, "status": status}),
        )
        .unwrap()
    }

    #[test]
    fn a_workload_counts_once_in_its_worst_state_and_once_for_each_kind_of_problem() {
        let metrics = Metrics::default();
        let workloads = Workloads::register(&metrics);
        let shown = |old, new| {
            workloads.tally.lock().lock().replace(old, new);
            workloads.show(true);
            let page = metrics.encode();
            let series =
                page.lines().filter(|it| it.starts_with("flotilla_work") && !it.ends_with(" 0"));
            series.map(|it| it.replace("flotilla_workload", "").replace('"', "")).sorted().join(" ")
        };
        let (new, well) = (binding(&Value::Null), binding(&json!({})));
        let troubled = binding(&json!({"aggregatedStatus": [
            {"clusterName": "a", "appliedMessage": "refused"},
            {"clusterName": "b", "appliedMessage": "refused otherwise"},
            {"clusterName": "c", "health": "Unhealthy"},
        ]}));
        assert_eq!(
            shown(None, Some(&new)),
            "_problems{problem=Pending,state=waiting} 1 s{state=waiting} 1"
        );
        assert_eq!(
            shown(Some(&new), Some(&troubled)),
            "_problems{problem=NotApplied,state=failing} 1 _problems{problem=Unhealthy,state=waiting} 1 s{state=failing} 1"
        );
        let condition = |type_, reason, message| json!({"type": type_, "status": "False", "reason": reason, "message": message, "lastTransitionTime": "2025-01-01T00:00:00Z"});
        let killed = condition(
            keys::RUNNING_CONDITION,
            "OutOfMemory",
            "OutOfMemory on a (1 pod): It ran out",
        );
        let ended = condition(keys::SUCCESSFUL_CONDITION, "Failed", "The Job failed on a");
        let (running, ended) = (
            binding(&json!({"conditions": [killed]})),
            binding(&json!({"conditions": [killed, ended]})),
        );
        assert_eq!(
            shown(Some(&troubled), Some(&running)),
            "_problems{problem=OutOfMemory,state=failing} 1 s{state=failing} 1"
        );
        assert_eq!(
            shown(Some(&running), Some(&ended)),
            "_problems{problem=Failed,state=failing} 1 s{state=failing} 1"
        );
        assert_eq!(shown(Some(&ended), Some(&well)), "s{state=well} 1");
        assert_eq!(shown(Some(&well), None), "");
        assert!(metrics.encode().contains("flotilla_workloads{state=\"failing\"} 0"));
        workloads.show(false);
        assert!(!metrics.encode().contains("flotilla_workloads{"));
    }
}
