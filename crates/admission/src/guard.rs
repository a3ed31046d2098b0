//! The hub's own objects that may not be deleted while a fleet depends on them.

use std::sync::LazyLock;

use flotilla_api::{Metadata, names};
use serde_json::Value;

use crate::Fleet;

/// The names of our CRDs.
pub(crate) static DEFINITIONS: LazyLock<Vec<String>> = LazyLock::new(|| {
    flotilla_api::crds().into_iter().filter_map(|definition| definition.metadata.name).collect()
});

/// Why this object may not be deleted, if it may not.
pub(crate) fn objection(object: &Value, fleet: &dyn Fleet) -> Option<String> {
    let metadata = &object["metadata"];
    let name = metadata["name"].as_str().filter(|_| metadata["deletionTimestamp"].is_null())?;
    // A hub that has yet to read its clusters must suppose that it has some.
    let has_joined = |wanted: Option<&str>| {
        fleet.clusters().is_none_or(|clusters| {
            clusters.iter().any(|it| wanted.is_none_or(|name| it.metadata.name() == name))
        })
    };
    match object["kind"].as_str()? {
        "Namespace" => {
            let cluster = names::cluster_of(name).filter(|cluster| has_joined(Some(cluster)))?;
            Some(format!(
                "the namespace {name} holds the Works of a joined cluster; `flotilla unjoin {cluster}` removes both"
            ))
        }
        "CustomResourceDefinition"
            if DEFINITIONS.iter().any(|ours| ours == name) && has_joined(None) =>
        {
            Some(format!(
                "{name} is in use by this hub and its clusters; `flotilla uninstall` removes it and leaves every workload running"
            ))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use flotilla_api::{cluster::Cluster, config::ResourceInterpreterCustomization};
    use serde_json::{from_value, json};

    use super::*;

    struct Joined(Option<&'static [&'static str]>);

    impl Fleet for Joined {
        fn clusters(&self) -> Option<Vec<Arc<Cluster>>> {
            let cluster = |name| json!({"metadata": {"name": name}, "spec": {"syncMode": "Push"}});
            Some(self.0?.iter().map(|name| from_value(cluster(name)).unwrap()).collect())
        }

        fn kinds(&self) -> Option<Vec<(String, String)>> {
            None
        }

        fn customizations(&self) -> Option<Vec<Arc<ResourceInterpreterCustomization>>> {
            None
        }
    }

    #[test]
    fn only_what_a_joined_cluster_depends_on_is_guarded() {
        for (kind, name, expected) in [
            ("Namespace", "karmada-es-east", [true, false, true]),
            ("Namespace", "karmada-es-west", [false, false, true]),
            ("Namespace", "shop", [false; 3]),
            ("CustomResourceDefinition", "works.work.karmada.io", [true, false, true]),
            ("CustomResourceDefinition", "widgets.example.com", [false; 3]),
            ("ConfigMap", "karmada-es-east", [false; 3]),
        ] {
            let object = json!({"kind": kind, "metadata": {"name": name}});
            let fleets = [Joined(Some(&["east"])), Joined(Some(&[])), Joined(None)];
            assert_eq!(fleets.map(|it| objection(&object, &it).is_some()), expected, "{name}");
        }
    }
}
