//! Namespaces, which reach every member with no policy.

use std::sync::Arc;

use flotilla_api::{Metadata, cluster::Cluster, keys, names, work::Work};
use flotilla_interpreter::Interpreter;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::{
    Error, Fence, Planner, Stored, Template, binding_of, cluster_of, derived::DerivedWorks,
    render::Manifest,
};

/// The one reserved namespace from which a ClusterPropagationPolicy can send objects, by naming it.
pub(crate) const KUBE_SYSTEM: &str = "kube-system";

/// Whether the namespace with this metadata is created on every member.
pub fn follows_automatically(namespace: &ObjectMeta) -> bool {
    let opted_out = namespace.label(keys::SKIP_AUTO_PROPAGATION_LABEL);
    namespace.name() != "default"
        && !is_reserved(namespace.name())
        && !opted_out.is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

/// Namespaces of Kubernetes and of the federation itself. What is in them stays on the hub, which
/// matters most for the members' credentials.
pub(crate) fn is_reserved(namespace: &str) -> bool {
    [names::SYSTEM_NAMESPACE, names::CLUSTER_NAMESPACE, names::HUB_NAMESPACE].contains(&namespace)
        || namespace.starts_with("kube-")
        || names::cluster_of(namespace).is_some()
}

impl Planner {
    /// The Works of a namespace that [follows automatically](follows_automatically), given those
    /// that it owns now. A cluster gets one once it has been probed, if it is within the fence.
    pub fn plan_namespace(
        &self,
        interpreter: &Interpreter,
        namespace: &Template,
        owned: &[Arc<Work>],
        clusters: &[&Cluster],
        stored: &dyn Stored,
    ) -> Result<DerivedWorks, Error> {
        let overrides = stored.possible_overrides(namespace);
        let manifest = Manifest::new(interpreter, namespace, None, stored, &overrides)?;
        let (fence, mut plans) = (Fence::around(namespace, stored)?, DerivedWorks::default());
        for cluster in clusters {
            if cluster.metadata.is_deleting() || cluster.readiness().is_none() {
                continue;
            }
            let name = cluster.metadata.name();
            let own = owned.iter().find(|work| cluster_of(work) == name);
            if !fence.allows(cluster) {
                plans.obsolete.extend(own.filter(|_| fence.has_vacated(cluster, stored)).cloned());
                continue;
            }
            let plan = manifest.owned_work(cluster, own)?;
            // A policy placed the namespace here before it began to follow, and its binding stays.
            if plan.current.as_deref().and_then(binding_of).is_none() {
                plans.works.push(plan);
            }
        }
        Ok(plans)
    }
}
