//! Names and paths. In the fleet a member's object is called `NAME@CLUSTER`, which no template can be.

use std::fmt::{self, Display};

use lifted::request::Target;

use crate::client::escaped;

/// In a field selector, this stands for every cluster.
pub const ANY_CLUSTER: &str = "*";

/// Where an object of the fleet is, written `CLUSTER` or `CLUSTER.NAMESPACE`. Neither name can have a dot.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// The member.
    pub cluster: String,
    /// The object's namespace there, if an override has moved it out of its template's.
    pub moved_to: Option<String>,
}

impl From<&str> for Place {
    fn from(text: &str) -> Self {
        let (cluster, moved_to) = text.split_once('.').unzip();
        Self { cluster: cluster.unwrap_or(text).to_owned(), moved_to: moved_to.map(str::to_owned) }
    }
}

impl Display for Place {
    fn fmt(&self, text: &mut fmt::Formatter<'_>) -> fmt::Result {
        text.write_str(&self.cluster)?;
        self.moved_to.iter().try_for_each(|namespace| write!(text, ".{namespace}"))
    }
}

impl Place {
    /// What the fleet calls an object that is here. A node is in no namespace.
    pub(super) fn qualify(&self, kind: &str, name: &str) -> String {
        match separator(kind) {
            '@' => qualified(name, self),
            separator => format!("{name}{separator}{}", self.cluster),
        }
    }

    /// An object's name on the member, if the fleet's name for it says that it is here.
    pub(super) fn own_name<'a>(&self, kind: &str, name: &'a str) -> Option<&'a str> {
        name.strip_suffix(&self.qualify(kind, ""))
    }
}

/// What the fleet calls a member's object.
pub fn qualified(name: &str, place: impl Display) -> String {
    format!("{name}@{place}")
}

/// An object's name on its member, and its [`Place`].
pub fn unqualified(name: &str) -> Option<(&str, &str)> {
    name.rsplit_once('@')
}

/// k9s takes a node's name for a label's value, which may have no `@`. A hub has no nodes to be confused with.
pub(super) fn separator(kind: &str) -> char {
    if matches!(kind, "Node" | "NodeMetrics") { '.' } else { '@' }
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
