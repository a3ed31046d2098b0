//! What is wrong with a workload, read from its binding alone. `flotilla status`, the dashboard and
//! the hub's metrics all go by [`ResourceBinding::problems`].

mod kind;
#[cfg(test)]
mod tests;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::Serialize;
use serde_json::Value;

pub use self::kind::{ProblemKind, Severity};
use crate::{
    RawJson,
    cause::{self, Cause},
    conditions, keys,
    work::{AggregatedStatusItem, ResourceBinding, ResourceHealth},
};

/// One thing that is wrong with a workload, on all the clusters where it is so.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    /// Its kind.
    pub kind: ProblemKind,
    /// Empty if it concerns the workload as a whole.
    pub clusters: Vec<String>,
    /// How many pods have it on those clusters together, if it is about pods.
    pub pods: u32,
    /// A plain sentence, which leaves out the workload's name, the clusters and the count.
    pub message: String,
}

impl Problem {
    /// The message after its clusters and count: `On a, b (3 pods): MESSAGE`.
    pub fn sentence(&self) -> String {
        if self.clusters.is_empty() {
            return self.message.clone();
        }
        format!("On {}: {}", cause::with_count(&self.clusters.join(", "), self.pods), self.message)
    }
}

impl ResourceBinding {
    /// All that is wrong or unfinished, the worst first. It is empty for a workload that is well.
    pub fn problems(&self) -> Vec<Problem> {
        let mut found = Findings::default();
        let causes = Cause::by_cluster(self);
        for (cluster, Cause { kind, pods, detail }) in &causes {
            found.add(ProblemKind::Pods(*kind), Some(cluster), *pods, detail);
        }
        let copies = self.status.as_ref().map_or(&[][..], |status| &status.aggregated_status);
        for copy in copies {
            let cluster = &*copy.cluster_name;
            if let Some(refusal) = &copy.applied_message {
                found.add(ProblemKind::NotApplied, Some(cluster), 0, refusal);
            } else if copy.health == Some(ResourceHealth::Unhealthy)
                && causes.iter().all(|(explained, _)| *explained != cluster)
            {
                let (kind, message) = if has_ended_badly(copy) {
                    (ProblemKind::Failed, "Its copy has failed")
                } else {
                    (ProblemKind::Unhealthy, "Its copy is not healthy, and may still be starting")
                };
                found.add(kind, Some(cluster), 0, message);
            }
        }
        let stored = self.status.iter().flat_map(|status| &status.conditions);
        for condition in stored.filter(|condition| !conditions::holds(condition)) {
            if let Some(kind) = kind_of(condition) {
                found.add_condition(kind, &condition.message, copies);
            }
        }
        found.into_sorted()
    }
}

#[derive(Default)]
struct Findings(Vec<Problem>);

impl Findings {
    fn add(&mut self, kind: ProblemKind, cluster: Option<&str>, pods: u32, text: &str) {
        let message = as_sentence(text);
        let same = self.0.iter().position(|known| known.kind == kind && known.message == message);
        let problem = match same.and_then(|index| self.0.get_mut(index)) {
            Some(known) => known,
            None => self.0.push_mut(Problem { kind, clusters: Vec::new(), pods: 0, message }),
        };
        problem.clusters.extend(cluster.map(str::to_owned));
        problem.pods = problem.pods.saturating_add(pods);
    }

    fn add_condition(&mut self, kind: ProblemKind, message: &str, copies: &[AggregatedStatusItem]) {
        for (cluster, text) in by_cluster(message, copies) {
            // One condition tells of both.
            let kind = match kind {
                ProblemKind::ClusterDown | ProblemKind::StatusUnreadable
                    if text.starts_with("not Ready since ") =>
                {
                    ProblemKind::ClusterDown
                }
                ProblemKind::ClusterDown if cluster.is_some() => ProblemKind::StatusUnreadable,
                other => other,
            };
            self.add(kind, cluster, 0, text);
        }
    }

    /// Leaves out what only follows from another problem.
    fn into_sorted(mut self) -> Vec<Problem> {
        use ProblemKind::{ClusterDown, Failed, NotApplied, NotPlaced, OverQuota, Pending};
        let all = self.0.clone();
        let of = |kinds: [ProblemKind; 2]| all.iter().filter(move |it| kinds.contains(&it.kind));
        self.0.retain_mut(|problem| match problem.kind {
            Pending if problem.clusters.is_empty() => of([NotPlaced, OverQuota]).next().is_none(),
            Pending => {
                let is_explained = |name: &String| {
                    of([NotApplied, ClusterDown]).any(|it| it.clusters.contains(name))
                };
                problem.clusters.retain(|name| !is_explained(name));
                !problem.clusters.is_empty()
            }
            // The run's own message says more than that a copy has failed.
            Failed if !problem.clusters.is_empty() => {
                !all.iter().any(|it| it.kind == Failed && it.clusters.is_empty())
            }
            _ => true,
        });
        self.0.sort_by_key(|problem| problem.kind);
        self.0
    }
}

/// `None` for a condition that is read elsewhere, or is not ours.
fn kind_of(condition: &Condition) -> Option<ProblemKind> {
    Some(match (&*condition.type_, &*condition.reason) {
        (keys::SUCCESSFUL_CONDITION, _) => ProblemKind::Failed,
        (keys::SCHEDULED_CONDITION, keys::REMOVALS_HELD_REASON) => ProblemKind::RemovalHeld,
        (keys::SCHEDULED_CONDITION, keys::QUOTA_EXCEEDED_REASON) => ProblemKind::OverQuota,
        (keys::SCHEDULED_CONDITION, _) => ProblemKind::NotPlaced,
        (keys::FULLY_APPLIED_CONDITION, keys::PLAN_FAILED_REASON) => ProblemKind::NotPlanned,
        (keys::FULLY_APPLIED_CONDITION, _) => ProblemKind::Pending,
        (keys::ROLLED_OUT_CONDITION, "Progressing") => ProblemKind::RollingOut,
        (keys::ROLLED_OUT_CONDITION, "AwaitingApproval" | "Paused") => ProblemKind::RolloutHeld,
        (keys::ROLLED_OUT_CONDITION, _) => ProblemKind::RolloutFailed,
        (keys::DEPENDENCIES_ALLOWED_CONDITION, _) => ProblemKind::DependencyRefused,
        (keys::STATUS_CURRENT_CONDITION, keys::CLUSTER_NOT_READY_REASON) => {
            ProblemKind::ClusterDown
        }
        (keys::STATUS_CURRENT_CONDITION | keys::STATUS_AGGREGATED_CONDITION, _) => {
            ProblemKind::StatusUnreadable
        }
        (keys::MOVED_CONDITION, _) => ProblemKind::Moving,
        (keys::IN_SYNC_CONDITION, _) => ProblemKind::Drifted,
        (keys::OVERRIDDEN_CONDITION, _) => ProblemKind::OverrideIncomplete,
        (keys::FIELDS_KEPT_CONDITION, _) => ProblemKind::FieldsDropped,
        _ => return None,
    })
}

/// Takes apart a message of the form `a: why; b, c: why; and 2 more`. Any other stays whole.
fn by_cluster<'a>(
    message: &'a str,
    copies: &[AggregatedStatusItem],
) -> Vec<(Option<&'a str>, &'a str)> {
    let opening = |text: &'a str| {
        let is_known = |name| copies.iter().any(|it| it.cluster_name == name);
        text.split_once(": ").filter(|(names, _)| names.split(", ").all(is_known))
    };
    let is_count = |text: &str| {
        let count = text.strip_prefix("and ").and_then(|rest| rest.strip_suffix(" more"));
        count.is_some_and(|count| count.parse::<usize>().is_ok())
    };
    let (mut parts, mut next) = (Vec::new(), opening(message));
    while let Some((clusters, rest)) = next {
        let mut splits = rest.match_indices(['\n', ';']).filter_map(|(at, separator)| {
            let (text, after) = rest.split_at_checked(at)?;
            Some((text, after.strip_prefix(separator)?.trim_start()))
        });
        let end = splits.find(|(_, after)| opening(after).is_some() || is_count(after));
        let (text, after) = end.unwrap_or((rest, ""));
        parts.extend(clusters.split(", ").map(|cluster| (Some(cluster), text)));
        next = opening(after);
    }
    if parts.is_empty() { vec![(None, message)] } else { parts }
}

/// Whether a copy has ended badly, as a Job can, rather than being unhealthy for now.
fn has_ended_badly(copy: &AggregatedStatusItem) -> bool {
    let status = copy.status.as_ref().map(RawJson::to_value).unwrap_or_default();
    let is_final =
        |it: &Value| it["status"] == "True" && (it["type"] == "Failed" || it["type"] == "Stalled");
    status["phase"] == "Failed"
        || status["conditions"].as_array().into_iter().flatten().any(is_final)
}

/// Begins with a capital, unless that would change a name, and ends with a full stop.
fn as_sentence(text: &str) -> String {
    const OPENINGS: [&str; 9] =
        ["cannot", "it", "its", "no", "not", "the", "tolerates", "waiting", "another"];
    let mut sentence = text.trim().to_owned();
    if OPENINGS.contains(&sentence.split([' ', ';', ',']).next().unwrap_or_default())
        && let Some(first) = sentence.get_mut(..1)
    {
        first.make_ascii_uppercase();
    }
    if !sentence.ends_with(['.', '?']) {
        sentence.push('.');
    }
    sentence
}
