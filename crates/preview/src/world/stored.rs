//! The planner's view of a world.

use std::sync::Arc;

use flotilla_api::{
    Metadata, names,
    policy::OverridePolicy,
    rollout::{Revision, RolloutPolicy, StagedRollout},
    work::Work,
};
use flotilla_hub::shared::indexes;
use flotilla_interpreter::Dependency;
use flotilla_planner::{
    Binding, GroupKind, Policy, Stored, Template, TemplateKey, dependencies::name_of,
};
use flotilla_runtime::ObjectKey;
use k8s_openapi::{
    api::{core::v1::Namespace, scheduling::v1::PriorityClass},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};

use super::{World, kind_of, template_key};

impl Stored for World {
    fn binding(&self, namespace: Option<&str>, name: &str) -> Option<Arc<Binding>> {
        self.bindings.get(&ObjectKey::new(namespace, name))
    }

    fn work(&self, cluster: &str, name: &str) -> Option<Arc<Work>> {
        self.works.get(&ObjectKey::namespaced(&names::execution_namespace(cluster), name))
    }

    fn works_of(&self, binding_id: &str) -> Vec<Arc<Work>> {
        self.works.find(&indexes::WORKS_BY_BINDING, binding_id)
    }

    fn priority_class(&self, name: &str) -> Option<Arc<PriorityClass>> {
        let key = template_key(&kind_of::<PriorityClass>(), &ObjectKey::global(name));
        serde_json::from_value(self.object(&key)?).ok()
    }

    fn namespace(&self, name: &str) -> Option<ObjectMeta> {
        let key = template_key(&kind_of::<Namespace>(), &ObjectKey::global(name));
        Some(self.template(&key)?.metadata().clone())
    }

    fn policy(&self, namespace: Option<&str>, name: &str) -> Option<Arc<Policy>> {
        self.policies.get(&ObjectKey::new(namespace, name))
    }

    fn override_policy(&self, namespace: Option<&str>, name: &str) -> Option<Arc<OverridePolicy>> {
        self.overrides.get(&ObjectKey::new(namespace, name))
    }

    fn possible_overrides(&self, template: &TemplateKey) -> Vec<Arc<OverridePolicy>> {
        let scopes = indexes::override_scopes(template, |scope| {
            let found = self.overrides.find(&indexes::OVERRIDES_BY_SCOPE, scope);
            found.iter().any(|policy| policy.metadata.namespace.is_none())
        });
        self.overrides.find_any(&indexes::OVERRIDES_BY_SCOPE, &scopes)
    }

    fn binding_for(&self, template: &TemplateKey) -> Option<Arc<Binding>> {
        let bindings = self.bindings.find(&indexes::BINDINGS_BY_TEMPLATE, &template.to_string());
        bindings.into_iter().find(|binding| !binding.metadata.is_deleting())
    }

    fn works_named_for(&self, namespace: Option<&str>, binding: &str) -> Vec<Arc<Work>> {
        let key = ObjectKey::new(namespace, binding);
        self.works.find(&indexes::WORKS_BY_BINDING_NAME, &key.to_string())
    }

    fn possible_users(&self, template: &TemplateKey) -> Vec<Arc<Binding>> {
        self.bindings.find_any(&indexes::BINDINGS_BY_DEPENDENCY, &indexes::scopes_of(template))
    }

    fn rollout_policies(&self, namespace: &str) -> Vec<Arc<RolloutPolicy>> {
        self.rollout_policies.within(namespace)
    }

    fn rollout(&self, namespace: &str, name: &str) -> Option<Arc<StagedRollout>> {
        self.rollouts.get(&ObjectKey::namespaced(namespace, name))
    }

    fn revision(&self, rollout: &StagedRollout, number: i64) -> Option<Arc<Revision>> {
        self.revisions.get(&rollout.revision_name(number)).cloned()
    }

    /// A kind that was not read counts as empty, since nobody here would ever read it.
    fn possible_dependencies(&self, dependency: &Dependency) -> Option<Vec<Template>> {
        let kind = GroupKind::new(&dependency.api_version, &dependency.kind);
        let keys = match (name_of(dependency), self.shelves.get(&kind)) {
            (_, None) => Vec::new(),
            (Some(name), _) => vec![ObjectKey::new(dependency.namespace.as_deref(), name)],
            (None, Some(listed)) => listed
                .objects
                .keys()
                .filter(|key| key.namespace == dependency.namespace)
                .cloned()
                .collect(),
        };
        Some(keys.iter().filter_map(|key| self.template(&template_key(&kind, key))).collect())
    }
}
