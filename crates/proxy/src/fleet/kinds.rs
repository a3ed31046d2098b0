//! The kinds that are merged from the members.

use lifted::request::Target;

pub(super) const METRICS_GROUP: &str = "metrics.k8s.io";

/// By group, resource and kind.
const MERGED: [(&str, &str, &str); 10] = [
    ("", "events", "Event"),
    ("", "nodes", "Node"),
    ("", "pods", "Pod"),
    ("apps", "controllerrevisions", "ControllerRevision"),
    ("apps", "replicasets", "ReplicaSet"),
    ("batch", "jobs", "Job"),
    ("discovery.k8s.io", "endpointslices", "EndpointSlice"),
    ("events.k8s.io", "events", "Event"),
    (METRICS_GROUP, "nodes", "NodeMetrics"),
    (METRICS_GROUP, "pods", "PodMetrics"),
];

/// The kind that a request is about, if it is merged.
pub(super) fn merged(target: &Target) -> Option<&'static str> {
    let found = MERGED.iter().find(|it| (it.0, it.1) == (&*target.api_group, &*target.resource));
    found.map(|it| it.2)
}

pub(super) fn is_merged(api_version: &str, kind: &str) -> bool {
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    MERGED.iter().any(|it| (it.0, it.2) == (group, kind))
}
