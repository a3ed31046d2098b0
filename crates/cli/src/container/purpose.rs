//! Which pod and container are meant, if the command line leaves that open.

use std::cmp::Reverse;

use flotilla_api::Metadata;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;

const DEFAULT_ANNOTATION: &str = "kubectl.kubernetes.io/default-container";

/// What a container is wanted for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Exec,
    Logs,
    PreviousLogs,
}

impl Purpose {
    /// Least for the pod with the latest failure to read about, and then for the readiest.
    pub(super) fn unfitness(self, pod: &Pod) -> impl Ord + use<> {
        let status = pod.status.clone().unwrap_or_default();
        let is_ready =
            status.conditions.iter().flatten().any(|it| it.type_ == "Ready" && it.status == "True");
        let (phase, failed_at) =
            (status.phase.unwrap_or_default(), self.failures(pod).max().map(|it| it.0));
        (
            pod.metadata.is_deleting(),
            Reverse(failed_at),
            !is_ready,
            phase != "Running",
            phase == "Pending",
        )
    }

    /// The pod's default one, unless only others have a failure to read about.
    pub(super) fn container(self, pod: &Pod) -> Option<&str> {
        let spec = pod.spec.as_ref()?;
        let mut all = spec.containers.iter().chain(spec.init_containers.iter().flatten());
        let marked = all.find(|it| Some(&*it.name) == pod.metadata.annotation(DEFAULT_ANNOTATION));
        let default = &*marked.or(spec.containers.first())?.name;
        let failed = self.failures(pod).max_by_key(|&(at, name)| (name == default, at));
        Some(failed.map_or(default, |(_, name)| name))
    }

    /// When each container's run ended, of those whose output would be printed.
    fn failures(self, pod: &Pod) -> impl Iterator<Item = (Timestamp, &str)> {
        let runs_once =
            pod.spec.as_ref().is_some_and(|it| it.restart_policy.as_deref() == Some("Never"));
        let lists =
            pod.status.iter().flat_map(|it| [&it.init_container_statuses, &it.container_statuses]);
        lists.flatten().flatten().filter_map(move |status| {
            let end = match self {
                Self::PreviousLogs => status.last_state.as_ref()?.terminated.as_ref(),
                Self::Logs if runs_once => {
                    status.state.as_ref()?.terminated.as_ref().filter(|it| it.exit_code != 0)
                }
                Self::Logs | Self::Exec => None,
            };
            Some((end?.finished_at.as_ref().map_or(Timestamp::MIN, |it| it.0), &*status.name))
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pod(marked: &str, status: &Value) -> Pod {
        let spec =
            json!({"restartPolicy": "Never", "containers": [{"name": "mesh"}, {"name": "app"}]});
        let metadata = json!({"annotations": {DEFAULT_ANNOTATION: marked}});
        serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": status}))
            .unwrap()
    }

    #[test]
    fn the_default_container_is_the_marked_one_if_it_exists() {
        for (marked, expected) in [("app", "app"), ("gone", "mesh")] {
            assert_eq!(Purpose::Logs.container(&pod(marked, &json!({}))), Some(expected));
        }
    }

    #[test]
    fn logs_go_to_what_has_failed_and_a_command_to_what_is_ready() {
        let ready = pod(
            "",
            &json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}),
        );
        for (purpose, field) in [(Purpose::Logs, "state"), (Purpose::PreviousLogs, "lastState")] {
            let ended = json!([{"name": "migrate", field: {"terminated": {"exitCode": 1}}}]);
            let failed = pod("", &json!({"initContainerStatuses": ended}));
            assert!(purpose.unfitness(&failed) < purpose.unfitness(&ready));
            assert!(Purpose::Exec.unfitness(&ready) < Purpose::Exec.unfitness(&failed));
            assert_eq!(
                [purpose, Purpose::Exec].map(|it| it.container(&failed)),
                [Some("migrate"), Some("mesh")]
            );
        }
    }
}
