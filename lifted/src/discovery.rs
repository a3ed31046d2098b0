//! The resources that a controller can watch and clean up, from what a server says it serves.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;

/// Whether a resource offers `delete`, `list` and `watch`, and is not a subresource.
///
/// This serves any form of discovery result. `plural` is the name in URLs, such as `pods`.
///
/// Upstream: the filter in `garbagecollector.GetDeletableResources`.
pub fn is_deletable(plural: &str, verbs: &[impl AsRef<str>]) -> bool {
    let offers = |wanted| verbs.iter().any(|verb| verb.as_ref() == wanted);
    !plural.contains('/') && ["delete", "list", "watch"].into_iter().all(offers)
}

/// One version of one resource.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupVersionResource {
    /// Empty for the core group.
    pub group: String,
    /// Such as `v1`.
    pub version: String,
    /// The name in URLs, such as `pods`.
    pub resource: String,
}

/// What a possibly partial discovery found, and where it could not look.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Deletable {
    /// The resources known to be [deletable](is_deletable).
    pub resources: BTreeSet<GroupVersionResource>,
    /// The groups with a version that gave no usable answer. That a resource of one of them is
    /// missing from [`resources`](Self::resources) does not mean that it is gone.
    pub failed_groups: BTreeSet<String>,
}

/// The deletable resources in `lists`, which a server gave for some of its group versions.
///
/// `failed` names the others, as `metrics.k8s.io/v1beta1` or `v1`. Every version in `lists` is
/// reported, so pass only the preferred ones to get each resource once.
///
/// Upstream: `garbagecollector.GetDeletableResources`. Differs: the caller does the asking, and a
/// list with a malformed `groupVersion` counts as failed instead of being skipped.
pub fn deletable<'a>(
    lists: impl IntoIterator<Item = &'a APIResourceList>,
    failed: impl IntoIterator<Item = impl AsRef<str>>,
) -> Deletable {
    let mut found = Deletable {
        resources: BTreeSet::new(),
        failed_groups: (failed.into_iter()).map(|name| split(name.as_ref()).0.to_owned()).collect(),
    };
    for list in lists {
        let (group, version) = split(&list.group_version);
        if version.is_empty() || version.contains('/') {
            found.failed_groups.insert(group.to_owned());
            continue;
        }
        let entries =
            (list.resources.iter()).filter(|entry| is_deletable(&entry.name, &entry.verbs));
        found.resources.extend(entries.map(|entry| GroupVersionResource {
            group: group.to_owned(),
            version: version.to_owned(),
            resource: entry.name.clone(),
        }));
    }
    found
}

fn split(group_version: &str) -> (&str, &str) {
    group_version.split_once('/').unwrap_or(("", group_version))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    const ALL: [&str; 4] = ["get", "watch", "list", "delete"];

    #[test]
    fn it_takes_all_three_verbs_and_a_whole_resource() {
        assert!(is_deletable("pods", &ALL));
        assert!(!is_deletable("pods/status", &ALL));
        for verbs in [["list", "watch"], ["delete", "watch"], ["delete", "list"]] {
            assert!(!is_deletable("pods", &verbs), "{verbs:?}");
        }
    }

    #[test]
    fn a_partial_result_keeps_both_what_answered_and_what_did_not() {
        let lists: Vec<APIResourceList> = from_value(json!([
            {"groupVersion": "v1", "resources": [
                {"name": "pods", "verbs": ALL},
                {"name": "bindings", "verbs": ["create"]},
            ]},
            {"groupVersion": "batch/v1", "resources": [{"name": "jobs", "verbs": ALL}]},
            {"groupVersion": "odd.dev/v1/x", "resources": [{"name": "odds", "verbs": ALL}]},
        ]))
        .unwrap();
        let found = deletable(&lists, ["metrics.k8s.io/v1beta1"]);
        let names: Vec<_> = (found.resources.iter())
            .map(|name| format!("{}/{}/{}", name.group, name.version, name.resource))
            .collect();
        assert_eq!(names, ["/v1/pods", "batch/v1/jobs"]);
        assert_eq!(Vec::from_iter(found.failed_groups), ["metrics.k8s.io", "odd.dev"]);
    }
}
