//! Which pods fit on a node.

use std::collections::HashMap;
use std::mem;

use k8s_openapi::api::core::v1::Pod;
use lifted::pods;
use lifted::quantity::{ListError, ResourceList, add_list};

use super::{has_started, is_finished, uid};

/// A refusal names the first resource that is short, and these come before the others.
const CHECKED_FIRST: [&str; 3] = ["pods", "cpu", "memory"];

/// Why a pod may not run on the node.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Refusal {
    /// The kubelet's word for it, such as `OutOfcpu`.
    pub(super) reason: String,
    pub(super) message: String,
}

/// One node's verdicts by pod UID. They bind from the moment they are made, before the pods'
/// status shows them.
#[derive(Debug, Default)]
pub(super) struct Ledger(HashMap<String, Result<(), Refusal>>);

impl Ledger {
    pub(super) fn verdict(&self, pod: &Pod) -> Option<Result<(), Refusal>> {
        self.0.get(uid(pod)).cloned()
    }

    /// Given all the node's pods, decides on the new ones, oldest first, and forgets those that
    /// have finished or gone. A pod that has started stays, even if it no longer fits.
    pub(super) fn review<'a>(
        &mut self,
        pods: impl Iterator<Item = &'a Pod>,
        allocatable: &ResourceList,
    ) {
        let mut earlier = mem::take(&mut self.0);
        let mut pods: Vec<_> = (pods.filter(|pod| !is_finished(pod)))
            .map(|pod| (has_started(pod).then_some(Ok(())).or(earlier.remove(uid(pod))), pod))
            .filter(|(verdict, pod)| verdict.is_some() || pod.metadata.deletion_timestamp.is_none())
            .collect();
        pods.sort_by_key(|(verdict, pod)| (verdict.is_none(), &pod.metadata.creation_timestamp));

        let mut used = ResourceList::new();
        for (verdict, pod) in pods {
            let demand = demand(pod);
            let verdict = verdict.unwrap_or_else(|| match &demand {
                Ok(demand) => fit(demand, &used, allocatable),
                Err(error) => Err(Refusal {
                    reason: "UnexpectedAdmissionError".to_owned(),
                    message: format!("The node cannot read the pod's requests: {error}"),
                }),
            });
            if let (Ok(()), Ok(demand)) = (&verdict, &demand) {
                add_list(&mut used, demand);
            }
            self.0.insert(uid(pod).to_owned(), verdict);
        }
    }
}

/// The pod's requests, and its slot.
fn demand(pod: &Pod) -> Result<ResourceList, ListError> {
    let mut demand = pod.spec.as_ref().map(pods::requests).transpose()?.unwrap_or_default();
    demand.insert("pods".to_owned(), 1.into());
    Ok(demand)
}

fn fit(
    demand: &ResourceList,
    used: &ResourceList,
    allocatable: &ResourceList,
) -> Result<(), Refusal> {
    for resource in CHECKED_FIRST.into_iter().chain(demand.keys().map(String::as_str)) {
        let [wanted, used, total] =
            [demand, used, allocatable].map(|list| list.get(resource).copied().unwrap_or_default());
        if wanted.is_positive() && used + wanted > total {
            return Err(Refusal {
                reason: format!("OutOf{resource}"),
                message: format!(
                    "The node is short of {resource}: the pod needs {wanted}, and {used} of {total} \
                     is taken"
                ),
            });
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn pod(created: u32, requests: &Value, status: &Value) -> Pod {
        let timestamp = format!("2026-01-01T00:00:{created:02}Z");
        from_value(json!({
            "metadata": {"uid": created.to_string(), "creationTimestamp": timestamp},
            "spec": {"containers": [{"name": "app", "resources": {"requests": requests}}]},
            "status": status,
        }))
        .unwrap()
    }

    fn new(created: u32, cpu: &str) -> Pod {
        pod(created, &json!({"cpu": cpu}), &json!({}))
    }

    /// On a node with 2 CPUs, 1Gi of memory and 3 slots.
    fn review(ledger: &mut Ledger, pods: &[Pod]) -> Vec<String> {
        let allocatable = [("cpu", "2"), ("memory", "1Gi"), ("pods", "3")]
            .map(|(name, amount)| (name.to_owned(), amount.parse().unwrap()));
        ledger.review(pods.iter(), &allocatable.into());
        let word = |pod| match ledger.verdict(pod) {
            Some(Ok(())) => "admitted".to_owned(),
            Some(Err(refusal)) => refusal.reason,
            None => "none".to_owned(),
        };
        pods.iter().map(word).collect()
    }

    #[test]
    fn the_oldest_pods_get_the_room_and_a_refused_one_takes_none() {
        let pods = [new(3, "500m"), new(2, "1"), new(1, "1500m")];
        assert_eq!(review(&mut Ledger::default(), &pods), ["admitted", "OutOfcpu", "admitted"]);
    }

    #[test]
    fn a_refusal_names_the_resource() {
        let asking = |requests| [pod(1, &requests, &json!({}))];
        let reason = |pods: &[Pod]| review(&mut Ledger::default(), pods).pop().unwrap();
        assert_eq!(reason(&asking(json!({"memory": "1025Mi"}))), "OutOfmemory");
        assert_eq!(reason(&asking(json!({"example.com/gpu": "1"}))), "OutOfexample.com/gpu");
        assert_eq!(reason(&[1, 2, 3, 4].map(|created| new(created, "0"))), "OutOfpods");
    }

    #[test]
    fn an_admitted_pod_keeps_its_place_from_an_older_one_bound_later() {
        let mut ledger = Ledger::default();
        review(&mut ledger, &[new(2, "2")]);
        assert_eq!(review(&mut ledger, &[new(1, "2"), new(2, "2")]), ["OutOfcpu", "admitted"]);
        assert_eq!(review(&mut ledger, &[new(3, "2")]), ["admitted"]);
    }

    #[test]
    fn after_a_restart_started_pods_stay_and_finished_ones_hold_nothing() {
        let with = |created, cpu, phase| {
            let status = json!({"phase": phase, "startTime": "2026-01-01T00:01:00Z"});
            pod(created, &json!({"cpu": cpu}), &status)
        };
        let pods = [new(1, "1"), with(2, "3", "Running")];
        assert_eq!(review(&mut Ledger::default(), &pods), ["OutOfcpu", "admitted"]);
        let pods = [with(1, "2", "Succeeded"), new(2, "2")];
        assert_eq!(review(&mut Ledger::default(), &pods), ["none", "admitted"]);
    }
}
