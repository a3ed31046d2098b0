//! Which pod goes when memory is short.

use std::cmp::Reverse;

use flotilla_runtime::ObjectKey;
use k8s_openapi::api::core::v1::Pod;
use lifted::quantity::{Format, Quantity};

use super::ending::EVICTED;
use super::{BY_NODE, is_critical, is_finished, uid};
use crate::agent::Agent;
use crate::{Host, Refusal};

/// Marks one of the host's pods for eviction, and names it. Its worker's next pass stops it.
pub(crate) fn evict_one(agent: &Agent, host: &Host) -> Option<(ObjectKey, String)> {
    let pods = agent.pods.find(&BY_NODE, &host.name);
    let mut evictions = agent.workers.evictions.lock();
    let candidates = (pods.iter())
        .filter(|pod| !is_finished(pod) && !evictions.contains_key(uid(pod)))
        .filter_map(|pod| Some((&**pod, host.container_manager.memory_in_use(uid(pod))?)));
    let (victim, used) = choose(candidates)?;

    let [used, requested] = [used & !1023, request(victim)]
        .map(|bytes| Quantity::from(bytes).with_format(Format::BinarySI));
    let message =
        format!("The node was short of memory. The pod used {used}, and requested {requested}");
    let key = ObjectKey::of(&victim.metadata);
    tracing::warn!(pod = %key, "evicting: {message}");
    evictions.insert(uid(victim).to_owned(), Refusal::new(EVICTED, message));
    Some((key, uid(victim).to_owned()))
}

/// Pods above their request go first, which takes in every BestEffort pod and no Guaranteed one.
/// Then the lowest priority goes, and then the furthest above its request.
fn choose<'a>(usage: impl Iterator<Item = (&'a Pod, i64)>) -> Option<(&'a Pod, i64)> {
    usage.filter(|(pod, _)| !is_critical(pod)).min_by_key(|(pod, used)| {
        let excess = used.saturating_sub(request(pod));
        let priority = pod.spec.as_ref().and_then(|spec| spec.priority).unwrap_or_default();
        (excess <= 0, priority, Reverse(excess))
    })
}

fn request(pod: &Pod) -> i64 {
    let requests = pod.spec.as_ref().and_then(|spec| lifted::pods::requests(spec).ok());
    requests.and_then(|requests| requests.get("memory").map(Quantity::value)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn pods_go_by_excess_over_their_request_then_priority_then_size() {
        let mut pods: Vec<(Pod, i64)> = [
            ("critical", 0, 2_000_000_000, 900),
            ("within its request", 800, -5, 700),
            ("important", 0, 100, 600),
            ("just over", 500, 0, 510),
            ("best effort", 0, 0, 50),
        ]
        .map(|(name, request, priority, used)| {
            let app =
                json!({"name": "a", "resources": {"requests": {"memory": request.to_string()}}});
            let spec = json!({"priority": priority, "containers": [app]});
            (from_value(json!({"metadata": {"uid": name}, "spec": spec})).unwrap(), used)
        })
        .into();
        let mut order = Vec::new();
        while let Some((victim, _)) = choose(pods.iter().map(|(pod, used)| (pod, *used))) {
            let name = uid(victim).to_owned();
            pods.retain(|(pod, _)| uid(pod) != name);
            order.push(name);
        }
        assert_eq!(order, ["best effort", "just over", "important", "within its request"]);
    }
}
