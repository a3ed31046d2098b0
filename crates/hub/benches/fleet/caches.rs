//! The hub's own stores and indexes, in front of a server that only repeats what it is sent.

use std::{convert::Infallible, sync::Arc};

use flotilla_api::{names, policy::OverridePolicy, work::Work};
use flotilla_hub::shared::{indexes, policies_for};
use flotilla_interpreter::Dependency;
use flotilla_planner::{Binding, Policy, Stored, Template, TemplateKey};
use flotilla_runtime::{Endpoint, ObjectKey, Store};
use http::{Request, Response};
use k8s_openapi::{
    api::scheduling::v1::PriorityClass, apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{Client, client::Body};

const RECENT: usize = 128;

pub struct Caches {
    pub policies: Store<Policy>,
    pub bindings: Store<Binding>,
    pub works: Store<Work>,
}

impl Caches {
    pub fn new() -> Self {
        let echo =
            async |request: Request<Body>| Ok::<_, Infallible>(Response::new(request.into_body()));
        let client = Client::new(tower::service_fn(echo), "");
        Self {
            policies: Store::new(Endpoint::of::<Policy>(&client), indexes::of_policies())
                .packed(RECENT),
            bindings: Store::new(Endpoint::of::<Binding>(&client), indexes::of_bindings())
                .packed(RECENT),
            works: Store::new(Endpoint::of::<Work>(&client), indexes::of_works()).packed(RECENT),
        }
    }

    pub fn policies_for(&self, template: &Template) -> Vec<Arc<Policy>> {
        let labels = || template.metadata().labels.clone().unwrap_or_default();
        policies_for(&self.policies, template.key(), labels)
    }
}

impl Stored for Caches {
    fn binding(&self, namespace: Option<&str>, name: &str) -> Option<Arc<Binding>> {
        self.bindings.get(&ObjectKey::new(namespace, name))
    }

    fn work(&self, cluster: &str, name: &str) -> Option<Arc<Work>> {
        self.works.get(&ObjectKey::namespaced(&names::execution_namespace(cluster), name))
    }

    fn works_of(&self, binding_id: &str) -> Vec<Arc<Work>> {
        self.works.find(&indexes::WORKS_BY_BINDING, binding_id)
    }

    fn policy(&self, namespace: Option<&str>, name: &str) -> Option<Arc<Policy>> {
        self.policies.get(&ObjectKey::new(namespace, name))
    }

    fn binding_for(&self, template: &TemplateKey) -> Option<Arc<Binding>> {
        self.bindings.find(&indexes::BINDINGS_BY_TEMPLATE, &template.to_string()).pop()
    }

    fn works_named_for(&self, namespace: Option<&str>, binding: &str) -> Vec<Arc<Work>> {
        let key = ObjectKey::new(namespace, binding);
        self.works.find(&indexes::WORKS_BY_BINDING_NAME, &key.to_string())
    }

    fn possible_users(&self, template: &TemplateKey) -> Vec<Arc<Binding>> {
        (indexes::scopes_of(template).iter())
            .flat_map(|scope| self.bindings.find(&indexes::BINDINGS_BY_DEPENDENCY, scope))
            .collect()
    }

    // The fleet has none of what follows.

    fn priority_class(&self, _: &str) -> Option<Arc<PriorityClass>> {
        None
    }

    fn namespace(&self, _: &str) -> Option<ObjectMeta> {
        None
    }

    fn override_policy(&self, _: Option<&str>, _: &str) -> Option<Arc<OverridePolicy>> {
        None
    }

    fn possible_overrides(&self, _: &TemplateKey) -> Vec<Arc<OverridePolicy>> {
        Vec::new()
    }

    fn possible_dependencies(&self, _: &Dependency) -> Option<Vec<Template>> {
        Some(Vec::new())
    }
}
