//! The planner's view of the caches.

use std::sync::Arc;

use flotilla_api::{
    Metadata, RawJson, names,
    policy::OverridePolicy,
    rollout::{Revision, RolloutPolicy, StagedRollout, StoredRevision},
    work::Work,
};
use flotilla_interpreter::Dependency;
use flotilla_planner::{
    Binding, GroupKind, Policy, Stored, Template, TemplateKey, cluster_of, dependencies::name_of,
    wildcard,
};
use flotilla_runtime::ObjectKey;
use k8s_openapi::{
    api::scheduling::v1::PriorityClass, apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde::Deserialize;

use super::{
    Caches, can_watch, indexes,
    matching::{Labels, selecting, templates_for},
    template_key,
};

/// A question about Works whose answer depends on the cache being whole.
#[derive(PartialEq, Eq, Hash)]
pub(crate) enum WorkQuery {
    /// The cache lacked the one with this key.
    Absent(ObjectKey),
    /// Those of the binding with this permanent ID.
    OfBinding(String),
    /// Those of every binding that has had this name.
    NamedFor(ObjectKey),
}

impl Caches {
    /// The revision or chunk whose Secret has this name.
    pub(crate) fn stored_revision(&self, name: &str) -> Option<Arc<StoredRevision>> {
        self.revisions.get(&ObjectKey::namespaced(names::HUB_NAMESPACE, name))
    }

    pub(crate) fn unpack(&self, stored: &StoredRevision) -> Option<Arc<Revision>> {
        stored.unpack(|name| self.stored_revision(name))
    }

    fn note(&self, query: impl FnOnce() -> WorkQuery) {
        if let Some(queries) = &self.queries {
            queries.lock().push(query());
        }
    }

    /// Whether namespaced overrides may see another name or other labels than a template's own.
    pub(crate) fn may_be_disguised(&self, template: &TemplateKey) -> bool {
        let of_any_kind = TemplateKey { kind: wildcard::any_kind(), ..template.clone() };
        let mut scopes = [template, &of_any_kind].into_iter().flat_map(indexes::scopes_of);
        scopes.any(|scope| self.overrides.within(None).has(&indexes::DISGUISING_OVERRIDES, &scope))
    }
}

impl Stored for Caches {
    fn binding(&self, namespace: Option<&str>, name: &str) -> Option<Arc<Binding>> {
        self.bindings.get(&ObjectKey::new(namespace, name))
    }

    fn work(&self, cluster: &str, name: &str) -> Option<Arc<Work>> {
        let key = ObjectKey::namespaced(&names::execution_namespace(cluster), name);
        let work = self.works.get(&key);
        if work.is_none() {
            self.note(|| WorkQuery::Absent(key));
        }
        work
    }

    fn works_of(&self, binding_id: &str) -> Vec<Arc<Work>> {
        self.note(|| WorkQuery::OfBinding(binding_id.to_owned()));
        self.works.find(&indexes::WORKS_BY_BINDING, binding_id)
    }

    fn priority_class(&self, name: &str) -> Option<Arc<PriorityClass>> {
        self.priority_classes.get(&ObjectKey::global(name))
    }

    fn namespace(&self, name: &str) -> Option<ObjectMeta> {
        metadata_of(&*self.namespaces.get(&ObjectKey::global(name))?)
    }

    fn policy(&self, namespace: Option<&str>, name: &str) -> Option<Arc<Policy>> {
        self.policies.get(&ObjectKey::new(namespace, name))
    }

    fn override_policy(&self, namespace: Option<&str>, name: &str) -> Option<Arc<OverridePolicy>> {
        self.overrides.get(&ObjectKey::new(namespace, name))
    }

    fn possible_overrides(&self, template: &Template) -> Vec<Arc<OverridePolicy>> {
        let (key, labels) = (template.key(), || labels_on(template));
        let mut found: Vec<_> = (self.overrides.caches().into_iter())
            .flat_map(|cache| selecting(cache, &indexes::OVERRIDES_BY_SELECTOR, key, labels))
            .collect();
        if let Some(home) = key.namespace.as_deref().filter(|_| self.may_be_disguised(key)) {
            found.extend(self.overrides.scan(Some(home)));
        }
        found.sort_by_cached_key(|policy| ObjectKey::of(&policy.metadata));
        found.dedup_by_key(|policy| ObjectKey::of(&policy.metadata));
        found
    }

    fn binding_for(&self, template: &TemplateKey) -> Option<Arc<Binding>> {
        let bindings = self.bindings.find(&indexes::BINDINGS_BY_TEMPLATE, &template.to_string());
        bindings.into_iter().find(|binding| !binding.metadata.is_deleting())
    }

    fn works_named_for(&self, namespace: Option<&str>, binding: &str) -> Vec<Arc<Work>> {
        let key = ObjectKey::new(namespace, binding);
        self.note(|| WorkQuery::NamedFor(key.clone()));
        self.works.find(&indexes::WORKS_BY_BINDING_NAME, &key.to_string())
    }

    fn possible_users(&self, template: &TemplateKey) -> Vec<Arc<Binding>> {
        (indexes::scopes_of(template).iter())
            .flat_map(|scope| self.bindings.find(&indexes::BINDINGS_BY_DEPENDENCY, scope))
            .collect()
    }

    fn possible_dependencies(&self, dependency: &Dependency) -> Option<Vec<Template>> {
        let kind = GroupKind::new(&dependency.api_version, &dependency.kind);
        let Some(watched) = self.templates.kind(&kind) else {
            let catalog = self.templates.catalog()?;
            let served = catalog.find(&dependency.api_version, &dependency.kind);
            return (!served.is_some_and(can_watch)).then(Vec::new);
        };
        watched.cache.is_synced().then(|| {
            let (namespace, labels) =
                (dependency.namespace.as_deref(), dependency.label_selector.as_ref());
            let keys = match name_of(dependency) {
                Some(name) => vec![ObjectKey::new(namespace, name)],
                None => templates_for(&watched.cache, namespace, None, labels),
            };
            let each = keys.into_iter().filter_map(|key| {
                let live = watched.get(&key).ok()?;
                let is_going = live.as_ref().is_none_or(|it| it.metadata().is_deleting());
                is_going.then(|| self.remnant(&template_key(&kind, key))).flatten().or(live)
            });
            each.collect()
        })
    }

    fn templates_in(
        &self,
        namespace: &str,
        is_wanted: &dyn Fn(&GroupKind) -> bool,
    ) -> Vec<(String, String, Vec<ObjectMeta>)> {
        let kinds = self
            .templates
            .all()
            .into_iter()
            .filter(|(kind, it)| is_wanted(kind) && it.cache.is_synced());
        let each = kinds.map(|(kind, watched)| {
            let objects =
                watched.cache.scan(Some(namespace)).filter_map(|it| metadata_of(&it)).collect();
            (watched.cache.resource().api_version.clone(), kind.kind, objects)
        });
        each.collect()
    }

    fn has_copies_on(&self, namespace: &str, cluster: &str) -> bool {
        self.bindings.scan(Some(namespace)).any(|binding| {
            let works = self.works_named_for(Some(namespace), binding.metadata.name());
            works.iter().any(|work| cluster_of(work) == cluster)
        })
    }

    fn has_quota(&self, namespace: &str) -> bool {
        self.quotas.count(Some(namespace)) > 0
    }

    fn possible_rollout_policies(&self, template: &Template) -> Vec<Arc<RolloutPolicy>> {
        let (index, labels) = (&indexes::ROLLOUT_POLICIES_BY_SELECTOR, || labels_on(template));
        selecting(&self.rollout_policies, index, template.key(), labels)
    }

    fn rollout_policy(&self, namespace: &str, name: &str) -> Option<Arc<RolloutPolicy>> {
        self.rollout_policies.get(&ObjectKey::namespaced(namespace, name))
    }

    fn rollout(&self, namespace: &str, name: &str) -> Option<Arc<StagedRollout>> {
        self.rollouts.get(&ObjectKey::namespaced(namespace, name))
    }

    fn releases(&self, namespace: &str) -> Vec<Arc<StagedRollout>> {
        self.rollouts.find(&indexes::RELEASES, namespace)
    }

    fn revisions_holding(&self, key: &TemplateKey) -> Vec<(Arc<StagedRollout>, Arc<Revision>)> {
        let each = self.revisions.find(&indexes::REVISIONS_BY_OBJECT, &key.to_string());
        let in_use = each.iter().filter_map(|stored| {
            let rollout =
                self.rollouts.find(&indexes::ROLLOUTS_BY_REVISION, stored.metadata.name()).pop();
            Some((rollout.filter(|it| !it.metadata.is_deleting())?, self.unpack(stored)?))
        });
        in_use.collect()
    }

    fn revision(&self, rollout: &StagedRollout, number: i64) -> Option<Arc<Revision>> {
        self.unpack(&*self.stored_revision(&rollout.revision_name(number))?)
    }
}

fn labels_on(template: &Template) -> Labels {
    template.metadata().labels.clone().unwrap_or_default()
}

/// An object's metadata. It builds no tree of the rest.
pub fn metadata_of(object: &RawJson) -> Option<ObjectMeta> {
    #[derive(Deserialize)]
    struct Object {
        metadata: ObjectMeta,
    }
    serde_json::from_str(object.as_str()).ok().map(|Object { metadata }| metadata)
}
