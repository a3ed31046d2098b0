//! Whether a copy is doing its job.

use serde_json::Value;

use super::{status::holds, workload::partition};
use crate::{
    api_group, group_kind,
    json::{count, items, text},
};

pub(crate) fn is_healthy(copy: &Value) -> bool {
    let status = &copy["status"];
    let wanted = copy["spec"]["replicas"].as_i64().unwrap_or(1);
    // Such pods are updated only as somebody deletes them.
    let is_manual = copy["spec"]["updateStrategy"]["type"] == "OnDelete";
    let is_rolled_out = |wanted: i64, updated: &str, available: &str| {
        copy["metadata"]["generation"] == count(&status["observedGeneration"])
            && (is_manual || count(&status[updated]) >= wanted.saturating_sub(partition(copy)))
            && count(&status[available]) >= count(&status[updated]).max(wanted)
    };
    let has_address = || {
        let is_address =
            |entry: &Value| !text(&entry["ip"]).is_empty() || !text(&entry["hostname"]).is_empty();
        items(&status["loadBalancer"]["ingress"]).iter().any(is_address)
    };
    match group_kind(copy) {
        // While old pods remain, they may be the available ones.
        ("apps", "Deployment") => {
            is_rolled_out(wanted, "updatedReplicas", "availableReplicas")
                && count(&status["replicas"]) <= count(&status["updatedReplicas"])
        }
        ("apps", "StatefulSet") => is_rolled_out(wanted, "updatedReplicas", "availableReplicas"),
        // It has one template for life, and so no count of updated replicas.
        ("apps", "ReplicaSet") => is_rolled_out(wanted, "availableReplicas", "availableReplicas"),
        ("apps", "DaemonSet") => is_rolled_out(
            count(&status["desiredNumberScheduled"]),
            "updatedNumberScheduled",
            "numberAvailable",
        ),
        ("", "Service") => copy["spec"]["type"] != "LoadBalancer" || has_address(),
        ("networking.k8s.io", "Ingress") => has_address(),
        ("", "PersistentVolumeClaim") => status["phase"] == "Bound",
        ("", "Pod") => {
            status["phase"] == "Succeeded"
                || (status["phase"] == "Running" && holds(status, "Ready"))
        }
        ("policy", "PodDisruptionBudget") => {
            count(&status["currentHealthy"]) >= count(&status["desiredHealthy"])
        }
        _ => true,
    }
}

/// Whether a copy with this status has run to its end, so that another would do its work again.
pub fn has_finished(api_version: &str, kind: &str, status: &Value) -> bool {
    match (api_group(api_version), kind) {
        ("batch", "Job") => holds(status, "Complete") || holds(status, "Failed"),
        ("", "Pod") => status["phase"] == "Succeeded",
        _ => false,
    }
}
