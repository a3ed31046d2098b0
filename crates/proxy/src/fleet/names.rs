//! Names and paths. In the fleet a member's object is called `NAME@CLUSTER`, which no template can be.

use lifted::request::Target;

use crate::client::escaped;

/// In a field selector, this stands for every cluster.
pub const ANY_CLUSTER: &str = "*";

/// What the fleet calls a member's object.
pub fn qualified(name: &str, cluster: &str) -> String {
    format!("{name}@{cluster}")
}

/// An object's name on its member, and that member's.
pub fn unqualified(name: &str) -> Option<(&str, &str)> {
    name.rsplit_once('@')
}

/// k9s takes a node's name for a label's value, which may have no `@`. A hub has no nodes to be confused with.
pub(super) fn separator(kind: &str) -> char {
    if matches!(kind, "Node" | "NodeMetrics") { '.' } else { '@' }
}

/// Like [`qualified`], for any kind.
pub(super) fn qualified_for(kind: &str, name: &str, cluster: &str) -> String {
    format!("{name}{}{cluster}", separator(kind))
}

pub(super) fn unqualified_for<'a>(kind: &str, name: &'a str) -> Option<(&'a str, &'a str)> {
    name.rsplit_once(separator(kind))
}

pub(super) fn api_version(target: &Target) -> String {
    match &*target.api_group {
        "" => target.api_version.clone(),
        group => format!("{group}/{}", target.api_version),
    }
}

pub(super) fn version_path(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", escaped(group), escaped(version)),
        None => format!("/api/{}", escaped(api_version)),
    }
}

/// That of a collection, or of one object.
pub(super) fn path(
    api_version: &str,
    namespace: Option<&str>,
    resource: &str,
    name: Option<&str>,
) -> String {
    let scope = namespace.into_iter().flat_map(|namespace| ["namespaces", namespace]);
    let segments = scope.chain([resource]).chain(name);
    segments.fold(version_path(api_version), |path, segment| format!("{path}/{}", escaped(segment)))
}
